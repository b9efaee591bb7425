"""Wrong options are refused before any fit."""

import pytest

from manycast import InputError, Panel, Task
from manycast_statsforecast import manycast_models


def test_every_option_has_a_description_and_a_schema():
    for name, deferred in manycast_models().items():
        options = deferred.load().model_json_schema()["properties"]
        assert [key for key, value in options.items() if not value.get("description")] == [], name


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("AutoETS", {"dampd": True}, "dampd"),
        ("AutoETS", {"model": "AAQ"}, "three letters"),
        ("AutoETS", {"model": "AAM"}, "unstable"),
        ("AutoETS", {"model": "ANN", "damped": True}, "needs a trend"),
        ("AutoETS", {"phi": 0.5}, "0.8"),
        ("AutoETS", {"season_length": 0}, "greater than 0"),
        ("AutoETS", {"distribution": "skew-normal"}, "laplace"),
        ("AutoETS", {"prediction_intervals": {"h": 3}}, "calibrate"),
        ("AutoARIMA", {"blambda": 0}, "Box-Cox"),
        ("AutoARIMA", {"max_p": -1}, "max_p"),
        ("AutoARIMA", {"stepwise": False, "distribution": "t"}, "ignores"),
        ("ARIMA", {"method": "CSS"}, "CSS-ML"),
        ("ARIMA", {"order": [1, 1]}, "order"),
        ("ARIMA", {"order": [1, 0, 0], "fixed": {"ar2": 0}}, "ar1"),
        ("Theta", {"decomposition_type": "aditive"}, "additive"),
        ("TBATS", {"use_trend": False, "use_damped_trend": True}, "use_trend"),
        ("TSB", {"alpha_d": 2}, "alpha_d"),
        ("UCM", {"trend": True}, "level: true"),
        ("AutoMFLES", {"config": {"smother": [True]}}, "smoother"),
        ("ConstantModel", {}, "required"),
        ("MSTL", {"trend_forecaster": "AutoARMA"}, "Did you mean 'AutoARIMA'"),
        ("MSTL", {"trend_forecaster": {"order": [1, 0, 0]}}, "`use`"),
        ("MSTL", {"trend_forecaster": {"use": "ARIMA", "ordr": 1}}, "Did you mean 'order'"),
        ("MSTL", {"trend_forecaster": {"use": "AutoETS", "phi": 2}}, "AutoETS.phi"),
        ("MSTL", {"trend_forecaster": {"use": "Theta", "season_length": 4}}, "belong to MSTL"),
        ("MSTL", {"stl_kwargs": {"trend": 14}}, "odd"),
    ],
)
def test_a_wrong_option_is_refused(name, options, message, model):
    with pytest.raises(ValueError, match=message):
        model(name, **options)


@pytest.mark.parametrize(
    ("name", "options", "seasons", "message"),
    [
        ("AutoETS", {"history": 5}, (1,), "needs 7 points"),
        ("AutoETS", {"history": 20}, (12,), "Raise it to 24"),
        ("MSTL", {"history": 20}, (12,), "Raise it to 24"),
        ("HoltWinters", {}, (1,), "the season is 1"),
        ("MSTL", {"trend_forecaster": "HoltWinters"}, (12,), "the season is 1"),
        ("MSTL", {"stl_kwargs": {"trend": 11}}, (12,), "above 12"),
    ],
)
def test_options_that_do_not_suit_the_data_are_refused(
    name, options, seasons, message, model, monthly
):
    with pytest.raises(InputError, match=message):
        model(name, **options).check(Panel.of([monthly()]), Task(6, seasons=seasons))
