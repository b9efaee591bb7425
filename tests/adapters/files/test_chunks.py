"""A table is read alike whether or not it is long enough to be read in chunks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import manycast
from manycast_files.parsing import columns


@pytest.mark.parametrize("ids", [int, str, "string", "category"])
@pytest.mark.parametrize("seed", range(4))
def test_small_chunks_give_the_same_panel(ids, seed, monkeypatch):
    rng, days = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=43)
    table = pd.MultiIndex.from_product([[30, 4, 12], days], names=["id", "date"]).to_frame(False)
    table = table.assign(y=rng.random(129), price=rng.random(129) + 5, size=table["id"] * 2)
    table = table.astype({"id": ids})
    table = table.sample(frac=1, random_state=seed) if seed % 2 else table
    is_ahead = table["date"] > days[39]
    history = table[~is_ahead].drop(index=[50, 51] if seed > 1 else [])
    data = {"id": "id", "known": "price", "static": "size", "target": "y", "gaps": "missing"}
    given = {"horizon": 3, "data": data}, history, table[is_ahead].drop(columns=["y", "size"])
    whole = manycast.read(*given)
    monkeypatch.setattr(columns, "_CHUNK_ROWS", 17)
    chunked = manycast.read(*given)
    pd.testing.assert_frame_equal(chunked.history.keys, whole.history.keys)
    assert chunked.history.calendar == whole.history.calendar
    assert_array_equal(chunked.history.values, whole.history.values)
    assert_array_equal(chunked.history.known["price"], whole.history.known["price"])
    assert_array_equal(chunked.future.known["price"], whole.future.known["price"])
    assert np.nansum(whole.history.values) == pytest.approx(history["y"].sum())
