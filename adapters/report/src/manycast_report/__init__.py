"""The report and charts of a run."""
