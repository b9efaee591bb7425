"""The `features` option: what a user may declare."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from manycast import Options
from manycast_tabular.dates import CalendarField

Statistic = Literal["mean", "std", "min", "max"]
Steps = Annotated[tuple[Annotated[int, Field(ge=1, le=20_000)], ...], Field(max_length=1_000)]
Weight = Annotated[float, Field(gt=0, lt=1)]
Period = Annotated[float, Field(ge=2)]


class Declared(Options):
    """Features, besides or in place of the standard ones."""

    standard: bool = True
    """Whether to keep the standard features. If not, only those declared here are used, with the
    step and the covariates' own values."""
    lags: Steps | Literal["heuristic", "pacf", "backtest"] = ()
    """Values before the first step, 1 being the latest; or the way to choose them."""
    differences: Steps = ()
    """The latest value less the one so many steps before it."""
    rolling: dict[Statistic, Steps] = Field(default_factory=dict)
    """The widths of the windows for each statistic."""
    expanding: tuple[Statistic, ...] = ()
    """Statistics of all history."""
    ewm: dict[Literal["mean", "std"], tuple[Weight, ...]] = Field(default_factory=dict)
    """Exponentially weighted statistics, by the weight of the latest value."""
    calendar: tuple[CalendarField, ...] = ()
    """Fields of the forecast time, on the local clock."""
    fourier: dict[Period, Annotated[PositiveInt, Field(le=100)]] = Field(default_factory=dict)
    """How many harmonics for each period, in steps. Those above the Nyquist limit are left out."""
    events: bool | None = None
    """Time since release, the last sale and each known column's last event. Standard, given
    200 points."""
    descriptors: bool | None = None
    """Strength of trend and season, autocorrelation, entropy and sparsity. Standard, given ten
    series."""
    groups: tuple[str, ...] = ()
    """Static categories. Each gives the lagged target of the series' group, and each price against
    the group's. A series' forecast then depends on the others in the table."""
