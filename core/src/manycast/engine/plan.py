"""A spec's models, validated and put in the order in which they depend on each other."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from inspect import signature
from pathlib import Path

from manycast.contract.errors import InputError, suggest
from manycast.contract.evaluators import Evaluator
from manycast.contract.executors import Executor, Work
from manycast.contract.host import quiet
from manycast.contract.models import Capabilities, Chosen, Model, Task
from manycast.contract.options import Options, configure
from manycast.contract.panel import Panel
from manycast.contract.reconcilers import Reconciler
from manycast.contract.spec import BacktestSpec, Choice, ModelSpec, Spec
from manycast.engine.factory import DeclaredModel, ModelFactory
from manycast.execution.executor import LocalExecutor, clashes
from manycast.models.groups import require_labels
from manycast.registry.plugins import Registry
from manycast.registry.spec_file import configured

BASELINE = "seasonal_naive"
"""On every leaderboard, and the last fallback."""


@dataclass(frozen=True)
class Node:
    """One declared model, in the graph of which model needs which."""

    name: str
    factory: ModelFactory
    model: Model
    capabilities: Capabilities
    calibrate: bool | str
    fallback: str | None
    by: tuple[str, ...]
    """Empty for a model that treats series apart anyway."""
    spec: Spec
    """The spec that declares it, with the baseline among its models."""

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(self.model.member_names())

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.members, self.fallback) if self.fallback else self.members


@dataclass(frozen=True)
class Plan:
    """A spec's models, evaluators, executor and reconciler, validated and ready to run."""

    spec: Spec
    """With its models and `forecast` filled in."""
    task: Task
    nodes: dict[str, Node]
    """Each after those that it needs."""
    evaluators: dict[str, Evaluator]
    executor: Executor
    reconciler: Reconciler | None

    @property
    def delivered(self) -> str:
        return str(self.spec.forecast)

    def feeding(self) -> list[Node]:
        """The delivered model and its members at any depth."""
        found = {self.delivered}
        for node in reversed(self.nodes.values()):
            if node.name in found:
                found.update(node.members)
        return [node for node in self.nodes.values() if node.name in found]

    def delivering(self) -> list[Node]:
        """The models that the delivered forecast needs, fallbacks included."""
        return self.needed_by(self.delivered)

    def needed_by(self, *names: str) -> list[Node]:
        """Some models, and their members and fallbacks at any depth."""
        order = _ordered(self.nodes, *names)
        return [node for node in self.nodes.values() if node.name in order]


def task_of(spec: Spec) -> Task:
    """Return what the spec asks of every model."""
    seasons = spec.data.seasons or (1,)
    return Task(spec.steps.stop, spec.quantiles, seasons, spec.seed, gap=spec.backtest.gap)


def with_models(spec: Spec, registry: Registry, history: Panel, notes: list[str]) -> Spec:
    """Expand the spec's preset into declared models and a backtest."""
    choice = Choice.model_validate(spec.preset or "default")
    preset, place = registry.get("preset", choice.use, "preset"), f"preset {choice.use}"
    keys = list(signature(preset).parameters)[2:]
    configure(Options, choice.model_dump(exclude={"use", *keys}), "preset", keys)
    with _asking(place):
        chosen = preset(history, task_of(spec), **choice.options)
    chosen = chosen if isinstance(chosen, Chosen) else Chosen(chosen)
    notes += chosen.notes
    models = {key: configure(ModelSpec, entry, place) for key, entry in chosen.models.items()}
    update: dict[str, object] = {"models": models | (added := spec.models or {}), "preset": None}
    if clash := sorted(models.keys() & added):
        raise InputError(f"models.{clash[0]}: the preset has a model of that name. Choose another.")
    if not spec.backtest.model_fields_set:
        update["backtest"] = configure(BacktestSpec, chosen.backtest, place)
    return spec.model_copy(update=update | {"forecast": spec.forecast or next(reversed(models))})


def with_pins(spec: Spec, registry: Registry, folder: Path) -> Spec:
    """Write into the spec what each model settles once, so that a saved run keeps it."""
    models = {name: pinned(name, spec, registry, folder) for name in spec.models or {}}
    return spec.model_copy(update={"models": models or None})


def pinned(name: str, spec: Spec, registry: Registry, folder: Path) -> ModelSpec:
    """Return one model's entry, with what it settles once."""
    model = (declared := DeclaredModel(name, spec, registry)).model()
    with _asking(declared.place):
        return ModelSpec.model_validate(declared.entry.model_dump() | model.pinned(folder))


