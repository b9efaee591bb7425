"""Runs that write their results as they go: the `run` command's, and those in parts."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from manycast.api import parts
from manycast.api.forecasting import open_problem, run_problem
from manycast.api.output import check_output, write_output
from manycast.api.results import Run
from manycast.api.sources import spec_for_newer
from manycast.api.stores import LocalStore, Location, Store, store_at
from manycast.api.text import describe_data
from manycast.contract.errors import InputError
from manycast.contract.keeping import keeping
from manycast.data.read import read_again
from manycast.engine.base_models import Context
from manycast.engine.deadline import started
from manycast.engine.loaded import LoadedSpec
from manycast.registry.spec_file import SpecLike


def run_and_save(loaded: LoadedSpec, store: Store, say: Callable[[str], object]) -> None:
    """Run a spec, save it and write its `output`. `say` gets the text to print at each stage."""
    if table := parts.parts_of(loaded):
        say(f"{_run_in_parts(loaded, table, store, progress=True)}\n\n{store.describe()}")
        return
    store.check(loaded.inputs, loaded.spec)
    check_output(loaded)
    context = Context.of(loaded, progress=True)
    restored = (
        one.restore(store.replacing) for one in context.middleware if isinstance(store, LocalStore)
    )
    if printed := next(filter(None, restored), None):
        say(printed)
        forecast = store.load().tables["forecast"] if loaded.spec.output else None
    else:
        forecast = _run_afresh(loaded, store, context, say).forecast
    say(store.describe())
    if forecast is not None and (place := write_output(loaded, forecast)):
        say(f"The forecast is also in {place}")


def _run_afresh(
    loaded: LoadedSpec, store: Store, context: Context, say: Callable[[str], object]
) -> Run:
    start, problem = started(), open_problem(*loaded)
    say(described := f"{describe_data(problem)}\n")
    finished = run_problem(problem, loaded, context, start)
    del problem
    if isinstance(store, LocalStore):
        with store.replacing() as draft:
            store.write(finished.saved(), draft)
            for one in context.middleware:
                one.keep(draft, f"{described}\n{finished}")
    else:
        store.save(finished.saved())
    say("\n".join([f"{finished}\n", *filter(None, (one.summary() for one in context.middleware))]))
    return finished


@keeping()
def run_in_parts(
    spec: SpecLike, out: Location, *, plugins: Iterable[object] = (), progress: bool = True
) -> Run:
    """Forecast a table that is too large for one process, and save it in the folder `out`.

    The run that is returned is that of the sample on which the models were chosen and fitted.
    """
    loaded = LoadedSpec.of(spec, plugins)
    return _run_in_parts(loaded, parts.parts_of(loaded), store_at(out, loaded.registry), progress)


def _run_in_parts(
    loaded: LoadedSpec, unopened: parts.Unopened | None, store: Store, progress: bool
) -> Run:
    store = _for_parts(store, loaded, has_sample=True)
    with parts.checked(unopened, loaded) as table:
        start, context = started(), Context.of(loaded, progress)
        problem = open_problem(*loaded, *table.sample())
        problem.data.notes.insert(0, note_of_size := parts.sample_note(problem.data.history))
        sampled = run_problem(problem, loaded, context, start)
        peers = parts.peers_of(problem.data.history, problem.plan.spec)
        del problem
        each = partial(parts.PartForecaster(sampled.trained, peers, loaded).each, table)
        notes = store.save_parts(sampled.spec, sampled.saved(), each)
    of_sample = (
        note if note == note_of_size else f"In the sample: {note}" for note in sampled.notes
    )
    return replace(sampled, notes=(*of_sample, *notes))


def predict_in_parts(
    saved: Run, loaded: LoadedSpec, unopened: parts.Unopened, store: Store
) -> list[str]:
    """Save a run's forecast of a table in parts, and return the notes."""
    store, trained = _for_parts(store, loaded, has_sample=False), saved.trained
    with parts.checked(unopened, loaded, saved.spec) as table:
        asked = spec_for_newer(trained, loaded.spec, {})
        sample = read_again(asked, loaded.registry, *table.sample(), trained.calendar, keep=False)
        worker = parts.PartForecaster(trained, parts.peers_of(sample.history, saved.spec), loaded)
        return store.save_parts(saved.spec, None, partial(worker.each, table))


def _for_parts(store: Store, loaded: LoadedSpec, has_sample: bool) -> LocalStore:
    if not isinstance(store, LocalStore):
        raise InputError(f"{store.location} cannot hold a forecast in parts. Choose a folder.")
    store.check_parts(loaded.inputs, has_sample)
    return store
