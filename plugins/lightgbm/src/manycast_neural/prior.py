"""The prior of `pfn`: generated series with the traits of business, energy and economic data.

Each is a sum of a level, seasons and events, in units of its noise, and is then put on a scale
such as that of counts. Every trait is absent from some series, and its size is drawn at random.
"""

from typing import Any, NamedTuple

import numpy as np

from manycast import Floats


class Frequency(NamedTuple):
    """A kind of table: its seasons, the ranges of its horizon and length, and how common it is."""

    seasons: tuple[int, ...]
    horizons: tuple[int, int]
    lengths: tuple[int, int]
    weight: float


FREQUENCIES = (
    Frequency((1,), (2, 12), (12, 150), 0.8),
    Frequency((1,), (5, 100), (100, 1_000), 0.2),
    Frequency((4,), (2, 12), (16, 280), 1.2),
    Frequency((12,), (3, 24), (24, 600), 2),
    Frequency((52,), (4, 52), (60, 900), 1.4),
    Frequency((7, 364), (7, 60), (60, 3_500), 2.4),
    Frequency((5, 260), (5, 30), (60, 1_500), 0.2),
    Frequency((24, 168), (12, 168), (300, 3_000), 2),
    Frequency((48, 336), (24, 336), (700, 4_000), 0.4),
    Frequency((96, 672), (24, 200), (1_000, 5_000), 0.4),
    Frequency((288, 2_016), (48, 288), (2_500, 9_000), 0.15),
)


