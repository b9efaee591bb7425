"""The spec: everything that a user declares."""

import re
from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from manycast.contract.options import Options

LONGEST_HORIZON = 100_000


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) or value is None else [value]


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"must be a number; got {value!r}.")
    return value


def _probability(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"a level must lie between 0 and 1, as 0.9 does; got {level:g}.")
    return level


def _sorted(levels: tuple[float, ...]) -> tuple[float, ...]:
    # Rounding turns a computed 0.30000000000000004 into the column q0.3.
    return tuple(sorted({round(level, 12) for level in levels}))


def _ascending(bounds: Any) -> Any:
    if bounds and None not in bounds and bounds[0] > bounds[1]:
        raise ValueError(f"give the lowest value first; got {list(bounds)}.")
    return bounds


def _flag_or_keys(value: Any) -> Any:
    if value in ("off", "no") or not isinstance(value, bool | str | dict | CacheSpec):
        raise ValueError(f"write `false`, or keys such as `path` and `limit`; got {value!r}.")
    return value


def _steps_or_never(value: object) -> object:
    if value in (None, "never") or (type(value) is int and value >= 0):
        return value
    raise ValueError(f"give a whole number of steps, or `never`; got {value!r}.")


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return _not_a_flag(value)
    part = r"(\d+(?:\.\d+)?)\s*(h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?|$)\s*"
    if not re.fullmatch(f"(?:{part})+", value.strip()):
        raise ValueError(f"give seconds, or a time such as 90s, 10m or 1h30m; got {value!r}.")
    sizes = {"h": 3600, "m": 60, "s": 1, "": 1}
    return sum(float(count) * sizes[unit[:1]] for count, unit in re.findall(part, value))


Seconds = Annotated[
    Annotated[float, Field(gt=0)], BeforeValidator(_seconds, json_schema_input_type=float | str)
]
"""The type of an option that is a length of time: seconds, or text such as `10m`."""
Whole = BeforeValidator(_not_a_flag)
Positive = Annotated[int, Field(ge=1), Whole]
Listed = BeforeValidator(_listed)
Names = Annotated[tuple[str, ...], Listed]
OneOrSeveral = Annotated[
    str | Annotated[tuple[str, ...], Field(min_length=2)] | None,
    BeforeValidator(lambda one: one[0] if isinstance(one, list) and len(one) == 1 else one),
]
Entries = Annotated[tuple[str | dict[str, Any], ...], Listed]
Level = Annotated[float, AfterValidator(_probability)]
Levels = Annotated[tuple[Level, ...], Field(min_length=1, max_length=999), Listed]


