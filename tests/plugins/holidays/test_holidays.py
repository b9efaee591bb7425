"""`data.holidays`, against dates that are written out here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manycast
from manycast import InputError
from support import direct, of, plugin, run, table


def columns(frame, places, horizon=3, **data):
    """What a model is handed, over history and horizon, as a table per series."""
    seen = {}

    def spy(history, future, task):
        for row, name in enumerate(history.keys["id"]):
            ticks = np.append(
                history.ticks()[history.span(row)], history.future_ticks(horizon)[row]
            )
            known = {
                key: np.append(column[history.span(row)], future.known[key][row])
                for key, column in history.known.items()
            }
            for key, labels in history.categories.items():
                known[key] = np.array([*labels, "new"])[
                    np.nan_to_num(known[key], nan=-1).astype(int)
                ]
            seen[name] = pd.DataFrame(known, history.calendar.local_times(ticks))
        return np.zeros((len(history), horizon))

    plugins = [direct(spy, known=True, categories=True, vectorised=True)]
    run(frame, "custom", horizon, data={"holidays": places} | data, plugins=plugins)
    return seen


def days(column):
    return sorted(set(column.index[column == 1].strftime("%m-%d")))


def test_days_have_names_in_english_and_neighbours(monkeypatch):
    monkeypatch.setenv("LANGUAGE", "de")
    found = columns(table({"a": np.ones(400)}, "D", "2024-12-24"), "DE")["a"].loc["2024-10-01":]
    assert days(found["holiday_today"]) == ["10-03", "12-25", "12-26"]
    assert days(found["holiday_next"]) == ["10-02", "12-24"]
    assert days(found["holiday_previous"]) == ["10-04", "12-27"]
    assert list(found["holiday_name"]["2024-12-24":"2024-12-25"]) == ["none", "Christmas Day"]


def test_each_series_keeps_its_own_place_and_a_list_joins_them():
    frame = table({"a": np.ones(40), "b": np.ones(35), "c": np.ones(38)}, "D", "2024-11-05")
    frame["place"] = frame["id"].map({"a": "DE-BY", "b": "de-be", "c": "US"})
    found = columns(frame, "place", static="place")
    assert [days(found[name]["holiday_today"]) for name in "ab"] == [["10-03", "11-01"], ["10-03"]]
    assert days(found["c"]["holiday_today"]) == ["10-14"]
    joined = columns(frame, ["FR", "DE"])["c"]
    assert days(joined["holiday_today"]) == ["10-03", "11-01"]


def test_hours_follow_the_local_date_and_weekdays_skip_the_weekend():
    times = pd.date_range("2024-07-02", "2024-07-05 20:00", freq="h", tz="America/Los_Angeles")
    hours = columns(pd.DataFrame({"id": "a", "date": times, "y": 1.0}), "US")["a"]
    assert (hours["holiday_today"] == (hours.index.day == 4)).all()
    weekdays = columns(table({"a": np.ones(30)}, "B", "2024-09-06"), "US")["a"]
    assert days(weekdays["holiday_next"]) == ["08-30"]


@pytest.mark.parametrize(
    ("freq", "end", "expected"),
    [
        ("MS", "2024-09-01", [0, 1, 0, 2]),
        ("QS", "2024-01-01", [2, 4, 0, 3]),
        ("QE", "2024-03-31", [2, 4, 0, 3]),
        ("W-MON", "2024-12-09", [0, 0, 2, 1]),
    ],
)
def test_coarser_periods_count_them(freq, end, expected):
    found = columns(table({"a": np.ones(12)}, freq, end), "DE")["a"]
    assert list(found["holidays_in_period"][-4:]) == expected
    if freq == "W-MON":
        assert list(found["holidays_up_to_date"][-4:]) == [0, 0, 0, 2]


def test_any_model_learns_them_in_folds_and_after_saving(tmp_path):
    frame = table({"a": 100 + np.random.default_rng(0).normal(size=1100)}, "D", "2024-12-31")
    frame.loc[frame["date"].dt.strftime("%m-%d").isin(["07-04", "12-25"]), "y"] -= 60
    result = run(frame[frame["date"] <= "2024-07-07"], "mean", 5, 1, {"holidays": "US"})
    assert_allclose(result.backtest.query("model == 'm'")["mean"], [100, 40, 100, 100, 100], atol=3)
    result.save(tmp_path / "run")
    later = manycast.load(tmp_path / "run").predict(frame[frame["date"] <= "2024-12-22"])
    assert_allclose(of(later, "a"), [100, 100, 40, 100, 100], atol=3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"holidays": "Narnia"}, "'Narnia' is not a country.*id or static"),
        ({"holidays": "DE-XX"}, "DE has no region 'XX'"),
        ({"holidays": "id"}, "column 'id', series id='a': 'a' is not a country"),
        ({"holidays": "US", "origin": "own"}, "`origin: own`"),
        ({"holidays": "US", "time": "step"}, "whole numbers"),
        ({"holidays": "US", "past": "holiday_today"}, "Rename yours"),
    ],
)
def test_mistakes_are_named(data, message):
    frame = table({"a": np.ones(20)}, "D").assign(step=range(20), holiday_today=1)
    with pytest.raises(InputError, match=f"data.holidays: .*{message}"):
        run(frame, data=data)


def test_another_plugin_can_own_a_key_of_its_own():
    def payday(day, history, future):
        def flag(ticks):
            dates = history.calendar.local_times(ticks)
            return ((dates - dates.astype("M8[M]")) == np.timedelta64(day - 1, "D")) * 1.0

        ahead = flag(history.future_ticks(future.horizon))
        return (
            replace(history, known={"payday": flag(history.ticks())}),
            replace(future, known={"payday": ahead}),
        )

    frame = table({"a": np.ones(200)}, "D")
    frame["y"] += frame["date"].dt.day == 3
    result = run(
        frame, "mean", 3, data={"payday": 3}, plugins=[plugin(covariates={"payday": payday})]
    )
    assert_allclose(result.forecast["mean"], [1, 2, 1], atol=1e-3)
