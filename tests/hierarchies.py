"""Generated hierarchies, and checks that their forecasts add up."""

import numpy as np
import pandas as pd

from support import direct, run

METHODS = ["auto", "bottom_up", "top_down", "ols", "wls_struct", "wls_var", "mint_shrink"]
KEYS = ["state", "shop", "item"]
NESTED = [[], ["state"], ["state", "shop"]]
CROSSED = [*NESTED, ["item"], ["state", "item"]]
LEAVES = [(state, shop, item) for state in "ab" for shop in "xy" for item in "12"][:-1]


def long_table(values, leaves=LEAVES, keys=KEYS, freq="MS", end="2024-12-01", tz=None):
    """`values` is (leaf, time). NaN before a leaf's first value and after its last has no row."""
    dates = pd.date_range(end=end, periods=values.shape[1], freq=freq, tz=tz)
    frames = []
    for leaf, y in zip(leaves, values, strict=False):
        seen = np.flatnonzero(~np.isnan(y))
        frame = pd.DataFrame(dict(zip(keys, leaf, strict=True)) | {"date": dates, "y": y})
        frames.append(frame[seen[0] : seen[-1] + 1])
    return pd.concat(frames, ignore_index=True)


def sales(length=48, seed=0, leaves=7):
    rng = np.random.default_rng(seed)
    common = rng.normal(0, 3, length)
    return rng.uniform(40, 120, (leaves, 1)) + common + rng.normal(0, 4, (leaves, length))


# Its forecast of a total is not the sum of its forecasts of the parts.
PEAK = direct(
    lambda history, future, task: (
        np.nanmax(history.last(3), axis=1, initial=0)[:, None] + np.arange(future.horizon)
    ),
    vectorised=True,
)


def reconciled(frame, model="custom", horizon=4, folds=2, data=None, spec=None, **reconcile):
    data = {"id": [key for key in KEYS if key in frame]} | (data or {})
    reconcile.setdefault("levels", NESTED)
    return run(
        frame, model, horizon, folds, data, plugins=[PEAK], reconcile=reconcile, **spec or {}
    )


def at(table, level, column="mean", **keys):
    rows = table[table["level"] == level]
    for key, value in keys.items():
        rows = rows[rows[key] == value]
    return rows[column].to_numpy()


def assert_coherent(table, columns=("mean",), leaves=None, also=()):
    """Every total in the table is the sum of its leaves, and no group of leaves lacks one."""
    parts = table[table["level"] == (leaves or table["level"].iloc[0])]
    assert np.isfinite(table[list(columns)].to_numpy()).all()
    assert table["level"].nunique() > 1
    for level, rows in table.groupby("level"):
        by = [*also, "date", *([] if level == "total" else level.split("/"))]
        expected = parts.groupby(by)[list(columns)].sum()
        found = rows.set_index(by)[list(columns)].sort_index()
        pd.testing.assert_frame_equal(found, expected, rtol=1e-13, atol=1e-9)
