"""A spec's models, validated and put in the order in which they depend on each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from manycast.contracts import (
    Capabilities,
    Chosen,
    Evaluator,
    Executor,
    Model,
    Task,
)
from manycast.engine.identity import Identity, identity_of
from manycast.engine.recipe import Recipe
from manycast.engine.space import checked
from manycast.engine.tuning import Search
from manycast.errors import InputError, suggest
from manycast.options import configure
from manycast.panel import Panel
from manycast.quiet import quiet
from manycast.reconciler import Reconciler
from manycast.registry import Kind, Registry
from manycast.spec import BacktestSpec, Choice, ModelSpec, Spec

YARDSTICK = "seasonal_naive"
"""On every leaderboard, and the last fallback."""


@dataclass(frozen=True)
class Node:
    name: str
    recipe: Recipe
    model: Model
    able: Capabilities
    calibrate: bool
    fallback: str | None
    by: tuple[str, ...] = ()
    """Empty for a model that treats series apart anyway."""
    identity: Identity | None = None
    """None if its work cannot be cached."""

    @property
    def is_apart(self) -> bool:
        """Whether a fit can forecast some series without the others."""
        return self.able.scope != "joint" and not self.able.together

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(self.model.member_names())

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.members, self.fallback) if self.fallback else self.members


@dataclass(frozen=True)
class Plan:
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

    def feeding(self, name: str) -> list[Node]:
        """A model and its members at any depth."""
        found = {name}
        for node in reversed(self.nodes.values()):
            if node.name in found:
                found.update(node.members)
        return [node for node in self.nodes.values() if node.name in found]

    def delivering(self) -> list[Node]:
        """The models that the delivered forecast needs, fallbacks included."""
        order = _ordered(self.nodes, self.delivered)
        return [node for node in self.nodes.values() if node.name in order]


def task_of(spec: Spec) -> Task:
    return Task(spec.horizon, spec.quantiles, spec.data.seasons or (1,), spec.seed)


def with_models(spec: Spec, registry: Registry, history: Panel, notes: list[str]) -> Spec:
    """Expand the preset."""
    name = spec.preset or "default"
    preset, place = registry.get("preset", name, "preset"), f"preset {name}"
    with _asking(place):
        chosen = preset(history, task_of(spec))
    chosen = chosen if isinstance(chosen, Chosen) else Chosen(chosen)
    notes += chosen.notes
    models = {key: configure(ModelSpec, entry, place) for key, entry in chosen.models.items()}
    backtest = spec.backtest
    if not backtest.model_fields_set:
        backtest = configure(BacktestSpec, chosen.backtest, place)
    return spec.model_copy(update={"models": models, "preset": None, "backtest": backtest})


def with_pins(spec: Spec, registry: Registry, folder: Path) -> Spec:
    """Write into the spec what each model settles once, so that a saved run keeps it."""
    models = {}
    for name, entry in (spec.models or {}).items():
        with quiet():
            model: Model = _chosen(entry, registry, "model", f"models.{name}")
        with _asking(f"models.{name}"):
            models[name] = ModelSpec.model_validate(entry.model_dump() | model.pinned(folder))
    return spec.model_copy(update={"models": models or None})


@contextmanager
def _asking(place: str) -> Iterator[None]:
    """Call a model quietly, and say where in the spec it stands if it refuses."""
    try:
        with quiet():
            yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def make_plan(spec: Spec, registry: Registry, only_delivered: bool = False) -> Plan:
    """Check everything that can be checked without the data.

    With `only_delivered`, models that the forecast does not need may be of absent plugins.
    """
    declared = dict(spec.models or {})
    delivered = spec.forecast or next(reversed(declared), YARDSTICK)
    yardstick = declared.get(YARDSTICK, ModelSpec(use=YARDSTICK))
    if yardstick != ModelSpec(use=YARDSTICK):
        raise InputError(
            f"models.{YARDSTICK}: this name is kept for the plain seasonal naive model that is on "
            "every leaderboard. Choose another name."
        )
    declared[YARDSTICK] = ModelSpec.model_validate({"use": YARDSTICK, "regression": False})
    if delivered not in declared:
        raise InputError(
            f"forecast: no model is named {delivered!r}. {suggest(delivered, declared)}"
        )

    evaluators = {
        name: registry.get("evaluator", name, "metric") for name in registry.entries("evaluator")
    }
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
        if totals not in nodes:
            raise InputError(
                f"reconcile.totals: no model is declared as {totals!r}. {suggest(totals, nodes)}"
            )
        # What only the totals need is neither run on the leaves nor delivered by default.
        theirs = _ordered(nodes, totals)
        others = [name for name in declared if name not in theirs]
        delivered = spec.forecast or next(reversed(others), delivered)
        kept = _ordered(nodes, delivered, YARDSTICK, *others)
        nodes = {name: node for name, node in nodes.items() if name in kept}
    return Plan(
        spec.model_copy(update={"forecast": delivered}),
        task,
        {name: nodes[name] for name in _ordered(nodes, *nodes)},
        evaluators,
        executor_of(spec, registry),
        _chosen(spec.reconcile, registry, "reconciler", "reconcile") if spec.reconcile else None,
    )


def executor_of(spec: Spec, registry: Registry) -> Executor:
    executor: Executor = _chosen(spec.executor, registry, "executor", "executor")
    return executor


def _chosen(choice: Choice, registry: Registry, kind: Kind, place: str) -> Any:
    own = registry.get(kind, choice.use, place)
    return configure(own, choice.options, place, type(choice).model_fields)


def _recipe(name: str, declared: dict[str, ModelSpec], registry: Registry, spec: Spec) -> Recipe:
    entry, place = declared[name], f"models.{name}"
    with quiet():
        model: Model = _chosen(entry, registry, "model", place)
    for key in ("transforms", "by", "tune", "as_known"):
        if getattr(entry, key) and model.member_names():
            raise InputError(
                f"{place}.{key}: an ensemble blends its members' finished forecasts of all series, "
                f"so it cannot take `{key}`. Give that to its members."
            )
    steps = []
    for index, choice in enumerate(entry.transforms):
        _chosen(choice, registry, "transform", f"{place}.transforms.{index}")
        steps.append((registry.entry("transform", choice.use, place), choice.options))
    sources = {
        column: _source(source, declared, registry, spec, f"{place}.as_known.{column}")
        for column, source in entry.as_known.items()
    }
    search = None
    if tune := entry.tune:
        with quiet():
            space, corners = checked(tune.space, type(model), entry.options, f"{place}.tune.space")
        tuner = registry.get("tuner", tune.use, f"{place}.tune.use")
        metric = registry.get("evaluator", spec.metric, "metric")
        search = Search(tune, space, corners, tuner, metric, spec)
    own = registry.entry("model", entry.use, place)
    return Recipe(own, entry.options, tuple(steps), sources, search)


def _source(
    name: str, declared: dict[str, ModelSpec], registry: Registry, spec: Spec, place: str
) -> Recipe:
    """The declared model that forecasts a past covariate."""
    if name not in declared:
        raise InputError(f"{place}: no model is declared as {name!r}. {suggest(name, declared)}")
    if not declared[name].by and not declared[name].as_known:
        # The bounds are the target's, and would mislead a search on the covariate.
        free = spec.model_copy(update={"data": spec.data.model_copy(update={"bounds": None})})
        recipe = _recipe(name, declared, registry, free)
        with quiet():
            if not recipe.build().member_names():
                return recipe
    raise InputError(
        f"{place}: {name!r} cannot forecast a covariate, since it has members, `by` or `as_known`. "
        "Declare a model without them, and name that."
    )


def _node(name: str, declared: dict[str, ModelSpec], registry: Registry, spec: Spec) -> Node:
    entry, place = declared[name], f"models.{name}"
    recipe = _recipe(name, declared, registry, spec)
    with _asking(place):
        model = recipe.build()
        able = model.capabilities(task_of(spec))
    if entry.as_known and set(spec.data.past) <= set(entry.as_known):
        able = replace(able, past=True)
    by = () if able.scope == "local" else entry.by
    fallback = None if name == YARDSTICK else entry.fallback
    identity = identity_of(name, declared, registry, spec)
    node = Node(name, recipe, model, able, entry.calibrate, fallback, by, identity)
    for needed in node.needs:
        if needed not in declared:
            key = "members" if needed in node.members else "fallback"
            others = [other for other in declared if other != name]
            raise InputError(
                f"{place}.{key}: no model is declared as {needed!r}. {suggest(needed, others)}"
            )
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


def check_against(plan: Plan, history: Panel) -> None:
    """Refuse models that cannot work on this data."""
    longest = int(history.observed.max())
    columns = [*map(str, history.keys), *history.static]
    for name, entry in (plan.spec.models or {}).items():
        if stray := [column for column in entry.by if column not in columns]:
            raise InputError(
                f"models.{name}.by: {stray[0]!r} is not an id or static column. List it under "
                f"`data.static`, or name another. {suggest(stray[0], set(columns))}"
            )
    for node in plan.nodes.values():
        place = f"models.{node.name}"
        if node.able.shortest > longest:
            raise InputError(
                f"{place}: it needs {node.able.shortest} observed values and the longest series "
                f"has {longest}. Give more history, or choose a simpler model such as `naive`."
            )
        if node.able.scope == "joint" and not history.shared and len(history) > 1:
            raise InputError(
                f"{place}: it forecasts series together, so they must share one calendar, and "
                "`origin: own` says that they do not. Choose a model that treats series apart."
            )
        with _asking(place):
            node.model.check(history, plan.task)