class DataSpec(Options):
    """The table and what its columns mean. Other keys are the options of its source."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    path: str | None = None
    """A file, relative to the spec."""
    source: str | None = None
    """A dataset plugin, in place of `path`."""
    where: dict[str, Any] = Field(default_factory=dict)
    """Which rows to read. For a column: a value, a list of values, or `{not: VALUES}`."""
    id: Names | None = None
    """The columns that tell series apart: none, one or several. Worked out where it is plain."""
    id_match: Literal["exact", "loose"] | None = None
    """Whether ids that differ only in case, outer spaces or a last point are two series or one."""
    time: OneOrSeveral = None
    """The column of dates, times or whole numbers; or several, such as a date and a time of day.
    Worked out where it is plain."""
    target: OneOrSeveral = None
    """The column to forecast, or several that each hold a series. Worked out where it is plain."""
    shape: Literal["long", "series_columns", "date_columns"] | None = None
    """A row per series and time, a column per series, or a column per date. Worked out likewise."""
    known: Names = ()
    """Covariates known in advance, such as a price. `[]` says that there are none."""
    past: Names = ()
    """Covariates known only up to the origin, such as footfall."""
    static: Names = ()
    """Covariates with one value per series, such as a region."""
    categorical: Names = ()
    """Covariates to take as labels although they hold numbers."""
    fill: dict[str, float | str] = Field(default_factory=dict)
    """What an empty cell of a covariate means, by column: a value such as 0, `last` for the
    series' value before it, or `missing`."""
    extrapolate: Names = ()
    """Known covariates whose planned values are meant, however far from their history they lie."""
    value: str | None = None
    """A numeric covariate, such as a price, that says what a unit is worth in weighted scores."""
    future: str | None = None
    """A file with the known covariates for the horizon. Rows with an empty target also serve."""
    frequency: str | None = None
    """Such as `daily`, `weekdays`, `30min`, `2W`, `MS`, `opening hours`, `twice a month` or
    `4-4-5`. Inferred if left out."""
    seasons: Annotated[tuple[Positive, ...], Field(min_length=1), Listed] | None = None
    """Cycle lengths in steps, the main one first. From the frequency if left out."""
    origin: Literal["shared", "own"] | None = None
    """Forecast all series from the last observed time (the default), or each from its own end."""
    stopped_after: Annotated[int | Literal["never"] | None, BeforeValidator(_steps_or_never)] = None
    """A series with no value for more than this many steps has stopped, and is not forecast.
    `never` keeps every series. The default is the horizon or the first season, if longer."""
    gaps: Literal["missing", "zero"] | None = None
    """What an absent row, or an empty cell of a wide table, means. Asked where it matters."""
    duplicates: Literal["refuse", "sum", "mean", "count"] = "refuse"
    """What to do with several rows for one series and time, or in one period of `frequency`."""
    dates: Literal["day_first", "month_first", "year_first", "excel", "unix"] | None = None
    """How to read dates such as 01/02/24, or numbers that stand for dates."""
    date_format: str | None = None
    """The form of the dates in `strptime`'s codes, such as `%d%b%Y`, if it is not recognised."""
    timezone: str | None = None
    """Such as `Europe/Berlin`: the clock that times are on, or are to be shown on."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as 1,234 that could be read either way."""
    missing: Annotated[tuple[float | str, ...], Listed] | None = None
    """Numbers or words that mean no value, such as -999, beyond the usual ones such as NA."""
    bounds: Annotated[tuple[float | None, float | None] | None, AfterValidator(_ascending)] = None
    """`[lowest, highest]`, with `null` for no limit. The default keeps out new negatives."""
    holidays: Names | None = None
    """Public holidays, as known covariates: places such as `US` and `DE-BY`; an id or static
    column that holds each series' place; or `US-state` for a column of regions."""
    exclude: Entries = ()
    """Values that are not demand, such as those of a stock-out: a column that marks their rows, or
    ranges with `where`, `from` and `to`. They are neither learned from nor scored."""
    successors: Entries = ()
    """Which series continues which: entries with `old`, `new` and perhaps `share`, or a file of
    them. The new series inherits the history, and the old one is no longer forecast."""
    as_of: Any = None
    """An earlier time to forecast from. The target's values after it are taken as not yet known."""

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        ids = self.id or ()
        # An id column may also be static: a store tells series apart and describes them.
        named = [*self.time_columns, *_all(self.target), *ids, *self.known, *self.past]
        named += [name for name in self.static if name not in ids]
        for name, uses in Counter(named).items():
            if uses > 1:
                raise ValueError(f"column {name!r} is named twice. Give each column one role.")
        for key in ("categorical", "fill", "extrapolate"):
            if stray := [name for name in getattr(self, key) if name not in self.covariates]:
                raise ValueError(
                    f"{stray[0]!r} is under `{key}`, so list it under known, past or static."
                )
        return self

    @property
    def has_roles(self) -> bool:
        """Whether the id, time and target columns are all named."""
        return None not in (self.id, self.time, self.target)

    @property
    def covariates(self) -> tuple[str, ...]:
        return (*self.known, *self.past, *self.static)

    @property
    def time_columns(self) -> tuple[str, ...]:
        return _all(self.time)

    @property
    def time_column(self) -> str:
        """The first, whose name the forecast's time column takes. Empty if there is none yet."""
        return next(iter(self.time_columns), "")

    @property
    def target_column(self) -> str:
        """The long table's. Empty if there is none yet."""
        return "value" if isinstance(self.target, tuple) else self.target or ""

    @property
    def columns_named(self) -> tuple[str, ...]:
        others = *self.covariates, *(name for name in self.exclude if isinstance(name, str))
        return (*(self.id or ()), *self.time_columns, *_all(self.target), *others)


