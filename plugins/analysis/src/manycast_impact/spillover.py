"""Finding controls that the intervention touched too, where the user has named none."""

from dataclasses import replace

import numpy as np

from manycast import Bools, Floats, InputError, listing
from manycast_impact.structural import structural
from manycast_impact.study import Study

# The estimate rests on the controls that are most like the treated series, so only they are tested.
_MOST_TESTED = 30
# In standard deviations: a control's departure from its own past, and from the other controls.
_FROM_ITS_PAST, _FROM_ITS_PEERS = 2.0, 4.0
# Changes over this many steps overlap, so their correlation by chance is this much larger.
_LAG, _OVERLAP = 3, 1.2


def without_spillover(study: Study, seed: int, notes: list[str]) -> Study:
    """Leave out the controls that changed at the start while others that they move with did not."""
    if not (touched := _touched(study, seed)):
        return study
    rest = replace(study, controls={k: v for k, v in study.controls.items() if k not in touched})
    if len(touched) > 1:
        # Several may as well share a local market with the treated series, and reveal its shock.
        with_them, without = (_totals(one.thinned(), seed) for one in (study, rest))
        if abs(with_them.mean() - without.mean()) > 2 * without.std():
            raise InputError(
                f"controls: {listing(touched)} changed at the start, unlike other series that they "
                "used to move with. Either the intervention touched them, or something else hit "
                "them and the treated series alike, and the effect depends on which. Name the "
                "series that it left alone with --controls."
            )
    notes.append(
        f"Left out as controls, for changing at the start while the others did not: "
        f"{listing(touched)}. To use them, name them with --controls."
    )
    return rest


def _touched(study: Study, seed: int) -> list[str]:
    varied = {name: one for name, one in study.controls.items() if np.ptp(one[study.seen])}
    if len(varied) < 2:
        return []
    values = np.array(list(varied.values()))
    changes = study.changes(values)
    tested = np.argsort(-np.abs(changes @ study.changes(study.actual[None])[0]))[:_MOST_TESTED]
    names, values, changes = np.array(list(varied))[tested], values[tested], changes[tested]
    alike = _peers(study, values, changes)
    history = values[:, : study.before]
    standard = (values - history.mean(axis=1, keepdims=True)) / history.std(axis=1, keepdims=True)

    found = np.zeros(len(names), bool)
    # With no peers, nothing tells a control's own change from a shock to the whole market.
    for row in np.flatnonzero(alike.any(axis=1)):
        own, peers = _misses(study, standard[row], {}, seed), np.median(standard[alike[row]], 0)
        if abs(own.mean()) <= _FROM_ITS_PAST * own.std() or not np.ptp(peers[: study.before]):
            continue
        # Noisy peers never explain all of a shock to the market, so it must not be theirs too.
        if _misses(study, peers, {}, seed).mean() / own.mean() < 0.5:
            left = _misses(study, standard[row], {"peers": peers}, seed)
            found[row] = abs(left.mean()) > _FROM_ITS_PEERS * left.std()
    return [str(name) for name in names[found]] if (alike[found] & ~found).any() else []


def _peers(study: Study, values: Floats, changes: Floats) -> Bools:
    """Which controls moved together before the start, as (control, control)."""
    needed, others = study.beyond_chance(len(values)), ~np.eye(len(values), dtype=bool)
    close = (changes @ changes.T > needed) & others
    # Noise hides what single steps share, so a control with no such peer is judged over several.
    longer = values[:, _LAG : study.before] - values[:, : study.before - _LAG]
    longer -= longer.mean(axis=1, keepdims=True)
    longer /= np.maximum(np.linalg.norm(longer, axis=1, keepdims=True), 1e-300)
    loose = (longer @ longer.T > _OVERLAP * needed) & others
    return np.where(close.any(axis=1, keepdims=True), close, loose)


def _totals(study: Study, seed: int) -> Floats:
    """Each path's total over the period."""
    return np.asarray(structural(study, seed).paths.sum(axis=1))


def _misses(study: Study, values: Floats, controls: dict[str, Floats], seed: int) -> Floats:
    """How far another series' total over the period lies above each of its own paths'."""
    other = Study(study.ticks, values, study.before, study.seasons, controls)
    return np.asarray(values[study.before :].sum() - _totals(other, seed))