def draw(rng: np.random.Generator, points: int) -> tuple[Floats, tuple[int, ...], int]:
    """Generate about so many points, as (series, time), with their seasons and a horizon."""
    weights = np.array([one.weight for one in FREQUENCIES])
    seasons, horizons, lengths, _ = FREQUENCIES[rng.choice(len(weights), p=weights / weights.sum())]
    # Now and then the horizon lies well outside its usual range, or is one whole season.
    low, high = (1, 4 * horizons[1]) if rng.random() < 0.15 else horizons
    horizon = int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))
    if rng.random() < 0.25 and low <= seasons[0] <= high:
        horizon = seasons[0]
    length = int(np.exp(rng.uniform(*np.log(lengths)))) + horizon
    series = _Series(rng, int(np.clip(points // length, 8, 400)), length, seasons)
    values = series.scaled(series.level() + series.trend() + series.seasons() + series.events())
    return series.interrupted(values), seasons, horizon


class _Series:
    """Draws the parts of many series at once. A part is (series, time), and a size (series, 1)."""

    def __init__(
        self, rng: np.random.Generator, count: int, length: int, seasons: tuple[int, ...]
    ) -> None:
        self.rng, self.count, self.length, self.time = rng, count, length, np.arange(length)
        self.season, self.longer = seasons[0], seasons[-1]
        self.window = max(self.season, 4)
        self.is_intraday = len(seasons) > 1 and self.season >= 24
        self.is_daily = len(seasons) > 1 and not self.is_intraday
        self.is_coarse = len(seasons) == 1 and self.season <= 12
        # Filters are applied by Fourier transform, with room for their ends not to meet.
        self.padded = 2 ** int(np.ceil(np.log2(1.3 * length)))
        self.lag = np.exp(-2j * np.pi * np.fft.rfftfreq(self.padded))
        moods = self.filtered(self.pole(self.size(3, 20 * self.window)))
        self.volatility = np.exp(self.some(0.7) * self.size(0.15, 0.7) * moods)

    def some(self, share: float) -> Any:
        return self.rng.random((self.count, 1)) < share

    def size(self, low: float, high: float) -> Any:
        return np.exp(self.rng.uniform(np.log(low), np.log(high), (self.count, 1)))

    def normal(self, length: int = 1) -> Any:
        return self.rng.standard_normal((self.count, length), np.float32)

    def chance(self, share: Any, length: int = 0) -> Any:
        return self.rng.random((self.count, length or self.length)) < share

    def shocks(self) -> Any:
        """Noise whose size comes in spells, and whose tails may be heavy."""
        tails = np.exp(self.some(0.6) * self.size(0.2, 0.8) * self.normal(self.length))
        return self.normal(self.length) * self.volatility * tails

    def pole(self, memory: Any) -> Any:
        return 1 / (1 - np.exp(-1 / memory) * self.lag)

    def filtered(self, response: Any, noise: Any = None) -> Any:
        """Noise through a filter with this frequency response, at the noise's own variance."""
        response = response / np.sqrt((np.abs(response) ** 2).mean(axis=1, keepdims=True))
        whole = self.normal(self.padded)
        if noise is not None:
            whole[:, : self.length] = noise
        spectrum = np.fft.rfft(whole) * response.astype(np.complex64)
        return np.fft.irfft(spectrum)[:, : self.length]

    def wandering(self, memory: Any, smoothness: Any = 0.01, noise: Any = None) -> Any:
        """An autoregression with two time scales, in steps."""
        return self.filtered(self.pole(memory) * self.pole(smoothness), noise)

    def held(self, values: Any, changes: Any) -> Any:
        """The values as they were at the last change."""
        return np.take_along_axis(values, np.maximum.accumulate(changes * self.time, axis=1), 1)

    def shape(self, period: int, decay: tuple[float, float]) -> Any:
        """One cycle, as (series, period). Its harmonics fall by a power in the range `decay`."""
        orders = np.arange(1, period // 2 + 1)
        waves = self.normal(len(orders)) + 1j * self.normal(len(orders))
        waves = waves / orders ** self.rng.uniform(*decay, (self.count, 1))
        cycle = _standard(np.fft.irfft(np.pad(waves, ((0, 0), (1, 0))), period))
        skew = 0.7 * self.some(0.4) * self.normal() + 1e-3
        cycle = _standard(np.exp(skew * cycle) * np.sign(skew))
        return np.where(self.some(0.25), 1.2 * np.tanh(2 * cycle), cycle)

    def repeated(self, period: int, decay: tuple[float, float]) -> Any:
        return self.shape(period, decay)[:, self.time % period]

    def level(self) -> Any:
        """Noise, quick and slow departures that fade, and cycles of no fixed length."""
        some, size, intraday = self.some, self.size, self.is_intraday
        noise = some(0.5 if intraday else 0.8) * size(0.1, 1.5) * self.shocks()
        memory = size(0.7, 12 if self.is_coarse else 6 * self.window)
        smoothness = np.where(some(0.6 if intraday else 0.3), memory * size(0.05, 1), 0.01)
        quick = some(0.75) * size(0.5, 3) * memory ** (0.25 * intraday)
        quick = quick * self.wandering(memory, smoothness, self.shocks())
        memory = size(2 * self.window, 60 * self.window)
        smoothness = np.where(some(0.4), memory * size(0.02, 0.5), 0.01)
        slow = some(0.5) * size(0.3, 4) * self.wandering(memory, smoothness)
        period = size(5, 150)
        turn, kept = 2 * np.cos(2 * np.pi / period), np.exp(-1 / (period * size(0.3, 3)))
        cycle = self.filtered(1 / (1 - turn * kept * self.lag + (kept * self.lag) ** 2))
        return noise + quick + slow + some(0.12) * size(0.5, 4) * cycle

    def trend(self) -> Any:
        """A random walk, a slope that wanders, a drift that may change, and level shifts."""
        some, size, length = self.some, self.size, self.length
        per_day = self.season if self.is_intraday else 1
        if self.is_coarse:
            rate, walk, drift = size(0.15, 2.5), some(0.7), some(0.75) * size(0.1, 2.5)
            bend, memory = some(0.55) * size(0.1, 2), size(1, 6 * self.window)
        else:
            rate, walk = size(0.03, 0.8) / max(per_day / 24, 1) ** 0.5, some(0.4)
            drift = some(0.3) * size(0.015, 0.3) / per_day
            bend, memory = some(0.1) * size(0.1, 0.3), size(1, self.window)
        breaks = self.chance(some(0.6) * size(0.3, 3) / max(length, 60))
        pace = self.held(np.where(breaks, 0.7 + 0.8 * self.normal(length), 1), breaks)
        # More series grow than shrink.
        slope = drift * (0.7 + 0.8 * self.normal()) * pace + walk * self.shocks()
        slope += bend * self.wandering(memory, noise=self.shocks())
        shifts = self.chance(some(0.3) * size(0.5, 5) / max(length, 100))
        return np.cumsum(rate * slope + shifts * size(2, 10) * self.normal(length), axis=1)

    def seasons(self) -> Any:
        """A season whose size and shape may drift, with a longer season and holidays."""
        some, size, season, intraday = self.some, self.size, self.season, self.is_intraday
        if season == 1:
            return 0
        amplitude = some(0.85 if intraday else 0.6 if self.is_coarse else 0.7)
        amplitude = amplitude * size(0.5, 25 if intraday else 10)
        amplitude *= np.where(some(0.2), size(1, 12 if intraday else 4), 1)
        # A season far above the noise is also a steady one.
        unrest = np.minimum((12 if intraday else 6) / (amplitude + 1e-9), 1)
        cycle = self.repeated(season, (0.8, 2.5) if season >= 24 else (0, 1.8))
        if self.is_daily:
            sign, weekends = np.where(some(0.6), -1, 1), self._weekends(self.time, season)
            cycle = np.where(some(0.5), sign * _standard(weekends) + size(0.05, 0.4) * cycle, cycle)
        elif intraday:
            cycle = self._days(cycle, unrest)
        elif not self.is_coarse:
            cycle = np.where(some(0.6), self.repeated(season, (1.2, 3)), cycle)
        swell = self.wandering(size(3 * season, 30 * season), size(season, 3 * season))
        cycle = cycle * np.exp(some(0.5) * unrest**0.5 * size(0.05, 0.4) * swell)
        echo = 1 / (1 - np.exp(-1 / size(1.5, 30)) * self.lag**season)
        drift = self.filtered(echo * self.pole(size(0.2, max(season / 8, 0.3))))
        total = amplitude * (cycle + some(0.6) * unrest * size(0.05, 0.5) * drift)
        return total + self._year(cycle, amplitude + 1)

    def _weekends(self, days: Any, week: int) -> Any:
        day = (days + self.rng.integers(week)) % week
        saturday = np.where(self.some(0.5), 1, self.rng.random((self.count, 1)))
        return (day == 0) + (day == 1) * saturday

    def _days(self, cycle: Any, unrest: Any) -> Any:
        """A daily cycle that differs on weekends and holidays, and from one day to the next."""
        some, size, season = self.some, self.size, self.season
        days, weekly, night = self.time // season, some(0.65), cycle.min(axis=1, keepdims=True)
        holidays = self.chance(0.02 * some(0.6), days[-1] + 1)[:, days]
        other = size(0.1, 1) * (night - cycle) + size(0.05, 0.6) * self.repeated(season, (1, 2.5))
        cycle = cycle + weekly * np.maximum(self._weekends(days, 7), holidays) * other
        cycle += weekly * size(0.02, 0.3) * self.repeated(self.longer, (0.3, 1.2))
        busy = self.wandering(size(season / 2, 10 * season), size(1, season / 3))
        cycle = night + (cycle - night) * np.exp(some(0.7) * unrest * size(0.03, 0.5) * busy)
        lift = self.wandering(size(season / 3, 4 * season), size(1, season / 3), self.shocks())
        return cycle + some(0.6) * unrest * size(0.15, 1) * lift

    def _year(self, cycle: Any, amplitude: Any) -> Any:
        """What follows the date in daily and weekly data, whose year is not whole weeks."""
        some, size = self.some, self.size
        if self.is_coarse or self.is_intraday:
            return 0
        if not self.is_daily:
            peaks = self.chance(0.06, 53) * 2 * (self.normal(53) + 0.7)
            return some(0.35) * amplitude * peaks[:, (self.time % 52.18).astype(int)]
        date, days = (self.time % (self.longer + 1.25)).astype(int), self.longer + 2
        holidays = some(0.5) * (self.chance(0.02, days)[:, date] | self.chance(0.008))
        depth = np.where(some(0.5), (cycle - cycle.min(axis=1, keepdims=True)) / 2.5, 1)
        dips = holidays * amplitude * size(0.7, 2.5) * np.where(some(0.8), 1, -1) * depth
        return some(0.65) * size(0.5, 8) * self.shape(days, (1, 3.5))[:, date] - dips

    def events(self) -> Any:
        """Spikes and dips at random times, which last a while or fade."""
        some, size = self.some, self.size
        rate = some(0.35) * size(0.003, 0.12) / (self.season / 12 if self.is_intraday else 1)
        starts = self.chance(rate)
        heights = self.held(starts * self.rng.exponential(size=starts.shape), starts)
        since = self.time - np.maximum.accumulate(starts * self.time, axis=1)
        span = np.where(some(0.5), 1, size(1, max(self.window, 8)))
        course = np.where(some(0.5), since < span, np.exp(-2 * since / span))
        return size(2, 8) * np.where(some(0.7), 1, -1) * heights * course

    def scaled(self, values: Any) -> Any:
        """Make each series a plain amount, one that grows by shares, has a limit, or counts."""
        some, size, rng = self.some, self.size, self.rng
        values, kind = _standard(values), rng.random((self.count, 1))
        plain = np.where(some(0.25), np.sinh(values.clip(-4, 4) * size(0.5, 1.3)), values)
        plain = plain + np.where(some(0.25), self.normal(), size(3, 60))
        grown = np.exp(np.clip(size(0.05, 1.1) * values, -8, 6))
        floored = np.maximum(values + rng.uniform(-0.7, 1.5, kind.shape), 0) ** size(1, 1.6)
        share = 1 + np.tanh((values * size(1, 3) + self.normal()) / 2)
        shape = size(1, 100)
        counts = rng.poisson(grown * size(0.1, 60) * rng.gamma(shape, 1 / shape, values.shape))
        limits = (0.76, 0.78) if self.is_coarse else (0.84, 0.88)
        edges = 0.3, 0.74, *limits, 0.93 if self.is_intraday or self.season <= 4 else 1
        choices = plain, grown, floored, share, counts
        return np.select([kind < edge for edge in edges], choices, grown)

    def interrupted(self, values: Any) -> Any:
        """Add zeros before a launch and while out of stock, values that stick, and gaps."""
        some, size, window = self.some, self.size, self.window
        if self.season > 1:
            launch = some(0.05) * self.rng.random((self.count, 1)) * 0.7 * self.length
            stock = self.wandering(size(window / 2, 5 * window), size(0.5, window))
            out = some(0.07) & (stock > self.rng.uniform(0.5, 2, (self.count, 1)))
            values = np.where((self.time < launch) | out, np.minimum(values, 0), values)
        values = np.where(some(0.03), self.held(values, self.chance(size(0.03, 0.7))), values)
        gaps = self.chance(some(0.08) * size(0.005, 0.1))
        return np.where(gaps & (self.time > 0), np.nan, values)


def _standard(values: Any) -> Any:
    centred = values - values.mean(axis=1, keepdims=True)
    return centred / (centred.std(axis=1, keepdims=True) + 1e-9)