@contextmanager
def _asking(place: str) -> Iterator[None]:
    """Call a model quietly, and say where in the spec it stands if it refuses."""
    try:
        with quiet(c_level=True):
            yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def make_plan(spec: Spec, registry: Registry, only_delivered: bool = False) -> Plan:
    """Check everything that can be checked without the data.

    With `only_delivered`, models that the forecast does not need may be of absent plugins.
    """
    declared = dict(spec.models or {})
    delivered = spec.forecast or next(reversed(declared), BASELINE)
    if BASELINE in declared and not _is_plain(DeclaredModel(BASELINE, spec, registry)):
        raise InputError(
            f"models.{BASELINE}: this name is kept for the plain seasonal naive model that is on "
            "every leaderboard. Choose another name."
        )
    declared[BASELINE] = ModelSpec.model_validate({"use": BASELINE, "regression": False})
    _require_declared(delivered, declared, "forecast")

    evaluators = registry.get_all("evaluator", "metric")
    losses = [name for name, evaluator in evaluators.items() if evaluator.is_loss]
    if spec.metric not in losses:
        raise InputError(f"metric: {spec.metric!r} is not a loss. {suggest(spec.metric, losses)}")
    task, nodes = task_of(spec), dict[str, Node]()
    pending = [delivered] if only_delivered else list(reversed(declared))
    while pending:
        if (name := pending.pop()) not in nodes:
            nodes[name] = _node(name, declared, registry, spec)
            pending += nodes[name].needs
    if spec.reconcile and (totals := spec.reconcile.totals) and not only_delivered:
        _require_declared(totals, nodes, "reconcile.totals")
        # What only the totals need is neither run on the leaves nor delivered by default.
        theirs = _ordered(nodes, totals)
        others = [name for name in declared if name not in theirs]
        delivered = spec.forecast or next(reversed(others), delivered)
        kept = _ordered(nodes, delivered, BASELINE, *others)
        nodes = {name: node for name, node in nodes.items() if name in kept}
    spec = spec.model_copy(update={"forecast": delivered})
    nodes = {name: nodes[name] for name in _ordered(nodes, *nodes)}
    executor = configured(spec.executor, registry, "executor")
    choice = spec.reconcile
    reconciler = configured(choice, registry, "reconciler", "reconcile") if choice else None
    return Plan(spec, task, nodes, evaluators, executor, reconciler)


def _require_declared(name: str, declared: Collection[str], place: str) -> None:
    if name not in declared:
        raise InputError(f"{place}: no model is declared as {name!r}. {suggest(name, declared)}")


def _is_plain(model: DeclaredModel) -> bool:
    changed = model.entry.model_dump(include=set(ModelSpec.model_fields), exclude_defaults=True)
    return changed == {"use": BASELINE} and not model.options and not model.wrappers()


def _node(name: str, declared: dict[str, ModelSpec], registry: Registry, spec: Spec) -> Node:
    entry, place = declared[name], f"models.{name}"
    spec = spec.model_copy(update={"models": declared})
    factory = DeclaredModel(name, spec, registry).factory()
    with _asking(place):
        model = factory.build()
        capabilities = model.capabilities(task_of(spec))
        if capabilities.reads_table and (factory.transforms or factory.wrappers):
            raise InputError("it reads its forecasts, so remove `transforms`, `robust` and such.")
    by = () if capabilities.scope == "local" else entry.by
    fallback = None if name == BASELINE else entry.fallback
    node = Node(name, factory, model, capabilities, entry.calibrate, fallback, by, spec)
    for needed in node.needs:
        key = "members" if needed in node.members else "fallback"
        # A model that names itself is refused later, as a circle.
        if needed != name:
            _require_declared(needed, declared.keys() - {name}, f"{place}.{key}")
    return node


def _ordered(nodes: Mapping[str, Node], *roots: str) -> list[str]:
    """The roots and all that they need, each after what it needs."""
    graph, pending = dict[str, tuple[str, ...]](), list(roots)
    for name in pending:
        if name not in graph:
            graph[name] = nodes[name].needs
            pending += graph[name]
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(
            f"models: these need each other as members or fallbacks: {circle}. Break the circle."
        ) from None


def check_against(plan: Plan, history: Panel, registry: Registry) -> None:
    """Refuse models and derived covariates that cannot work on this data."""
    for key in registry.entries("covariate"):
        value, place = getattr(plan.spec.data, key, None), f"data.{key}"
        if value is not None and hasattr(derive := registry.get("covariate", key, place), "check"):
            with _asking(place):
                derive.check(value, history)
    longest = int(history.observed.max())
    for name, entry in (plan.spec.models or {}).items():
        way_out = "List it under `data.static`, or name another."
        require_labels(history, entry.by, f"models.{name}.by", way_out)
    for node in plan.nodes.values():
        place = f"models.{node.name}"
        if (shortest := node.capabilities.shortest) > longest:
            raise InputError(
                f"{place}: it needs {shortest} observed values and the longest series has "
                f"{longest}. Give more history, or choose a simpler model such as `naive`."
            )
        if node.capabilities.scope == "joint" and not history.shared and len(history) > 1:
            raise InputError(
                f"{place}: it forecasts series together, so they must share one calendar, and "
                "`origin: own` says that they do not. Choose a model that treats series apart."
            )
        check = partial(_check, node.factory, place, history, plan.task)
        if clashes(node.capabilities.runtime):
            local = plan.executor if isinstance(plan.executor, LocalExecutor) else LocalExecutor()
            list(local.run([Work(check, runtime=node.capabilities.runtime)]))
        else:
            check(1)


def _check(factory: ModelFactory, place: str, history: Panel, task: Task, threads: int) -> None:
    with _asking(place):
        factory.build().check(history, task)
