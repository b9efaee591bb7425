"""Cold start: series with under three values, forecast from their covariates and their peers.

It trains on the peers as if they were new: at their launch if enough were launched within the
history, and otherwise at recent times. Errors come from peers that a fit did not see.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manycast import Floats, Forecast, Future, Ints, Options, Panel, Task
from manycast_tabular.dates import date_positions
from manycast_tabular.layout import Layout
from manycast_tabular.learner import Kind, Learner, Regressor, Table
from manycast_tabular.rows import Rows, future_rows

FEWEST_VALUES = 3
_FEWEST_PEERS = 10
_FEWEST_LAUNCHES = 20
_ROWS, _ROWS_PER_PEER = 4_000, 100
_FOLDS = 3
# A label's effect counts for half when this many series bear it.
_SERIES_TO_TRUST = 1.0
_OUTCOMES = (np.arange(200) + 0.5) / 200


class Peers(Options):
    """What was learned from the peers. Levels are on the scale `arcsinh(value / unit)`."""

    unit: float
    level: float
    effects: dict[str, tuple[float, ...]]
    """What each label of each static category adds to the level."""
    lowest: float
    highest: float
    whole: bool
    """Whether they hold only whole numbers."""
    errors: tuple[tuple[float, ...], ...] = ()
    """Equally likely errors: with no value to go by, and with some."""
    trust: float = 1.0
    """How far a series' first values move its level from the expected one, from 0 to 1."""
    useful: bool = True
    """Whether the regressor did better on unseen peers than that level alone."""


@dataclass(frozen=True, eq=False)
class ColdStart:
    """Forecasts new series from their covariates and from series that have a history."""

    peers: Peers
    regressor: Regressor

    @classmethod
    def fit(cls, history: Panel, layout: Layout, learner: Learner, task: Task) -> ColdStart | None:
        if len(history) < _FEWEST_PEERS:
            return None
        rng = np.random.default_rng(task.seed)
        rows, seen = _simulated_launches(history, task.horizon, rng)
        if len(np.unique(rows.series)) < _FEWEST_PEERS:
            return None
        sizes = history.mean(np.abs(history.values))
        unit = float(np.quantile(sizes[sizes > 0], 0.1)) / 2 if sizes.any() else 1.0
        levels = np.arcsinh(history.mean(history.values) / unit)
        values = history.values[rows.target]
        facts = {"lowest": values.min(), "highest": values.max(), "whole": not (values % 1).any()}

        def learn(series: Ints) -> Peers:
            level, effects = _effects(history, layout, levels, series)
            return Peers(unit=unit, level=level, effects=effects, **facts)

        # A peer's expected level must come from the others, as a new series' will.
        folds, expected = rng.permutation(len(history)) % _FOLDS, np.empty(len(history))
        for fold in range(_FOLDS):
            others = learn(np.flatnonzero(folds != fold))
            expected[folds == fold] = _expected(history, others)[folds == fold]
        usual = expected[rows.series]
        hint = _level(seen / unit, usual, 1) - usual
        trust = np.clip(hint @ (np.arcsinh(values / unit) - usual) / (hint @ hint + 1e-12), 0, 1)
        table, base = _features(history, rows, seen / unit, expected, float(trust), layout)
        label = np.arcsinh(values / unit) - base
        error = label.copy()
        for held in (folds[rows.series] == fold for fold in range(_FOLDS)):
            if held.any() and not held.all():
                regressor = learner.fit(table.take(~held), label[~held], "centre", rough=True)
                error[held] -= regressor.predict(table.take(held))
        is_useful = bool(np.abs(error).mean() < np.abs(label - np.median(label)).mean())
        error = error if is_useful else label
        blind = np.isnan(seen).all(axis=1)
        errors = tuple(
            tuple(np.quantile(error[part] if part.any() else error, _OUTCOMES))
            for part in (blind, ~blind)
        )
        peers = learn(np.arange(len(history))).model_copy(
            update={"errors": errors, "trust": float(trust), "useful": is_useful}
        )
        return cls(peers, learner.fit(table, label, "centre", rough=True))

    def save(self, folder: Path) -> None:
        self.regressor.save(folder / "newcomers")

    def predict(
        self, history: Panel, future: Future, layout: Layout, levels: tuple[float, ...]
    ) -> Forecast:
        peers, seen = self.peers, np.full((len(history), FEWEST_VALUES - 1), np.nan)
        for row in np.flatnonzero(history.observed).tolist():
            values = history.series(row)
            seen[row, -history.observed[row] :] = values[~np.isnan(values)]
        panel, rows = future_rows(history, future)
        expected = _expected(history, peers)
        table, base = _features(
            panel, rows, seen[rows.series] / peers.unit, expected, peers.trust, layout
        )
        centre = (base + peers.useful * self.regressor.predict(table)).reshape(
            len(history), future.horizon, 1
        )
        errors = np.array(peers.errors)[np.minimum(history.observed, 1)]
        # One freak error, undone from a logarithm, would otherwise decide the mean.
        limit = 2 * np.fmax(np.fmax.reduce(np.abs(seen), axis=1), max(peers.highest, -peers.lowest))
        mean, quantiles = np.empty(centre.shape[:2]), np.empty((*centre.shape[:2], len(levels)))
        for row in range(len(history)):
            least = -limit[row] if peers.lowest < 0 or (seen[row] < 0).any() else 0
            outcomes = (peers.unit * np.sinh(centre[row] + errors[row])).clip(least, limit[row])
            mean[row], quantiles[row] = outcomes.mean(axis=1), np.quantile(outcomes, levels, 1).T
        return Forecast(mean, np.round(quantiles) if peers.whole else quantiles)


