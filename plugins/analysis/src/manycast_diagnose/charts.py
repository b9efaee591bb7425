"""One series' figures. They hold no user's text, which Plotly would read as markup."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, stats
from statsmodels.tsa.stattools import acf, pacf

from manycast import Floats, quiet
from manycast_analysis.style import BLUE, INK, ORANGE, panels
from manycast_diagnose.parts import Parts

TICKS = [2, 5, 10, 30, 100, 300, 1000]


def figures(index: "pd.Index[Any]", actual: Floats, parts: Parts | None) -> list[Any]:
    """Return one series' figures: its decomposition, then correlations, spectra and remainder."""
    times = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if not parts:
        return [_decomposition(times, actual, None)] if len(times) else []
    return [
        _decomposition(times, actual, parts),
        *_correlations(parts),
        _periodogram(parts),
        _spectrogram(times, parts),
        *_remainder(parts.remainder),
    ]


def _figure(*titles: str, height: int = 290, x: str = "", y: str = "") -> Any:
    figure = panels(list(titles), height, showlegend=False)
    return figure.update_xaxes(title=x).update_yaxes(title=y)


def _decomposition(times: Any, actual: Floats, parts: Parts | None) -> Any:
    rows = {"The series and its trend" if parts else "The series": actual}
    if parts:
        rows |= {f"The cycle of {period} steps": one for period, one in parts.seasonal.items()}
        rows["What is left"] = np.where(np.isnan(actual), np.nan, parts.remainder)
    figure = _figure(*rows, height=70 + 160 * len(rows))
    for row, (title, values) in enumerate(rows.items(), 1):
        line, mode = {"color": INK if row == 1 else BLUE, "width": 1}, "lines"
        mode += "" if parts else "+markers"
        figure.add_scatter(x=times, y=values, name=title, mode=mode, line=line, row=row, col=1)
    if parts:
        line = {"color": ORANGE, "width": 2}
        figure.add_scatter(x=times, y=parts.trend, name="Trend", mode="lines", line=line)
    return figure


def _bars(title: str, correlations: Floats, count: int) -> Any:
    """The grey band holds 95% of the correlations of pure noise."""
    figure, chance = _figure(title, x="Steps apart"), 1.96 / count**0.5
    figure.add_bar(x=np.arange(1, len(correlations)), y=correlations[1:], marker_line_width=0)
    return figure.add_hrect(-chance, chance, fillcolor="grey", opacity=0.2, line_width=0)


def _correlations(parts: Parts) -> list[Any]:
    values = parts.values
    lags = min(max(2 * min(parts.seasonal, default=1) + 2, 24), len(values) // 2 - 1, 200)
    with quiet():  # an exact pattern is singular
        partial = pacf(values, lags, method="ldb")
    return [
        _bars("Likeness to earlier steps (ACF)", acf(values, nlags=lags), len(values)),
        _bars("What each earlier step adds (PACF)", partial, len(values)),
    ]


def _periodogram(parts: Parts) -> Any:
    frequencies, power = signal.periodogram(parts.values, detrend="linear")
    figure = _figure("Cycles, by length (periodogram)", x="Steps in a cycle", y="Power")
    figure.add_scatter(x=1 / frequencies[1:], y=power[1:], mode="lines", line_width=1.3)
    return figure.update_xaxes(type="log", tickvals=TICKS)


def _spectrogram(times: Any, parts: Parts) -> Any:
    values = parts.values
    window = min(max(4 * min(parts.seasonal, default=1), len(values) // 8, 16), len(values) // 2)
    frequencies, middles, power = signal.spectrogram(
        values, window="hann", nperseg=window, noverlap=window * 3 // 4, detrend="linear"
    )
    figure = _figure("Cycles over time (spectrogram)", y="Steps in a cycle")
    figure.add_heatmap(
        x=times[middles.astype(int)],
        y=1 / frequencies[:0:-1],
        z=np.sqrt(power[:0:-1]),
        colorscale="Blues",
        showscale=False,
    )
    return figure.update_yaxes(type="log", range=np.log10([2, window]), tickvals=TICKS)


def _remainder(remainder: Floats) -> list[Any]:
    if not remainder.var():
        return []
    (normal, ordered), (slope, middle, _) = stats.probplot(remainder)
    figure = _figure("What is left, against a bell curve", x="Normal quantile")
    figure.add_scatter(x=normal, y=ordered, mode="markers", marker_size=4)
    ends = normal[[0, -1]]
    figure.add_scatter(x=ends, y=middle + slope * ends, mode="lines", line_color=ORANGE)
    correlations = acf(remainder, nlags=min(24, len(remainder) // 2))
    return [_bars("Pattern in what is left (ACF)", correlations, len(remainder)), figure]
