"""`run` and `predict` for a table in parts. They write their forecast, which may not fit here."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from manycast import parts, storage
from manycast.api import finish
from manycast.engine.memo import Memo
from manycast.engine.session import Session, checked
from manycast.errors import InputError
from manycast.keeping import keeping
from manycast.registry import Registry
from manycast.results import Run
from manycast.sections import inputs_of
from manycast.spec import Spec
from manycast.spec_file import SpecLike, read_spec


@keeping()
def run_in_parts(
    spec: SpecLike,
    out: str | PathLike[str],
    *,
    plugins: Iterable[object] = (),
    progress: bool = True,
) -> Run:
    """Forecast a table too large for one process into the folder `out`; give its sample's run."""
    return finish_in_parts(*read_spec(spec), Registry(plugins), Path(out), progress)


def finish_in_parts(spec: Spec, folder: Path, registry: Registry, out: Path, progress: bool) -> Run:
    storage.check_destination(out, registry, inputs_of(spec, folder))
    storage.check_room_for_parts(out)
    with parts.opened(spec, registry, folder, checked(spec, registry, folder)) as table:
        memo = Memo.of(spec, registry, folder)
        session = Session.open(spec, folder, registry, *table.sample(), memo=memo)
        session.data.notes.insert(0, note_of_size := parts.sample_note(session.data.history))
        sampled = finish(session, registry, folder, progress)
        peers = parts.peers_of(session.data.history, session.plan.spec)
        del session
        with storage.replacing_run(out) as draft:
            storage.write(sampled, draft / storage.SAMPLE)
            own = sampled.trained, peers, spec, folder.resolve(), registry, draft
            notes = parts.PartForecaster(*own).forecast(table)
    of_sample = (
        note if note == note_of_size else f"In the sample: {note}" for note in sampled.notes
    )
    return replace(sampled, notes=(*of_sample, *notes))


def predict_in_parts(saved: Run, spec: Spec, folder: Path, out: Path) -> list[str]:
    """Write the forecast of the spec's table, and give the notes."""
    registry = saved.registry
    if storage.own_files(out) and storage.fits_in(out).exists():
        raise InputError(f"{out} holds a run, which the forecast would replace. Choose another.")
    storage.check_destination(out, registry, inputs_of(spec, folder))
    storage.check_room_for_parts(out)
    with parts.opened(spec, registry, folder, saved.spec) as table:
        peers = parts.peers_of(saved.on(*table.sample()).history, saved.spec)
        with storage.replacing_run(out) as draft:
            own = saved.trained, peers, spec, folder.resolve(), registry, draft
            return parts.PartForecaster(*own).forecast(table)
