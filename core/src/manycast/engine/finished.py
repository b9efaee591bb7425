"""What can be made of the work that finished within `time_limit`, and did not fail."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from pydantic import ValidationError

from manycast.contract.spec import ModelSpec
from manycast.engine.plan import BASELINE, Node, Plan
from manycast.models.ensemble import Ensemble

_PER_MEMBER = ("members", "weights", "prior")
"""An ensemble's options that may hold one value for each member."""


def keep_finished(
    plan: Plan, folds: Sequence[Collection[str]], final: Collection[str] | None
) -> tuple[Plan, list[int], set[str]]:
    """Cut a plan down to the work that finished in time.

    `folds` and `final` name the models that finished there. A backtest alone has no `final`.
    Return the plan, which delivers seasonal naive if its own model is lost; the positions of the
    folds that all scored models finished; and the names of those models.
    """
    backtested = {BASELINE}.union(*folds) if folds else plan.nodes.keys()
    usable = _restricted(plan, backtested if final is None else final)
    lost = plan.delivered not in usable.nodes
    needed = usable.nodes.keys() if lost else {node.name for node in usable.delivering()}

    # Every row is scored on the same folds. Only what is delivered may cost the others a fold.
    common = {index for index, names in enumerate(folds) if BASELINE in names}
    own = {name: {i for i, names in enumerate(folds) if name in names} for name in usable.nodes}
    for name in plan.spec.models or {}:
        if name in needed and own[name] & common:
            common &= own[name]
    scored: set[str] = set()
    for name, node in usable.nodes.items():
        if common and (node.members or own[name] >= common) and scored >= set(node.needs):
            scored.add(name)
    return delivering(usable, BASELINE if lost else plan.delivered), sorted(common), scored


def delivering(plan: Plan, name: str) -> Plan:
    """Return the plan with another model as the one whose forecast is delivered."""
    models = plan.spec.models or {BASELINE: ModelSpec(use=BASELINE)}
    return replace(plan, spec=plan.spec.model_copy(update={"forecast": name, "models": models}))


def is_dispensable(plan: Plan, name: str) -> bool:
    """Whether a model reaches the delivered forecast only through ensembles, which can spare it."""
    users = [node for node in plan.feeding() if name in node.members]
    return bool(users) and all(isinstance(node.model, Ensemble) for node in users)


def without(plan: Plan, names: Collection[str]) -> Plan:
    """Remove these members from the plan, unless that would leave nothing to deliver."""
    smaller = _restricted(plan, plan.nodes.keys() - set(names)) if names else plan
    return smaller if plan.delivered in smaller.nodes else plan


def _restricted(plan: Plan, ready: Collection[str]) -> Plan:
    nodes: dict[str, Node] = {}
    for name, node in plan.nodes.items():
        kept = _of_members(node, nodes) if node.members else node if name in ready else None
        if kept:
            lost = kept.fallback is not None and kept.fallback not in nodes
            nodes[name] = replace(kept, fallback=BASELINE) if lost else kept
    # A model that a wrapper runs did its work within another's fit, and must stay declared.
    wrappers = [one for node in nodes.values() for one in node.factory.wrappers]
    sources = {name for one in wrappers for name in one.model_names()}
    models = {}
    for name, entry in (plan.spec.models or {}).items():
        if (kept := nodes.get(name)) or name in sources or name not in plan.nodes:
            changes = dict(kept.factory.options) if kept and kept.members else {}
            if entry.fallback in plan.nodes and entry.fallback not in nodes:
                changes["fallback"] = BASELINE
            models[name] = entry.model_copy(update=changes)
    return replace(plan, spec=plan.spec.model_copy(update={"models": models}), nodes=nodes)


def _of_members(node: Node, present: Mapping[str, Node]) -> Node | None:
    """The ensemble of those members that are present, if there is such a thing."""
    kept = [index for index, name in enumerate(node.members) if name in present]
    if len(kept) == len(node.members):
        return node
    options = dict(node.factory.options)
    for key in _PER_MEMBER:
        values = options.get(key)
        if isinstance(values, list | tuple) and len(values) == len(node.members):
            options[key] = [values[index] for index in kept]
    factory = replace(node.factory, options=options)
    try:
        smaller = replace(node, factory=factory, model=factory.build())
    except ValidationError:
        # No member is left, or none with a weight.
        return None
    return smaller if smaller.members and present.keys() >= set(smaller.members) else None
