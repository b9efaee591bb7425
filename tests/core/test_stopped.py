"""`data.stopped_after`: how long a series may be silent and still be forecast."""

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from manycast.registry import plugins
from support import monthly, noted, of, run, spec, table

NEVER = {"stopped_after": "never"}


def shut(months, as_rows=False):
    """Three shops, of which s2 has no value in the last months."""
    frame = monthly(3)
    closed = frame.index >= len(frame) - months
    return frame.assign(y=frame["y"].mask(closed)) if as_rows else frame[~closed]


@pytest.mark.parametrize("as_rows", [False, True])
@pytest.mark.parametrize(
    ("months", "limit", "is_forecast"),
    [(20, None, False), (20, "never", True), (20, 20, True), (20, 19, False), (1, 0, False)],
)
def test_a_series_stops_after_more_steps_than_the_key_allows(months, limit, is_forecast, as_rows):
    result = run(shut(months, as_rows), data={"stopped_after": limit})
    assert ("s2" in set(result.forecast["id"])) == is_forecast
    assert noted(result, "Stopped", "`data.stopped_after`") != is_forecast


@pytest.mark.parametrize(("limit", "is_stopped"), [(None, True), (20, False), ("never", False)])
def test_cores_own_parser_follows_the_key(limit, is_stopped, monkeypatch):
    monkeypatch.setattr(plugins, "installed_plugins", list)
    bench = manycast.read(spec(data={"stopped_after": limit}), shut(20))
    assert bench.stopped.tolist() == [False, False, is_stopped]


def test_seasonal_naive_repeats_the_last_open_year():
    frame = shut(24)
    result = run(frame, "seasonal_naive", horizon=12, data=NEVER)
    np.testing.assert_allclose(of(result.forecast, "s2"), of(frame, "s2", "y")[-12:])


@pytest.mark.parametrize("value", [-1, 2.5, True, "nevr", "3 months"])
def test_another_value_is_refused_with_the_choices(value):
    with pytest.raises(InputError, match=r"data.stopped_after: give a whole number .* `never`"):
        run(monthly(), data={"stopped_after": value})


@pytest.mark.parametrize(("limit", "is_scored"), [(None, False), ("never", True)])
def test_a_fold_scores_a_series_that_reopened_after_its_origin(limit, is_scored):
    frame = monthly(3)
    frame.loc[(frame["id"] == "s2") & frame["date"].between("2023-01-01", "2024-06-01"), "y"] = None
    result = run(frame, folds=1, data={"stopped_after": limit, "gaps": "missing"})
    assert ("s2" in set(result.backtest["id"])) == is_scored


def test_a_series_that_has_not_yet_begun_joins_no_fold_of_a_hierarchy():
    frame = pd.concat([monthly(2), table({"young": [5.0, 6.0, 7.0]})])
    result = run(frame, folds=1, data=NEVER, reconcile={"levels": [[]]})
    assert "young" not in set(result.backtest["id"])


def test_a_series_with_no_value_at_all_stays_stopped():
    frame = pd.concat([monthly(2), table({"empty": np.full(30, np.nan)})])
    result = run(frame, data=NEVER)
    assert of(result.series, "empty", "status") == ["stopped"]
    assert not noted(result, "stopped_after")


def test_with_gaps_zero_only_empty_targets_mark_a_closure():
    absent, empty = (run(shut(20, rows), data=NEVER | {"gaps": "zero"}) for rows in (False, True))
    assert (of(absent.forecast, "s2") == 0).all()
    assert noted(absent, "sold nothing", "id='s2'", "empty target")
    assert (of(empty.forecast, "s2") == of(shut(20), "s2", "y")[-1]).all()
    assert not noted(empty, "sold nothing")


def test_a_series_that_is_kept_needs_its_plan():
    frame = shut(20).assign(price=1.0)
    plan = table(dict.fromkeys(["s0", "s1"], np.ones(6)), end="2025-06-01")
    with pytest.raises(InputError, match="no rows give 'price' for series id='s2'"):
        run(frame, data=NEVER | {"known": "price"}, future=plan.rename(columns={"y": "price"}))


def test_a_saved_run_keeps_the_key_and_predict_may_change_it(tmp_path):
    run(monthly(3), data=NEVER).save(tmp_path / "run")
    saved = manycast.load(tmp_path / "run")
    assert "s2" in set(saved.predict(shut(20))["id"])
    assert "s2" not in set(saved.predict(shut(20), stopped_after=6)["id"])
    assert "s2" in set(run(shut(20)).predict(shut(20), stopped_after="never")["id"])


def test_a_total_includes_a_leaf_that_is_kept():
    frame = shut(20)
    forecast = run(frame, data=NEVER, reconcile={"levels": [[]]}).forecast
    total = forecast.loc[forecast["level"] == "total", "mean"]
    np.testing.assert_allclose(total, frame.groupby("id")["y"].last().sum())


def test_never_still_asks_about_a_mistyped_last_date():
    frame = monthly(1)
    frame.loc[frame.index[-1], "date"] = pd.Timestamp("2042-12-01")
    with pytest.raises(InputError, match=r"data\.origin: the data stops at 2024-11-01"):
        manycast.check(spec(data=NEVER), frame)
