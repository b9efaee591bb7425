site_name: manycast
strict: true
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}
hooks: [docs/linked_files.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Getting started:
      - getting-started/install.md
      - getting-started/first-forecast.md
      - getting-started/walk-throughs.md
      - getting-started/monthly-planning.md
      - getting-started/tutorial.md
  - How-to guides:
      - how-to/data.md
      - how-to/calendars.md
      - how-to/plans.md
      - how-to/untidy-history.md
      - how-to/demand.md
      - how-to/files.md
      - how-to/urls.md
      - how-to/notebooks.md
      - how-to/nightly.md
      - how-to/databases.md
      - how-to/backtests.md
      - how-to/ensembles.md
      - how-to/tuning.md
      - how-to/hierarchies.md
      - how-to/lead-time.md
      - how-to/periods.md
      - how-to/overrides.md
      - how-to/external.md
      - how-to/compare.md
      - how-to/report.md
      - how-to/scenarios.md
      - how-to/impact.md
      - how-to/explain.md
      - how-to/diagnose.md
      - how-to/monitor.md
      - how-to/mlflow.md
      - how-to/other-libraries.md
      - how-to/scaling.md
      - how-to/dask.md
      - how-to/cache.md
      - how-to/faults.md
      - how-to/plugins.md
      - how-to/parsers.md
      - how-to/stores.md
  - Reference:
      - reference/spec.md
      - reference/commands.md
      - reference/codes.md
      - reference/python.md
      - reference/presets.md
      - reference/models.md
      - reference/model-table.md
      - reference/smoothing.md
      - reference/networks.md
      - reference/statsforecast.md
      - reference/darts.md
      - reference/neuralforecast.md
      - reference/chronos.md
      - reference/features.md
      - reference/learners.md
      - reference/transforms.md
      - reference/sample-paths.md
      - reference/saved-runs.md
      - reference/api.md
      - reference/hooks.md
      - reference/glossary.md
  - Explanation:
      - explanation/architecture.md
      - explanation/native-model.md
      - explanation/strategies.md
      - explanation/benchmarks.md
