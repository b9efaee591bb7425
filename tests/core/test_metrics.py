"""The leaderboard against scikit-learn and utilsforecast, from the backtest table alone."""

import numpy as np
import pytest
from sklearn import metrics as sklearn
from utilsforecast import losses

from support import run, seasonal, table

LEVELS = [0.05, 0.5, 0.8]


@pytest.fixture(scope="module")
def scored():
    rng = np.random.default_rng(3)
    # Sparse counts make the mean and the median differ, and shifting them avoids zero actuals.
    frame = table(
        {"a": seasonal(50, noise=4), "b": -seasonal(41, 1, level=30), "c": rng.poisson(0.8, 50)}
    )
    frame.loc[(frame["id"] == "c") & (frame["date"] > "2023-12-01"), "y"] += 1
    result = run(frame, "mean", folds=2, quantiles=LEVELS)
    rows = result.backtest.query("model == 'm'").rename(columns={"actual": "y", "date": "ds"})
    assert not np.allclose(rows["mean"], rows["q0.5"])
    history = frame.rename(columns={"date": "ds"})
    return result.leaderboard.set_index("model").loc["m"], rows, history


def per_fold(loss, rows, history, **options):
    scores = [
        loss(
            fold, train_df=history[history["ds"] <= origin], seasonality=12, id_col="id", **options
        )
        for origin, fold in rows.groupby("origin")
    ]
    return np.mean([score.iloc[:, -1] for score in scores])


def test_point_errors(scored):
    row, rows, _ = scored
    y, median, mean = rows["y"], rows["q0.5"], rows["mean"]
    assert row["mae"] == pytest.approx(sklearn.mean_absolute_error(y, median))
    assert row["rmse"] == pytest.approx(sklearn.root_mean_squared_error(y, mean))
    assert row["mape"] == pytest.approx(sklearn.mean_absolute_percentage_error(y, median))
    assert row["smape"] == pytest.approx(
        2 * losses.smape(rows, ["q0.5"], id_col="id")["q0.5"].mean()
    )
    assert row["wape"] == pytest.approx(
        losses.nd(rows.assign(id=0), ["q0.5"], id_col="id")["q0.5"][0]
    )
    assert row["bias"] == pytest.approx((mean.sum() - y.sum()) / y.abs().sum())


def test_scaled_errors_use_each_folds_own_history(scored):
    row, rows, history = scored
    assert row["mase"] == pytest.approx(per_fold(losses.mase, rows, history, models=["q0.5"]))
    assert row["rmsse"] == pytest.approx(per_fold(losses.rmsse, rows, history, models=["mean"]))


def test_quantile_losses_and_coverage(scored):
    row, rows, history = scored
    pinball = [sklearn.mean_pinball_loss(rows["y"], rows[f"q{q}"], alpha=q) for q in LEVELS]
    assert row["wql"] == pytest.approx(2 * np.mean(pinball) / rows["y"].abs().mean())
    scaled = [
        per_fold(losses.scaled_quantile_loss, rows, history, models={"m": f"q{q}"}, q=q)
        for q in LEVELS
    ]
    assert row["sql"] == pytest.approx(2 * np.mean(scaled))
    assert row["coverage"] == pytest.approx(rows["y"].between(rows["q0.05"], rows["q0.8"]).mean())


def test_unknown_actuals_are_skipped_and_short_histories_scale_by_one_step():
    frame = table({"a": [1, 3, 2, 6, 4, np.nan, 10.0]})
    row = run(frame, "naive", 2, folds=1).leaderboard.set_index("model").loc["m"]
    assert row["mae"] == 6
    assert row["mase"] == pytest.approx(6 / np.mean([2, 1, 4, 2]))
