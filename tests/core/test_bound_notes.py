"""A bound is noted only where it changed what is delivered, and for what it changed."""

import numpy as np
import pandas as pd
import pytest

from support import noted, run, seasonal, table

FALLING = np.arange(20.0)[::-1] + 0.5
NOISY = np.resize([1.0, 9, 2, 12], 20)


def openings(values, models, **keys):
    notes = run(table({"a": values}), models, **keys).notes
    return [note.partition(" at ")[0] for note in notes if " at zero" in note or " at a " in note]


def blend(first, second, *weights):
    return {
        "a": first,
        "b": second,
        "c": {"use": "ensemble", "members": ["a", "b"], "weights": weights},
    }


@pytest.mark.parametrize(
    ("values", "models", "expected"),
    [
        (seasonal(40), "naive", []),
        (np.zeros(20), "smoothing", []),
        (FALLING, "drift", ["Held"]),
        (FALLING, blend("drift", "drift", 1, 1), ["Held"]),
        (FALLING + 2, blend("drift", "mean", 1, 1), []),
        (NOISY, "naive", ["Low quantiles cut off"]),
        (np.append(NOISY, 0), "naive", ["Low quantiles cut off"]),
        (NOISY + 5, blend("naive", "mean", 1, 9), []),
    ],
)
def test_zero(values, models, expected):
    assert openings(values, models) == expected


@pytest.mark.parametrize(
    ("highest", "expected"), [(1000, []), (13, ["Quantiles cut off"]), (11, ["Held"])]
)
def test_a_stated_bound(highest, expected):
    assert openings(NOISY, "naive", data={"bounds": [None, highest]}) == expected


@pytest.mark.parametrize("whole", [100, 1])
def test_a_share_stays_under_its_whole_but_a_line_passes_through_it(whole):
    steps = np.arange(48)
    share, line = 0.99 / (1 + np.exp(2 - steps / 6)), 0.5 + steps / 100
    frame = pd.DataFrame({"id": ["share"] * 48 + ["line"] * 48, "date": np.tile(steps, 2)})
    result = run(frame.assign(y=whole * np.append(share, line)), "drift", horizon=12)
    highest = result.forecast.groupby("id")[["mean", "q0.9"]].max() / whole
    assert highest.loc["share"].tolist() == [1, 1]
    assert highest.loc["line", "mean"] == pytest.approx(1.09)
    assert noted(result, "Held", "a share has never passed", "1 series")


def test_seasonal_sales_that_near_100_are_no_share_and_nor_is_one_series_among_larger_ones():
    steps, months = np.arange(48), pd.date_range("2020", periods=48, freq="MS")
    sales = pd.DataFrame(
        {"id": "a", "date": months, "y": 65 + steps / 2 + 12 * np.sin(steps * np.pi / 6)}
    )
    assert sales["y"].max() < 100 < run(sales, "smoothing", horizon=12).forecast["mean"].max()
    slowing = sales.assign(y=99 / (1 + np.exp(2 - steps / 6)))
    both = pd.concat([slowing, sales.assign(id="b", y=500.0)])
    assert run(both, "drift", horizon=12).forecast["mean"][11] > 100
