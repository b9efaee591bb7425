"""How covariates and the calendar become numbers for a network."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from manycast import Floats, Future, Options, Panel, Task, ratio

_MOST_KNOWN_LABELS, _MOST_STATIC_LABELS = 6, 16
_MOST_SERIES, _LONG = 64, 1_000
_FEWEST_CYCLES, _FEWEST_YEARS = 3, 1.9
_TRUE_PERIODS = {52: 365.25 / 7, 365: 365.25, 261: 365.25 * 5 / 7}


class Encoding(Options):
    """How each covariate becomes numbers. It is learned at the fit, and saved."""

    spreads: dict[str, float]
    """For other known or past numbers: the usual deviation in a series, over its mean size."""
    flags: tuple[str, ...]
    """The known numbers that are always 0 or 1."""
    labels: dict[str, tuple[int, ...]]
    """For each category: its commonest codes, of which the first is the ordinary one."""
    static: dict[str, tuple[float, float]]
    """For each static number: its median, and its mean distance from that."""
    series: tuple[str, ...]
    """The ids of the series, if they are few and long enough for each to be told apart."""
    cycles: tuple[float, ...]
    """The periods, in steps, that the history has been through often enough to learn."""

    @classmethod
    def of(cls, history: Panel, task: Task) -> Encoding:
        spreads, flags, labels, static = {}, [], {}, {}
        for name, column in sorted({**history.known, **history.past, **history.static}.items()):
            seen = column[~np.isnan(column)]
            if not len(seen) or seen.min() == seen.max():
                # Its weights could learn nothing, and would answer any change at random.
                continue
            if name in history.categories:
                codes, counts = np.unique(seen, return_counts=True)
                most = _MOST_STATIC_LABELS if name in history.static else _MOST_KNOWN_LABELS
                labels[name] = codes[np.argsort(-counts, kind="stable")[: most + 1]].tolist()
            elif name in history.static:
                static[name] = np.median(seen), np.abs(seen - np.median(seen)).mean()
            elif name in history.known and np.isin(seen, (0, 1)).all():
                flags.append(name)
            else:
                _, deviation, size = moments(history, column)
                spreads[name] = np.nan_to_num(ratio(deviation, size)).mean()
        length = np.quantile(history.lengths, 0.75) * history.shared
        seasons = [one for one in task.seasons if 1 < one <= length / _FEWEST_CYCLES]
        dated = _TRUE_PERIODS if history.calendar.unit == "day" else {}
        cycles = tuple(dated.get(one, one) for one in seasons)
        days, per_day = history.calendar.week or (0, 1)
        if per_day > 1 and length >= _FEWEST_YEARS * (year := 365.25 * days / 7 * per_day):
            cycles += (year,)
        is_few = 1 < len(history) <= _MOST_SERIES and np.median(history.observed) >= _LONG
        return cls(
            spreads=spreads,
            flags=tuple(flags),
            labels=labels,
            static=static,
            series=tuple(sorted(history.ids)) if is_few else (),
            cycles=cycles,
        )

    def known(
        self, history: Panel, future: Future, length: int, usual: Callable[[str, Floats], Floats]
    ) -> Iterator[Floats]:
        """Yield the known covariates' columns, as (series, `length` and then the horizon).

        `usual` takes a name and statistics as (series, statistic), and gives those to use.
        """
        for name, column in sorted(history.known.items()):
            values = np.column_stack([history.last(length, column), future.known[name]])
            if name in self.labels:
                ordinary, *others = self.labels[name]
                yield from (2.0 * (values == code) for code in others)
                if len(others) == _MOST_KNOWN_LABELS:
                    yield 2.0 * ((values != ordinary) & ~np.isnan(values))
            elif name in self.flags:
                yield 2 * values.clip(0, 1)
            elif name in self.spreads:
                # A price that has hardly moved in one series takes its unit from the others.
                mean, deviation, size = usual(
                    f"of {name}", np.column_stack(moments(history, column))
                ).T
                unit = np.maximum(deviation, size * self.spreads[name] / 2)
                yield ratio(values - mean[:, None], unit[:, None])

    def fixed(self, history: Panel) -> Iterator[Floats]:
        """Yield the static covariates' columns, as (series,)."""
        yield from (2.0 * np.equal(history.ids, one) for one in self.series)
        for name, column in sorted(history.static.items()):
            if name in self.labels:
                yield from (1.0 * (column == code) for code in self.labels[name])
            elif name in self.static:
                yield np.arcsinh((column - self.static[name][0]) / self.static[name][1])


def moments(history: Panel, column: Floats) -> tuple[Floats, Floats, Floats]:
    """Each series' mean, standard deviation and mean size."""
    mean, size = history.mean(column), history.mean(np.abs(column))
    shares = ratio(column - history.spread_out(mean), history.spread_out(size))
    deviation = np.sqrt(history.mean(shares**2))
    return mean, np.where(deviation > 1e-12, deviation * size, 0), size
