"""A spec joined to its data, checked and ready for `train` or `predict`."""

from dataclasses import dataclass, replace

import numpy as np

from manycast.data.read import Data
from manycast.data.sources import LoadedSpec, sections_of
from manycast.engine.fitting import TrainedState
from manycast.engine.origins import windowed, with_window
from manycast.engine.plan import Plan, check_against, make_plan, pinned, with_models, with_pins
from manycast.engine.tiers import Tiers


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be forecast, and with which models."""

    plan: Plan
    """The models of the user's own series, which are the first tier."""
    data: Data
    tiers: Tiers


def check_spec(loaded: LoadedSpec) -> LoadedSpec:
    """Refuse what is wrong with the spec whatever the data, and pin what models settle."""
    spec, folder, registry = loaded
    sections_of(spec, registry)
    loaded.cache()
    if (spec := with_pins(spec, registry, folder)).models and not spec.preset:
        make_plan(spec, registry)
    return loaded._replace(spec=spec)


def prepare(loaded: LoadedSpec, data: Data) -> Problem:
    """Choose the models for this data if a preset is to, and refuse any that cannot work on it."""
    spec, folder, registry = loaded
    spec = with_window(spec.model_copy(update={"data": data.spec}), data.history, data.notes)
    history = windowed(data.history, spec)
    preset = spec if spec.preset or not spec.models else None
    if preset:
        spec = with_pins(with_models(spec, registry, history, data.notes), registry, folder)
    plan = make_plan(spec, registry)
    check_against(plan, history, registry)
    return Problem(plan, data, Tiers.of(plan, data).planned(preset, registry, data.notes))


def resume(state: TrainedState, data: Data, newer: LoadedSpec) -> Problem:
    """Join a run's models to newer data. `newer` has the executor, and the user's own `models`."""
    stated, folder, registry = newer

    def plan_of(tier: TrainedState) -> Plan:
        spec = tier.fitted_spec.model_copy(update={"executor": stated.executor})
        plan, models = make_plan(spec, registry, only_delivered=True), dict(spec.models or {})
        for name in (name for name, node in plan.nodes.items() if node.capabilities.reads_table):
            # A saved run may be a stranger's, so only the user's own spec names a source.
            models[name] = models[name].model_copy(update={"source": None})
            if (own := (stated.models or {}).get(name)) and own.use == models[name].use:
                models[name] = pinned(name, stated, registry, folder)
            plan = make_plan(spec.model_copy(update={"models": models}), registry, True)
        return plan

    plan, plans = plan_of(state), {name: plan_of(tier) for name, tier in state.tiers.items()}
    # A series of the run that only the plan mentions is left out, not a new product.
    familiar = np.array([name in state.series for name in data.history.ids])
    stopped = data.stopped | (familiar & (data.history.observed == 0))
    data = replace(data, stopped=stopped, notes=list(data.notes))
    return Problem(plan, data, replace(Tiers.of(plan, data), plans=plans))
