"""A history of forecasts in a database's table."""

import numpy as np
import pytest

from manycast import InputError
from manycast_sql import output
from support import run, table


def night(db, day, mode="history", **last):
    frame = table({name: np.full(20, value) for name, value in last.items()}, "D", f"2024-03-{day}")
    result = run(frame, horizon=2)
    forecast = result.forecast.assign(id=result.forecast["id"].replace({"total": None}))
    (sql := db.output(mode=mode)).check(db.folder, None)
    sql.deliver(forecast, db.folder, result)


def rows(db):
    found = db.run('SELECT id, "origin", min("mean"), count(*) FROM ahead GROUP BY id, "origin"')
    assert {count for *_, count in found} == {2}
    return {(name, int(str(origin)[8:10])): mean for name, origin, mean, _ in found}


def test_a_repeat_replaces_only_its_own_origin_and_series(db):
    night(db, 10, a=1, A=2)
    night(db, 11, a=3, A=4, total=7)
    night(db, 10, a=5, A=6)
    night(db, 11, a=8, total=9)
    assert rows(db) == {("a", 10): 5, ("A", 10): 6, ("a", 11): 8, ("A", 11): 4, (None, 11): 9}


def test_a_failure_after_the_delete_leaves_the_history(db, monkeypatch):
    def deletes_and_fails(*arguments):
        delete(*arguments)
        raise ConnectionError("lost")

    night(db, 10, a=1)
    delete = output.delete_replaced
    monkeypatch.setattr(output, "delete_replaced", deletes_and_fails)
    with pytest.raises(InputError, match="the table is as it was"):
        night(db, 10, a=2)
    assert rows(db) == {("a", 10): 1}


def test_a_table_with_no_stamps_is_refused_before_any_fit(db):
    night(db, 10, "replace", a=1)
    with pytest.raises(InputError, match="is not a history of forecasts"):
        db.output(mode="history").check(db.folder, None)
