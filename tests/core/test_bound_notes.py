"""A bound is noted only where it changed what is delivered, and for what it changed."""

import numpy as np
import pytest

from support import run, seasonal, table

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
