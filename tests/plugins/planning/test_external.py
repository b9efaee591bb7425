"""Another system's forecasts as a model."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError
from support import QUANTILES, monthly, of, run, spec, table


def issued(frame, horizon=3, error=0.0, count=12):
    """From each of the last origins: the true values, plus noise; and 0 beyond the table."""
    dates, rng = frame["date"].drop_duplicates(), np.random.default_rng(1)
    step, parts = pd.infer_freq(dates), []
    for origin in dates[-count:]:
        ahead = pd.date_range(origin, periods=horizon + 1, freq=step)[1:]
        index = pd.MultiIndex.from_product([frame["id"].unique(), ahead], names=["id", "date"])
        truth = frame.set_index(["id", "date"])["y"].reindex(index, fill_value=0)
        parts.append(
            (truth + rng.normal(0, error, len(index)))
            .reset_index(name="mean")
            .assign(origin=origin)
        )
    return pd.concat(parts, ignore_index=True)


def stamped(frame):
    """Each forecast is the month of its origin."""
    forecasts = issued(frame, 6)
    return forecasts.assign(mean=forecasts["origin"].dt.month)


def saved(forecasts, folder, name="erp.csv", **options):
    forecasts.to_csv(folder / name, index=False, **options)
    return {"use": "external", "path": str(folder / name)}


@pytest.mark.parametrize("mode", ["expanding", "no-refit"])
def test_a_fold_sees_the_latest_forecast_issued_by_its_origin(mode, tmp_path):
    frame = monthly()
    forecasts = stamped(frame).query("origin.dt.month != 9").sample(frac=1, random_state=0)
    result = run(frame, saved(forecasts, tmp_path), 3, 3, backtest={"mode": mode})
    rows = result.backtest.query("model == 'm'")
    assert rows.groupby("origin")["mean"].unique().map(list).tolist() == [[3], [6], [8]]
    assert set(result.forecast["mean"]) == {12}


def test_a_forecast_issued_during_a_later_week_is_not_seen(tmp_path):
    frame = table({"a": np.arange(30.0)}, "W-SUN")
    forecasts = issued(frame).assign(mean=lambda one: one["origin"].dt.day)
    forecasts["origin"] += pd.Timedelta(days=2)
    assert run(frame, saved(forecasts, tmp_path), 2).forecast["mean"].tolist() == [24, 24]


def test_its_score_is_that_of_the_files_own_numbers(tmp_path):
    frame = monthly()
    forecasts = issued(frame, error=3)
    forecasts = forecasts.assign(
        **{
            "q0.1": forecasts["mean"] - 2,
            "q0.5": forecasts["mean"] + 1,
            "q0.9": forecasts["mean"] + 5,
        }
    )
    result = run(frame, saved(forecasts, tmp_path), 3, 3, data={"bounds": [None, None]})
    rows = result.backtest.query("model == 'm'")[["id", "date", "origin", "actual"]].merge(
        forecasts
    )
    board = result.leaderboard.set_index("model").loc["m"]
    assert board["mae"] == pytest.approx((rows["actual"] - rows["q0.5"]).abs().mean())
    assert board["coverage"] == pytest.approx(
        rows["actual"].between(rows["q0.1"], rows["q0.9"]).mean()
    )
    last = forecasts.query("origin.dt.month == 12")[["mean", *QUANTILES]]
    np.testing.assert_allclose(result.forecast[["mean", *QUANTILES]], last)


def test_a_blend_gets_most_of_the_gain_of_a_well_informed_forecast(tmp_path):
    values = np.random.default_rng(0).normal(100, 20, (50, 63))
    frame = table(dict(enumerate(values)))
    erp = saved(issued(frame, error=4, count=20), tmp_path)
    models = {"erp": erp, "ours": "mean", "both": {"use": "ensemble", "members": ["ours", "erp"]}}
    result = run(frame, models, 3, 3, data={"as_of": "2024-09-01"})
    errors = {
        "ours": values[:, :60].mean(axis=1, keepdims=True),
        "both": result.forecast["mean"].to_numpy().reshape(50, 3),
    }
    ours, both = (np.abs(errors[name] - values[:, 60:]).mean() for name in errors)
    assert (ours - both) / (ours - 4 * np.sqrt(2 / np.pi)) > 0.8


def test_it_stands_beside_a_preset_which_is_still_delivered(tmp_path):
    frame = monthly()
    asked = spec({"erp": saved(issued(frame), tmp_path)}, 3, 2, preset="fast")
    result = manycast.run(asked, frame)
    assert (result.spec.forecast, result.leaderboard["model"][0]) == ("blend", "erp")
    alone = manycast.run(asked | {"models": None}, frame)
    pd.testing.assert_frame_equal(result.forecast, alone.forecast)


def test_covariates_change_nothing_and_a_series_it_lacks_falls_back(tmp_path):
    frame = monthly().assign(promo=lambda one: one.index % 5 == 0)
    erp = saved(stamped(frame).query("id != 's0'"), tmp_path)
    result = run(frame, erp, 3, data={"known": "promo", "as_of": "2024-06-01"})
    assert of(result.forecast, "s1").tolist() == [6, 6, 6]
    assert result.series["status"].tolist() == ["fallback", "ok", "ok", "ok"]
    assert "had been issued" in result.series["note"][0]


def test_totals_take_their_own_rows_or_the_sum_of_their_parts(tmp_path):
    frame = monthly().assign(region=lambda one: np.where(one["id"] < "s2", "s", "n"))
    forecasts = stamped(frame).assign(region=lambda one: np.where(one["id"] < "s2", "s", "n"))
    own = forecasts.query("id == 's0'").assign(id=None, mean=500)
    erp = saved(pd.concat([forecasts, own]), tmp_path)
    reconcile = {"levels": [[], ["region"]], "temporal": "quarter"}
    result = run(frame, erp, 3, 1, data={"static": "region"}, reconcile=reconcile)
    totals = result.backtest.query("model == 'm' and level != 'id' and step == 1")
    assert totals["mean"].tolist() == [4 * 9, 2 * 9, 500]


def test_predict_reads_the_file_again_or_does_without_it(tmp_path):
    frame = monthly()
    forecasts, before = stamped(frame), frame[frame["date"] < "2024-11"]
    erp = saved(forecasts.query("origin < '2024-11'"), tmp_path)
    run(before, erp, 3).save(tmp_path / "run")
    result = manycast.load(tmp_path / "run")
    saved(forecasts, tmp_path)
    assert set(result.predict(frame)["mean"]) == {12}
    (tmp_path / "erp.csv").rename(tmp_path / "newer.csv")
    assert set(result.predict(frame)["mean"]) == {10}
    frame.to_csv(tmp_path / "sales.csv", index=False)
    (tmp_path / "spec.yaml").write_text(
        "data: {path: sales.csv}\nhorizon: 3\nmodels: {m: {use: external, path: newer.csv}}\n"
    )
    assert set(result.predict(tmp_path / "spec.yaml")["mean"]) == {12}


def test_a_database_is_read_afresh_by_a_run_but_never_for_a_saved_run_alone(tmp_path, monkeypatch):
    monkeypatch.delenv("MANYCAST_CACHE")
    frame, erp = monthly(), {"use": "external", "source": "sql", "table": "erp"}
    erp["url"] = f"sqlite:///{tmp_path / 'erp.db'}"

    def fill(value):
        with sqlite3.connect(tmp_path / "erp.db") as database:
            stamped(frame).assign(mean=value).to_sql(
                "erp", database, if_exists="replace", index=False
            )

    for value in (1, 2):
        fill(value)
        result = run(frame, erp, 3, cache={"path": str(tmp_path / "cache")})
        assert set(result.forecast["mean"]) == {value}
    result.save(tmp_path / "run")
    fill(3)
    assert set(manycast.load(tmp_path / "run").predict(frame)["mean"]) == {2}


def test_a_european_file_with_further_columns(tmp_path):
    frame = table({"a": np.arange(60.0), "b": np.arange(60.0)}, "D")
    forecasts = issued(frame).assign(mean=1.5, author="x").rename(columns={"mean": "Mean"})
    erp = saved(forecasts, tmp_path, sep=";", decimal=",", date_format="%d/%m/%Y")
    assert run(frame, erp, 3).forecast["mean"].tolist() == [1.5] * 6


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda one: one.assign(id=one["id"].mask(one.index == 5, "s9")),
            "row 7: the data has no series id='s9'",
        ),
        (lambda one: one.drop(columns="origin"), "no column 'origin'"),
        (
            lambda one: pd.concat([one, one[:1]]),
            "two forecasts for one step from one origin, in rows 2, 146",
        ),
        (
            lambda one: one.assign(origin=one["origin"].mask(one.index == 1)),
            "row 3: 'origin' is empty",
        ),
        (
            lambda one: one.assign(mean=one["mean"].astype(object).mask(one.index == 2, "many")),
            "row 4: 'many'",
        ),
        (
            lambda one: one.assign(origin=one["origin"] + pd.DateOffset(years=9)),
            "after the data's end",
        ),
        (lambda one: one.assign(due=one["date"]), "column of times with `time`"),
    ],
)
def test_a_bad_file_is_refused_by_its_row(spoil, words, tmp_path):
    with pytest.raises(InputError, match=f"(?s)models.m: .*{words}"):
        manycast.check(spec(saved(spoil(issued(monthly())), tmp_path), 3), monthly())


def test_unknown_ids_can_be_ignored_and_other_weekdays_cannot(tmp_path):
    frame = table({"a": np.arange(30.0), "b": np.arange(30.0)}, "W-MON")
    erp = saved(issued(frame), tmp_path) | {"unknown_ids": "ignore"}
    assert len(run(frame.query("id == 'a'"), erp, 3).forecast) == 3
    with pytest.raises(InputError, match="row 2: its time is not one of the data's"):
        run(frame.assign(date=frame["date"] + pd.Timedelta(days=1)), erp, 3)


@pytest.mark.parametrize("keys", [{"transforms": ["log"]}, {"robust": True}])
def test_nothing_may_change_its_figures(keys, tmp_path):
    with pytest.raises(InputError, match="it reads its forecasts"):
        run(monthly(), saved(issued(monthly()), tmp_path) | keys, 3)


@pytest.mark.parametrize(
    ("keys", "level", "words"),
    [({"unknown_ids": "ignore"}, [], "would count series"), ({}, ["kind"], "no column 'kind'")],
)
def test_totals_that_it_cannot_give_are_refused(keys, level, words, tmp_path):
    frame = table({name: np.arange(30.0) for name in "abc"})
    model, kinds = saved(issued(frame), tmp_path) | keys, frame["id"].replace("b", "a")
    with pytest.raises(InputError, match=words):
        run(
            frame.assign(kind=kinds),
            model,
            3,
            data={"static": "kind"},
            reconcile={"levels": [level]},
        )