def _simulated_launches(
    history: Panel, horizon: int, rng: np.random.Generator
) -> tuple[Rows, Floats]:
    """Rows of peers as if they were new, and the values that each has seen, the latest last."""
    lengths = history.lengths
    launched = np.flatnonzero(lengths < 0.9 * lengths.max()) if history.shared else lengths[:0]
    real = len(launched) >= _FEWEST_LAUNCHES
    pool = launched if real else np.arange(len(history))
    series = np.sort(rng.choice(pool, min(_ROWS, _ROWS_PER_PEER * len(pool))))
    skipped = 0 if real else rng.integers(lengths[series] // 2, lengths[series])
    count = rng.choice([0, 0, *range(1, FEWEST_VALUES)], len(series))
    first_step = history.offsets[series] + skipped + count
    step = 1 + rng.integers(np.clip(history.offsets[series + 1] - first_step, 1, horizon))
    rows = Rows(series, first_step + step - 1, step)
    back = np.arange(FEWEST_VALUES - 1, 0, -1)
    earlier = history.values.take(first_step[:, None] - back, mode="clip")
    usable = rows.target < history.offsets[series + 1]
    usable &= ~np.isnan(history.values.take(rows.target, mode="clip"))
    return rows.take(usable), np.where(back <= count[:, None], earlier, np.nan)[usable]


def _effects(
    history: Panel, layout: Layout, levels: Floats, series: Ints
) -> tuple[float, dict[str, tuple[float, ...]]]:
    """An additive model of the series' levels, by backfitting. Coarse categories go first."""
    names = [name for name in layout.static if name in layout.categorical]
    names.sort(key=lambda name: len(history.categories[name]))
    effects = {name: np.zeros(len(history.categories[name])) for name in names}
    level = float(levels[series].mean())
    left = levels[series] - level
    for name in names * 5:
        labelled = ~np.isnan(history.static[name][series])
        codes, size = history.static[name][series][labelled].astype(np.int64), len(effects[name])
        left[labelled] += effects[name][codes]
        counts = np.bincount(codes, minlength=size) + _SERIES_TO_TRUST
        effects[name] = np.bincount(codes, left[labelled], size) / counts
        left[labelled] -= effects[name][codes]
    return level, {name: tuple(effect) for name, effect in effects.items()}


def _expected(history: Panel, peers: Peers) -> Floats:
    """Each series' level by its labels. An unseen label adds nothing."""
    expected = np.full(len(history), peers.level)
    for name, effects in peers.effects.items():
        codes = np.nan_to_num(history.static[name], nan=-1).astype(np.int64)
        expected += np.append(effects, 0)[codes]
    return expected


def _level(seen: Floats, usual: Floats, trust: float) -> Floats:
    """Each row's expected level, moved by the share `trust` towards the values that it has seen."""
    count = (~np.isnan(seen)).sum(axis=1)
    own = np.arcsinh(np.nansum(seen, axis=1) / np.maximum(count, 1))
    return np.where(count > 0, trust * own + (1 - trust) * usual, usual)


def _features(
    panel: Panel, rows: Rows, seen: Floats, expected: Floats, trust: float, layout: Layout
) -> tuple[Table, Floats]:
    """A table, and the level that its labels depart from: between the expected and that seen."""
    count, usual = (~np.isnan(seen)).sum(axis=1), expected[rows.series]
    base = _level(seen, usual, trust)
    columns: list[tuple[str, Floats, Kind]] = [
        ("step", rows.step.astype(np.float64), "number"),
        ("seen", 1.0 * count, "number"),
        ("base", base, "number"),
        ("expected", usual - base, "number"),
        ("latest", np.nan_to_num(np.arcsinh(seen[:, -1]) - base), "number"),
    ]
    for name in layout.known:
        kind: Kind = "category" if name in layout.categorical else "number"
        columns.append((f"known:{name}", panel.known[name][rows.target], kind))
        then = np.where(count > 0, panel.known[name][rows.origin], np.nan)
        columns.append((f"known_then:{name}", then, kind))
    # Categories enter by the expected level alone: as codes they would single out the peers.
    for name in layout.numbers(layout.static):
        columns.append((f"static:{name}", panel.static[name][rows.series], "number"))
    ticks, which = rows.ticks(panel)
    for cycle, position in date_positions(panel.calendar, ticks, layout.dates).items():
        columns.append((f"date:{cycle}", position[which], "cycle"))
    names, values, kinds = zip(*columns, strict=True)
    matrix = np.clip(values, -layout.largest, layout.largest).astype(np.float32).T
    return Table(matrix, names, kinds), base
