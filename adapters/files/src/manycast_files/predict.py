"""`manycast predict`: a forecast from newer history with a saved run, written to files."""

from argparse import Namespace

from manycast import (
    InputError,
    Registry,
    Run,
    Sources,
    as_path,
    check_output,
    check_tables,
    checked_parts,
    describe_notes,
    parts_of,
    pluralize,
    report,
    store_at,
    write_output,
    write_table,
)

_EXTRA_OUTPUTS = "series", "paths", "temporal"


def predict(options: Namespace) -> None:
    """Forecast from newer history with a saved run, and write the tables that were asked for."""
    registry = Registry()
    stored = store_at(options.run, registry, "Opening a run").fits().load()
    saved = Run.of(stored, registry, was_opened=True)
    sources = Sources.of(options.data, options.future, registry)
    asked = {"forecast": options.out} | {key: getattr(options, key) for key in _EXTRA_OUTPUTS}
    outputs = {key: as_path(one) for key, one in [*asked.items(), *(options.table or ())] if one}
    if (own := sources.loaded) and (table := parts_of(own, saved.spec)):
        if [*outputs] != ["forecast"] or options.future:
            raise InputError(
                "A table in parts takes only --out, a folder. The spec names its `future`."
            )
        (store := store_at(options.out, registry)).check_parts(own.inputs, has_sample=False)
        with checked_parts(table, own, saved.spec) as opened:
            notes = store.save_parts(saved, own, opened, None)
        report(notes=notes, store=store)
        print(store.describe(), *describe_notes(notes), sep="\n")
        return
    check_tables(outputs.values(), registry, sources.files())
    if options.out is None and not (own and own.spec.output):
        raise InputError("Say where the forecast should go, with --out.")
    if own and options.out is None:
        check_output(own)
    report(result=(prediction := saved.predict_in_full(sources)))
    if absent := [key for key in outputs if not hasattr(getattr(prediction, key, None), "columns")]:
        raise InputError(f"{absent[0]}: this run's `predict` makes no such table.")
    for key, file in outputs.items():
        write_table(getattr(prediction, key), file, registry)
    written = options.out or (own and write_output(own, prediction.forecast, saved))
    series = pluralize(len(prediction.forecast) // (own or saved).spec.horizon, "series")
    print(f"The forecast of {series} is in {written}", *describe_notes(prediction.notes), sep="\n")
