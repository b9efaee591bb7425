"""The result in plain words, for the terminal and the page."""

from math import comb, isnan

import numpy as np

from manycast import listing, pluralize
from manycast_analysis.values import number
from manycast_impact.study import Study
from manycast_impact.summary import Summary


def headline(result: Summary) -> str:
    """Say in one sentence whether there was an effect, and how large."""
    if not result.effect.excludes_zero:
        return f"No clear effect on {result.subject}."
    size = number(abs(result.effect.value))
    if not isnan(result.relative.value):
        size += f" ({abs(result.relative.value):.1%})"
    change = f"{'rise' if result.effect.value > 0 else 'fall'} of about {size} in {result.subject}"
    if _doubted(result):
        return f"An apparent {change}, but the placebo checks cast doubt on it."
    return f"A {change}."


def findings(result: Summary) -> list[str]:
    """Return sentences on the totals, the difference and its interval."""
    effect, share = result.effect, result.relative
    span = f"{number(effect.lower, '+')} to {number(effect.upper, '+')}"
    if not isnan(share.value):
        span += f" ({share.lower:+.1%} to {share.upper:+.1%})"
    return [
        f"From {result.period[0]} to {result.period[1]} it totalled {number(result.actual)}, "
        f"against {number(result.actual - effect.value)} expected without the intervention.",
        f"The difference is {number(effect.value, '+')}, with a {result.level * 100:g}% interval "
        f"of {span}.",
        "That is more than the usual ups and downs explain."
        if effect.excludes_zero
        else "The usual ups and downs could explain that. Any effect in the interval is possible.",
    ]


def sections(result: Summary) -> dict[str, list[str]]:
    """Return the placebo checks, assumptions and notes, as lines by heading."""
    parts = {
        "Placebo checks, where no effect should be found": _placebos(result),
        "This is the intervention's effect only if": list(result.assumptions),
        "Notes": list(result.notes),
    }
    return {title: items for title, items in parts.items() if items}


def _doubted(result: Summary) -> bool:
    """Whether a kind of placebo, or both together, raised more alarms than chance would."""
    checks, rate = result.placebos, 1 - result.level
    for group in (checks, *(group for _, group in checks.groupby("kind"))):
        count, alarms = len(group), int(group["false_alarm"].sum())
        fewer = sum(comb(count, k) * rate**k * (1 - rate) ** (count - k) for k in range(alarms))
        if fewer > 0.95:
            return True
    return False


def _placebos(result: Summary) -> list[str]:
    lines = []
    for kind, noun in {"time": "earlier period", "control": "control"}.items():
        if len(checks := result.placebos[result.placebos["kind"] == kind]):
            alarms = list(checks["placebo"][checks["false_alarm"]])
            which = f": {listing(alarms)}" if alarms else ""
            lines.append(f"False alarms in {len(alarms)} of {pluralize(len(checks), noun)}{which}.")
    if _doubted(result):
        lines.append(
            "That is too many for chance. The interval is probably too narrow, or something "
            "touched the controls too."
        )
    elif lines:
        lines.append(f"No cause for doubt: chance alone sets off {1 - result.level:.0%} of checks.")
    return lines


def assumptions(study: Study, model: str | None) -> tuple[str, ...]:
    """List what must hold for the difference to be the intervention's effect."""
    lines = ["Nothing else changed for this series at that time, and nobody acted ahead of it."]
    if names := list(study.controls):
        alone = names[:-1] if study.pooled else names
        shown = [listing(alone)] if alone else []
        lines.append(
            "The intervention did not touch the controls, even by drawing demand from them, and "
            f"they would have kept moving with it: {', and '.join(shown + names[len(alone) :])}."
        )
    if study.covariates:
        lines.append(
            f"The intervention did not change {listing(list(study.covariates), 6)}. If it did, "
            "leave that column out with --ignore, or its part of the effect is missed."
        )
    seasons = " and ".join(map(str, study.usable_seasons))
    pattern = "a level and trend that wander" + (
        f", and a cycle of {seasons} steps" if seasons else ""
    )
    lines.append(
        f"The pattern of the {len(study.seen):,} values before the start would have gone on: "
        f"{f'what the model {model!r} learned' if model else pattern}."
    )
    return tuple(lines)


def cautions(study: Study, model: str | None) -> list[str]:
    """List the reasons for which this study's estimate may be weak."""
    lines = []
    if not study.controls:
        lines.append("With no controls, whatever hit the whole market counts towards the effect.")
    if study.after > len(study.seen):
        lines.append("The period is longer than the history before it, so this is a long guess.")
    if model:
        lines.append(f"The intervals are only as good as the sample paths of {model!r}.")
        return lines
    if study.seasons and study.seasons[0] > 1 and study.seasons[0] not in study.usable_seasons:
        lines.append(
            f"The cycle of {study.seasons[0]} steps is not seen twice before the start, so only "
            "controls can account for it."
        )
    if np.mean(study.actual[study.seen] == 0) > 0.3:
        lines.append("The series is often zero: read the total, not the intervals of single steps.")
    return lines