def _all(names: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


class Choice(Options):
    """A plugin's name, then its own options. The name alone will do."""

    model_config = ConfigDict(extra="allow")

    use: str
    """The name, as its plugin announces it."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"use": value} if isinstance(value, str) else value

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class ModelSpec(Choice):
    """One model. Other keys are the model's own options: see `manycast models NAME`."""

    transforms: Annotated[tuple[Choice, ...], Listed] = ()
    """Changes of the target, in order, each a name or `{use: NAME, ...}`."""
    by: Names = ()
    """Id or static columns. One model is fitted for each group of series that agree in them."""
    calibrate: bool | Literal["adaptive"] = False
    """Stretch the model's quantiles to match its backtest errors. With `adaptive`, `predict` also
    stretches each series' to match its errors since the fit."""
    fallback: str = "seasonal_naive"
    """The declared model that forecasts the series this one cannot."""


class ReconcileSpec(Choice):
    """How forecasts are made to add up. Other keys are the reconciler's own options."""

    use: str = "hierarchy"
    """A reconciler plugin."""
    totals: str | None = None
    """The declared model that forecasts totals. By default they get the leaves' models, or the
    preset chooses for them."""


class OutputSpec(Choice):
    """Where the forecast is also written: a file's path, or a plugin's name and its own keys."""

    use: str = "file"
    """An output plugin: `file` takes `path`, and `sql` a database's table."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class ExecutorSpec(Choice):
    """Where work runs. Other keys are the executor's own options."""

    use: str = "local"
    """An executor plugin: `local`, or `dask` for a cluster."""


class CacheSpec(Choice):
    """Where finished work is kept. Other keys are the cache's own options."""

    use: str = "disk"
    """A cache plugin."""


class BacktestSpec(Options):
    """How models are scored on the past."""

    folds: Annotated[int, Field(ge=0, le=10_000), Whole] = 3
    """How many earlier origins to forecast from. 0 skips the backtest."""
    mode: Literal["expanding", "sliding", "no-refit"] = "expanding"
    """Train on all history, on the last `window` steps, or once at the oldest fold."""
    step: Positive | None = None
    """Steps between the folds' origins. The default is the horizon."""
    gap: Annotated[int, Field(ge=0, le=LONGEST_HORIZON), Whole] = 0
    """Steps between an origin and the horizon. They are neither scored nor delivered."""
    window: Positive | None = None
    """For `sliding`: the steps that models see. By default, what the oldest fold has, and at
    least three seasons."""
    origins: Annotated[tuple[int | datetime, ...], Listed] = ()
    """The times to forecast from, such as 2024-11-30, in place of `folds` and `step`. A fold sees
    the rows that are dated up to its origin."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window and self.mode != "sliding":
            raise ValueError("`window` needs `mode: sliding`.")
        if self.origins and (self.step or self.folds != BacktestSpec().folds):
            raise ValueError("`origins` takes the place of `folds` and `step`. Remove them.")
        return self


class Spec(Options):
    """The top level of a spec. Other keys are sections, which plugins own."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    data: DataSpec = DataSpec()
    """The table and what its columns mean."""
    horizon: Annotated[int, Field(ge=1, le=LONGEST_HORIZON), Whole]
    """How many steps to forecast."""
    quantiles: Annotated[Levels, AfterValidator(_sorted)] = (0.1, 0.5, 0.9)
    """The quantile levels to forecast."""
    models: Annotated[dict[str, ModelSpec], Field(min_length=1)] | None = None
    """The models, by names of your choice."""
    preset: str | Choice | None = None
    """A ready-made choice of models, to which any `models` are added. With neither, it is
    `default`. Write `{use: NAME, ...}` to give it options."""
    forecast: str | None = None
    """The model whose forecast is delivered. The default is a preset's, or the last one listed."""
    metric: str = "sql"
    """The loss that ranks the leaderboard and that learned weights minimise."""
    backtest: BacktestSpec = BacktestSpec()
    """How models are scored on the past."""
    reconcile: ReconcileSpec | None = None
    """How forecasts are made to add up."""
    output: OutputSpec | None = None
    """Where the forecast is also written."""
    seed: Annotated[int, Field(ge=0, lt=2**31), Whole] = 0
    """Seeds every model."""
    time_limit: Seconds | None = None
    """Seconds, or a time such as `10m`. The run then ends, with the models that have finished."""
    executor: ExecutorSpec = ExecutorSpec()
    """Where work runs."""
    cache: Annotated[StrictBool | CacheSpec, BeforeValidator(_flag_or_keys)] = True
    """Where finished work is kept for later runs, or `false` to keep and reuse nothing."""

    @property
    def sections(self) -> dict[str, Any]:
        """The keys that plugins own, as they were written. An empty one asks for nothing."""
        return {key: value for key, value in (self.model_extra or {}).items() if value}

    @property
    def delivered_name(self) -> str:
        """The name under which a run's tables list the forecast that it delivers."""
        return f"{self.forecast} (reconciled)" if self.reconcile else str(self.forecast)

    @property
    def steps(self) -> slice:
        """Which steps after an origin are scored and delivered, counted from 0."""
        return slice(self.backtest.gap, self.backtest.gap + self.horizon)

    @property
    def forecast_columns(self) -> list[str]:
        return ["mean", *(f"q{level}" for level in self.quantiles)]
