"""The files of a forecast in parts: a Parquet file from each part, and a record of them all."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

from manycast import Parts, Prediction, pluralize, report
from manycast_files.store.forecaster import PartForecaster
from manycast_files.store.layout import IN_PARTS, PARTS
from manycast_files.store.manifest import FORMAT
from manycast_files.store.run_files import write_table

_MOST_NOTES = 8


def write_parts(folder: Path, parts: Parts, worker: PartForecaster) -> list[str]:
    """Have the workers write every part into `folder`, and return notes on how it went."""
    write = partial(_write_part, folder, len(worker.run.spec.data.id or ()))
    results = sorted(parts.each(partial(worker, write)), key=lambda result: result[0])
    statuses = sum((own for _, own, _ in results), Counter[str]())
    notes = {number: own for number, _, own in results}
    record = {"manycast_parts": FORMAT, "series": statuses, "notes": notes}
    (folder / PARTS).write_text(json.dumps(record, indent=1))
    report(series=dict(statuses), notes=[one for own in notes.values() for one in own])
    listed = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    # One note of each kind is shown. Notes of a kind start with the same words.
    first: dict[str, str] = {}
    for number, own in notes.items():
        for note in own:
            first.setdefault("".join(filter(str.isalpha, note))[:20], f"Part {number}: {note}")
    return [
        f"{pluralize(statuses.total(), 'series')} in {pluralize(len(results), 'part')}: "
        f"{listed}. {PARTS} has every part's notes.",
        *list(first.values())[:_MOST_NOTES],
    ]


def _write_part(
    folder: Path, id_columns: int, number: int, prediction: Prediction
) -> tuple[int, Counter[str], list[str]]:
    for key, name in IN_PARTS.items():
        if (table := getattr(prediction, key)) is not None and len(table):
            write_table(table, folder / name / f"part-{number:06}.parquet")
    return number, Counter(prediction.series.iloc[:, id_columns]), list(prediction.notes)
