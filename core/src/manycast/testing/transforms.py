"""What every transform must do. Each check puts it before one of core's models."""

import re
from collections.abc import Callable
from functools import wraps

from manycast.testing import common, models
from manycast.testing.common import LEVELS, SWING, Entry, Plugins, require, require_close, run_on


def _model(transform: Entry) -> Entry:
    return {"use": "seasonal_naive", "transforms": [transform]}


def _as_a_model(check: Callable[[Entry, Plugins], None]) -> Callable[..., None]:
    @wraps(check)
    def checked(transform: Entry, plugins: Plugins = ()) -> None:
        check(_model(transform), plugins)

    return checked


def check_undoing_restores_the_units(transform: Entry, plugins: Plugins = ()) -> None:
    """The mean and every quantile come back in the target's units."""
    plain, changed = (
        run_on(common.sample_table(), model, plugins).forecast.drop(columns=["id", "date"])
        for model in ("seasonal_naive", _model(transform))
    )
    require_close(changed, plain, 2 * SWING, "the forecast is not in the target's units")


def check_other_history_is_forecast(transform: Entry, plugins: Plugins = ()) -> None:
    """After the fit, the oldest rows go, newer ones come and a series is added."""
    table = common.sample_table().dropna()
    early = table[(table["date"] < "2023-03-01") & (table["id"] != "2")]
    later = table[table["date"] > "2013-05-01"]
    found = run_on(early, _model(transform), plugins).predict_in_full(later, progress=False)
    require(list(found.series["model"]) == ["subject"] * len(LEVELS), "a series fell back")
    expected = run_on(later, _model(transform), plugins).forecast["mean"]
    require_close(found.forecast["mean"], expected, SWING / 2, "it is tied to the fit's rows")


def check_a_misspelt_transform_option_is_refused(transform: Entry, plugins: Plugins = ()) -> None:
    """An unknown option must be an error that names it."""
    spec = common.spec_for(_model(common.with_misspelt_option(transform)))
    common.require_refusal(spec, common.sample_table(), plugins)


# A transform takes the model checks, except for those of a model's own claims and options.
_OWN = re.compile("claimed|seed|option")
_OF_MODELS = [one for one in models.MODEL_CHECKS if not _OWN.search(one.__name__)]
TRANSFORM_CHECKS = (
    check_undoing_restores_the_units,
    check_other_history_is_forecast,
    check_a_misspelt_transform_option_is_refused,
    *map(_as_a_model, _OF_MODELS),
)
