"""What core reads with no plugin, and a third party's parser beside the files adapter's."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manycast
from manycast import InputError, testing
from manycast.registry import plugins
from manycast_files.lookup import Clock

DAYS = pd.date_range("2024-01-01", periods=40)
UNITS = np.arange(40.0) + 10
INSTALL = r"pip install \./adapters/files"


@pytest.fixture
def core_alone(monkeypatch):
    monkeypatch.setattr(plugins, "installed_plugins", list)


def read(table, *more, **data):
    return manycast.read({"horizon": 2, "data": data}, pd.DataFrame(table), plugins=more)


@pytest.mark.parametrize(
    "times",
    [DAYS, DAYS.tz_localize("Asia/Tokyo"), DAYS.date, DAYS.to_period(), DAYS.astype(str), UNITS],
)
@pytest.mark.parametrize("units", [UNITS, UNITS.astype(int), list(map(Decimal, UNITS))])
def test_core_alone_reads_a_plain_table_as_the_files_adapter_does(times, units, request):
    table = pd.concat([pd.DataFrame({"shop": one, "t": times, "units": units}) for one in "ab"])
    expected = read(table, missing=[12])
    request.getfixturevalue("core_alone")
    found = read(table, missing=[12])
    assert list(found.registry.entries("parser")) == ["plain"]
    assert (found.spec.data.id, found.spec.data.target) == (("shop",), "units")
    assert (found.spec, found.notes[0]) == (expected.spec, expected.notes[0])
    pd.testing.assert_frame_equal(found.actuals(), expected.actuals())


@pytest.mark.parametrize(
    ("table", "data"),
    [
        ({"date": DAYS.strftime("%d/%m/%Y"), "y": UNITS}, {}),
        ({"date": DAYS.strftime("%Y%m%d").astype(int), "y": UNITS}, {}),
        ({"date": 45_000 + np.arange(40), "y": UNITS}, {}),
        ({"date": [*DAYS[:-1].astype(str), "Total"], "y": UNITS}, {}),
        ({"date": DAYS, "y": [f"1,{n:03}" for n in range(40)]}, {}),
        ({"date": DAYS, "y": UNITS, "price": "1,50 EUR"}, {"past": "price"}),
        ({"date": DAYS[:20].repeat(2), "at": ["00:00", "12:00"] * 20, "y": UNITS}, {}),
        ({"t": [*range(39), 10**9], "y": UNITS}, {}),
        ({"year": 2020, "month": range(1, 13), "y": 1.0}, {}),
        ({"date": DAYS, "a": UNITS, "b": UNITS}, {"shape": "series_columns"}),
        ({"item": ["a", "b"], **{str(day.date()): 1.0 for day in DAYS}}, {}),
        ({"date": DAYS, "y": UNITS}, {"frequency": "weekly", "duplicates": "sum"}),
    ],
)
def test_core_alone_names_the_plugin_for_an_untidy_table(table, data, core_alone):
    with pytest.raises(InputError, match=INSTALL):
        read(table, **data)


def test_core_alone_reads_large_steps_when_told_and_adds_up_repeats(core_alone):
    assert read({"t": 45_000 + np.arange(40), "y": UNITS}, frequency=1).history.origins[0] == 45_039
    twice = {"date": DAYS.repeat(2), "y": UNITS.repeat(2)}
    summed = read(twice, frequency="daily", duplicates="sum")
    assert summed.history.values.tolist() == (2 * UNITS).tolist()
    assert (
        Clock.of(summed).last_tick("2024-01-05", "to")
        - Clock.of(summed).first_tick("2024-01-02", "from")
        == 3
    )


@pytest.mark.parametrize(
    ("table", "data", "question"),
    [
        (pd.DataFrame({"date": DAYS, "y": UNITS})[UNITS % 5 > 0], {}, "data.gaps"),
        ({"id": ["tea"] * 20 + ["Tea"] * 20, "date": DAYS, "y": UNITS}, {}, "data.id_match"),
        ({"date": DAYS, "y": [*UNITS[:-2], None, None], "x": UNITS**2 % 11}, {}, "data.known"),
        (
            {"date": DAYS, "y": UNITS, "x": np.where(UNITS % 4, np.nan, UNITS)},
            {"known": "x"},
            "data.fill",
        ),
        (
            {"date": DAYS, "y": [*UNITS[:-2], None, None], "price": [2.0] * 38 + [200.0] * 2},
            {"known": "price"},
            "is planned at 200",
        ),
    ],
)
def test_core_alone_asks_what_keeps_a_forecast_right(table, data, question, core_alone):
    with pytest.raises(InputError, match=question):
        manycast.check({"horizon": 2, "data": data, "models": {"a": "naive"}}, pd.DataFrame(table))


CALENDARS = ["D", "B", "W-SAT", "MS", "ME", "QS", "YE", "h", "15min", None]


def generated(seed):
    """A table, its future table and a spec's `data`. Some are tidy, and some are not."""
    rng = np.random.default_rng(seed)
    frequency, zone = CALENDARS[seed % len(CALENDARS)], rng.choice([None, "Europe/Berlin"])
    times = np.arange(45) * 2
    if frequency:
        times = pd.date_range("2024-03-01", periods=45, freq=frequency, tz=zone)
    parts = []
    for index in rng.permutation(4):
        part = pd.DataFrame({"shop": "ab"[index % 2], "item": index // 2, "t": times})
        part = part.assign(y=rng.poisson(9, 45) * 1.0, price=rng.uniform(2, 3, 45), size=index)
        part["deal"], part["visits"] = rng.choice(["no", "half", "free"], 45), rng.normal(size=45)
        part.loc[42 - 20 * (rng.random() < 0.1) :, "y"] = np.nan
        parts.append(part[rng.integers(8) :])
    table = pd.concat(parts, ignore_index=True)
    data = {"id": ["shop", "item"], "target": "y", "known": [], "past": "visits", "static": "size"}
    if rng.random() < 0.5:
        data["known"] = ["price", "deal"]
    if rng.random() < 0.4:
        table = table.drop(index=rng.choice(table.dropna().index, 4))
        data["gaps"] = rng.choice(["zero", "missing", None])
    if rng.random() < 0.3:
        table = pd.concat([table, table.dropna().sample(3, random_state=seed).assign(y=5.0)])
        data["duplicates"] = rng.choice(["sum", "mean", "refuse"])
    data["origin"] = rng.choice([None, "shared", "own"])
    if rng.random() < 0.5:
        return table.sample(frac=1, random_state=seed), None, data
    return (
        table.dropna(),
        table[["shop", "item", "t", "price", "deal"]].groupby("shop").tail(50),
        data,
    )


def test_core_alone_reads_what_the_files_adapter_does_or_else_names_it(monkeypatch):
    def both_ways(seed):
        table, future, data = generated(seed)
        with monkeypatch.context() as patch:
            patch.setattr(plugins, "installed_plugins", list)
            alone = manycast.read({"horizon": 3, "data": data}, table, future)
        return alone, manycast.read({"horizon": 3, "data": data}, table, future)

    refusals = []
    for seed in range(60):
        try:
            found, expected = both_ways(seed)
        except InputError as error:
            refusals.append(str(error))
            continue
        assert found.spec == expected.spec
        assert found.history.calendar == expected.history.calendar
        pd.testing.assert_frame_equal(found.actuals(), expected.actuals())
        for name in ("known", "past", "static", "categories"):
            np.testing.assert_equal(getattr(found.history, name), getattr(expected.history, name))
        np.testing.assert_equal(found.future.known, expected.future.known)
        np.testing.assert_equal(found.stopped, expected.stopped)
    assert len(refusals) < 25
    assert all(re.search(INSTALL, refusal) for refusal in refusals)


@pytest.mark.parametrize("checks", [testing.MODEL_CHECKS, testing.EXECUTOR_CHECKS])
def test_the_conformance_suites_need_no_plugin(checks, core_alone):
    for check in checks:
        check("seasonal_naive" if checks is testing.MODEL_CHECKS else "local")


def test_core_alone_forecasts_from_iso_text(core_alone):
    models = {"a": "naive", "b": {"use": "ensemble", "members": ["a", "seasonal_naive"]}}
    table = pd.DataFrame({"day": DAYS.astype(str), "units": UNITS})
    run = manycast.run({"horizon": 2, "models": models}, table[:-5])
    assert run.predict(table)["day"].astype(str).tolist() == ["2024-02-10", "2024-02-11"]


def test_init_names_its_plugin(core_alone, cli):
    done = cli("init", "sales.csv")
    assert done.status == 2
    assert re.search(INSTALL, done.err)


@pytest.fixture(scope="module")
def recipe():
    page = (Path(__file__).parents[2] / "docs/how-to/parsers.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names := {"__name__": "recipe"})
    return names


def test_the_manuals_parser_reads_fiscal_dates_while_the_files_adapter_reads_money(recipe):
    run = recipe["run"]
    assert run.forecast["booked"].astype(str).tolist() == ["2024-07-01", "2024-08-01"]
    assert run.forecast["mean"].tolist() == [1023.5, 1023.5]
    assert "Fiscal years are taken to start in July." in run.notes
    bench = run.on(recipe["sales"])
    assert Clock.of(bench).last_tick("FY24-P12", "to") == Clock.of(bench).tick_at("June 2024", "at")
    with pytest.raises(InputError, match="cannot tell which column is the time"):
        read(recipe["sales"])


def test_a_parser_leaves_other_dates_alone_and_its_bad_cells_are_named(recipe):
    plugin, sales = recipe["Plugin"](), recipe["sales"]
    other = read({"date": DAYS.strftime("%d/%m/%Y"), "y": UNITS}, plugin)
    assert other.actuals()["date"].tolist() == list(DAYS)
    with pytest.raises(InputError, match="data row 3: 'FY23-P33' is not a time"):
        read(sales.replace("FY23-P03", "FY23-P33"), plugin)


def test_the_manuals_parser_passes_its_suite_and_one_that_claims_every_number_fails(recipe):
    class Rounding(manycast.Parser):
        def numbers(self, columns, data, reader):
            return [one.round().to_numpy(float) for one in columns]

    class Plugin:
        @manycast.hookimpl
        def manycast_parsers(self):
            return {"rounding": Rounding}

    [check] = testing.PARSER_CHECKS
    check(recipe["Plugin"]())
    with pytest.raises(AssertionError, match="it changed"):
        check(Plugin())


def test_a_parser_adds_a_check_of_its_own_and_leaves_the_rest_to_the_others(recipe):
    plugin = recipe["CheckPlugin"]()
    assert read({"date": DAYS, "y": UNITS}, plugin).history.values.tolist() == UNITS.tolist()
    with pytest.raises(InputError, match="'y' is below zero"):
        read({"date": DAYS, "y": -UNITS}, plugin)


def test_two_parsers_share_the_columns_of_numbers():
    class Thousands(manycast.Parser):
        def numbers(self, columns, data, reader):
            return [
                1000 * one.str[:-1].astype(float).to_numpy() if one.name == "y" else None
                for one in columns
            ]

    class Plugin:
        @manycast.hookimpl
        def manycast_parsers(self):
            return {"thousands": Thousands}

    table = {"date": DAYS, "y": [f"{one}k" for one in UNITS], "price": "1,50 EUR"}
    history = read(table, Plugin(), past="price").history
    assert history.values.tolist() == (1000 * UNITS).tolist()
    assert set(history.past["price"]) == {1.5}
