"""Generated files, in the forms that statistics offices, utilities and shops publish."""

import calendar
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import yaml

import manycast
from manycast import InputError
from manycast.cli import main
from reading import noted, points, read

DAYS = pd.date_range("2024-01-01", periods=20)
MONTHS = pd.date_range("2020-01-01", periods=48, freq="MS")
YEARS, NAMES = range(2020, 2024), calendar.month_name[1:]
MONTHLY = {(month,): 100.0 + n for n, month in enumerate(MONTHS)}


@pytest.fixture(params=["csv", "xlsx"])
def save(request, tmp_path):
    """Saves rows of any lengths, as text and then as a workbook."""

    def saved(rows):
        path = tmp_path / f"table.{request.param}"
        if request.param == "csv":
            path.write_text("\n".join(",".join(map(str, row)) for row in rows))
        else:
            pd.DataFrame(rows).replace("", None).to_excel(path, header=False, index=False)
        return path

    return saved


def values(data):
    return {key[-1]: value for key, value in points(data).items()}


def month(year, number):
    return 100 + 12 * (year - 2020) + number - 1


@pytest.mark.parametrize(
    "form",
    [
        "{a:%Y-%m-%d %H:%M}-{b:%H:%M}",
        "{a:%d/%m/%Y %H:%M} - {b:%H:%M}",
        "{a:%d.%m.%Y %H:%M} - {b:%d.%m.%Y %H:%M} (CET)",
        "{a:%Y-%m-%d %I:%M %p} to {b:%I:%M %p}",
        "{a:%Y-%m-%d},{a:%H:%M}\u2013{b:%H:%M}",
        "{a:%Y-%m-%d},{a:%H} - {b:%H}",
    ],
)
@pytest.mark.parametrize("hours", [range(24), range(6, 11)])
def test_a_slot_is_dated_by_its_start(form, hours, save):
    times = [day + pd.Timedelta(hours=hour) for day in DAYS for hour in hours]
    rows = [
        [*form.format(a=one, b=one + pd.Timedelta("1h")).split(","), n]
        for n, one in enumerate(times)
    ]
    head = ["Date", "Slot", "calls"][-len(rows[0]) :]
    assert values(read(save([head, *rows]))) == {one: n for n, one in enumerate(times)}


@pytest.mark.parametrize("zone", ["America/Denver", "America/New_York"])
@pytest.mark.parametrize("step", ["h", "12h"])
def test_an_offset_west_of_greenwich_is_no_slot(zone, step):
    times = pd.date_range("2024-03-01", "2024-03-20", freq=step, tz=zone)
    texts = [one.isoformat(" ", "minutes") for one in times]
    assert list(values(read(pd.DataFrame({"at": texts, "y": 1.0})))) == list(times)


def test_weeks_that_are_written_as_ranges():
    weeks = pd.period_range("2024-01-01", periods=30, freq="W")
    assert list(values(read(pd.DataFrame({"week": weeks.astype(str), "y": 1.0})))) == list(
        weeks.start_time
    )


HALVES = pd.date_range("2024-01-01", periods=61, freq="30min")
CLOCKS = list(HALVES.strftime("%H:%M"))


@pytest.mark.parametrize(
    ("heads", "first", "keys"),
    [
        ([f"{a} - {b}" for a, b in pairwise(CLOCKS[:49])], 0, {}),
        (CLOCKS[1:49], 1, {}),
        (CLOCKS[12:60], 12, {}),
        ([one.replace(":", "") for one in CLOCKS[:48]], 0, {}),
        ([f"kWh {one}" for one in CLOCKS[:48]], 0, {}),
        ([f"HH{n:02}" for n in range(1, 49)], 0, {}),
        (range(1, 49), 0, {"shape": "date_columns", "time": "Date"}),
    ],
)
def test_times_of_day_as_headers_and_down_the_side(heads, first, keys, save):
    cells = np.arange(48.0 * len(DAYS)).reshape(-1, 48)
    expected = dict(
        zip(
            pd.date_range(HALVES[first], periods=cells.size, freq="30min"),
            cells.ravel(),
            strict=True,
        )
    )
    days = list(DAYS.strftime("%d/%m/%Y"))
    across = [
        ["Meter", "Date", *heads],
        *(["A", day, *row] for day, row in zip(days, cells, strict=True)),
    ]
    assert values(read(save(across), **keys)) == expected
    down = [["Period", *days], *([head, *row] for head, row in zip(heads, cells.T, strict=True))]
    assert values(read(save(down))) == expected


def test_columns_that_may_be_hours_or_stores_are_asked_about(save):
    path = save([["Date", *range(1, 25)], *([day.date(), *range(101, 125)] for day in DAYS)])
    with pytest.raises(InputError, match=r"`shape: date_columns`.*`shape: series_columns`"):
        read(path)
    assert len(read(path, shape="series_columns").history) == 24


def test_days_of_the_month_across(save):
    days = pd.date_range("2024-01-01", "2024-06-30")
    rows = [[2024, number, *days.dayofyear[days.month == number]] for number in range(1, 7)]
    head = ["Year", "Month", *(f"D{day}" for day in range(1, 32))]
    path = save([head, *([*row, *[""] * (33 - len(row))] for row in rows)])
    assert values(read(path)) == dict(zip(days, days.dayofyear, strict=True))


@pytest.mark.parametrize(
    ("head", "labels", "keys"),
    [
        ("Month of birth", NAMES, {}),
        ("", [name[:3] for name in NAMES], {}),
        ("Month", range(1, 13), {}),
        ("Month", [f"{n:02} - {name}" for n, name in enumerate(NAMES, 1)], {}),
        ("Mois", range(1, 13), {"time": ["year", "Mois"]}),
    ],
)
def test_months_down_the_side_with_years_across(head, labels, keys, save):
    rows = [["State", head, *YEARS]]
    for state in ("North", "South"):
        own = [
            [state, name, *(month(year, n) for year in YEARS)] for n, name in enumerate(labels, 1)
        ]
        rows += [[state, "Annual average", *(month(year, 6.5) for year in YEARS)], *own]
    data = read(save(rows), **keys)
    assert points(data) == {(s, *key): y for s in ("North", "South") for key, y in MONTHLY.items()}
    assert noted(data, "as a total", "rows 2, 15")


@pytest.mark.parametrize(
    "labels",
    ["Q1 Q2 Q3 Q4", "Jan-Mar Apr-Jun Jul-Sep Oct-Dec", "1.Quartal 2.Quartal 3.Quartal 4.Quartal"],
)
@pytest.mark.parametrize("mark", ["", " [YR{}]", " (p)"])
def test_quarters_down_the_side_under_years_with_footnotes(labels, mark, save):
    rows = [[one, *(month(y, 3 * n + 1) for y in YEARS)] for n, one in enumerate(labels.split())]
    path = save([["Quarter", *(f"{year}{mark.format(year)}" for year in YEARS)], *rows])
    assert points(read(path)) == dict(list(MONTHLY.items())[::3])


@pytest.mark.parametrize(
    ("form", "months"), [("{year}-H{n}", 6), ("{year} (Q{n})", 3), ("{year}T{n} [p]", 3)]
)
def test_halves_and_quarters_of_years(form, months):
    texts = [form.format(year=one.year, n=one.month // months + 1) for one in MONTHS[::months]]
    assert list(values(read(pd.DataFrame({"time": texts, "y": 1.0})))) == list(MONTHS[::months])


def test_a_year_that_stands_only_on_its_first_row(save):
    rows = [[one.year if one.month == 1 else "", f"{one:%B}", y] for (one,), y in MONTHLY.items()]
    assert points(read(save([["Year", "Month", "Sales"], *rows, ["Source: us"]]))) == MONTHLY


def test_half_hours_that_are_numbered_in_a_column():
    frame = pd.DataFrame({"day": DAYS.repeat(48), "period": [*range(1, 49)] * 20, "y": range(960)})
    with pytest.raises(InputError, match=r"`time: \[day, period\]`"):
        read(frame)
    with pytest.raises(InputError, match="`frequency: 30min`"):
        read(frame, time=["day", "period"])
    found = values(read(frame, time=["day", "period"], frequency="30min"))
    assert list(found) == list(pd.date_range(DAYS[0], periods=960, freq="30min"))


def test_financial_years_run_on_into_the_next_calendar_year(save):
    order = [*range(4, 13), 1, 2, 3]
    cells = [[month(year + (n < 4), n) for n in order] for year in YEARS[:-1]]
    years, names = [f"{year}/{year - 1999}" for year in YEARS[:-1]], [NAMES[n - 1] for n in order]
    expected = dict(list(MONTHLY.items())[3:39])
    rows = [["Year", *names], *([year, *row] for year, row in zip(years, cells, strict=True))]
    assert points(read(save(rows))) == expected
    assert points(read(save([list(row) for row in zip(*rows, strict=True)]))) == expected
    with pytest.raises(InputError, match=r"run from April to March.*financial year"):
        read(save([rows[0], *([row[0][:4], *row[1:]] for row in rows[1:])]))


def test_years_above_months_in_two_header_rows(save):
    rows = [
        ["", *(cell for year in YEARS for cell in [year, *[""] * 11])],
        ["Item", *[name[:3] for name in NAMES] * 4],
        *([item, *MONTHLY.values()] for item in ("tea", "jam", "oil")),
    ]
    expected = {(item, *key): y for item in ("tea", "jam", "oil") for key, y in MONTHLY.items()}
    assert points(read(save(rows))) == points(read(save(rows), header=[1, 2])) == expected


def test_the_parts_of_a_header_become_id_columns(save):
    body = [[one.date(), n, 100 + n, 200 + n, 300 + n] for n, one in enumerate(MONTHS)]
    two = [["", "North", "", "South", ""], ["Month", "tea", "jam", "tea", "jam"]]
    one = [["Month", "North_tea", "North_jam", "South_tea", "South_jam"]]
    for heads in one, two:
        keys = {"shape": "series_columns", "id": ["region", "item"], "where": {"item": "jam"}}
        found = points(read(save([*heads, *body]), **keys))
        assert {key[:2]: y for key, y in found.items()} == {
            ("North", "jam"): 147,
            ("South", "jam"): 347,
        }


@pytest.mark.parametrize("name", ["id", "Order"])
@pytest.mark.parametrize("keys", [{}, {"frequency": "daily", "duplicates": "sum", "gaps": "zero"}])
def test_an_order_number_is_not_taken_for_the_series(name, keys):
    orders = np.arange(200) // 2
    frame = pd.DataFrame({name: [f"#{n}" for n in orders], "date": DAYS[orders // 5], "y": 1.0})
    frame["product"] = ["mug", "cap"] * 100
    with pytest.raises(InputError, match=f"data.id: .*{name}"):
        read(frame, **keys)


def stacked(second, between):
    first = [["Month", "Units"], *([one.date(), y] for (one,), y in MONTHLY.items())]
    return [["Sales"], *first, *between, *second]


PRICES = [[one.date(), 7, 9] for one in MONTHS]


@pytest.mark.parametrize(
    ("second", "between"),
    [
        ([["Month", "Price"], *(row[:2] for row in PRICES)], [[]]),
        ([["Month", "Units"], *(row[:2] for row in PRICES)], [[]]),
        ([["Month", "Units"], *(row[:2] for row in PRICES)], [["Returns"]]),
        ([["When", "Low", "High"], *PRICES], [[], ["Prices"], []]),
    ],
)
def test_a_second_table_is_named_and_cells_picks_either(second, between, save):
    path, row = save(stacked(second, between)), 51 + (not between[0])
    with pytest.raises(InputError, match=f"row {row} starts a second table.*`cells: A{row}`"):
        read(path)
    assert points(read(path, cells="A1")) == MONTHLY
    assert set(values(read(path, cells=f"A{row}", target=second[0][1])).values()) == {7}


def test_files_that_were_joined_end_to_end_are_one_table(save):
    rows = stacked([], [])[1:]
    data = read(save([*rows[:20], rows[0], *rows[20:30], [], rows[0], *rows[30:]]))
    assert points(data) == MONTHLY
    assert noted(data, "repeat of the header", "rows 21, 33")


def test_a_range_of_cells_keeps_the_sheets_row_numbers(save):
    rows = [[n, "", *row, "", "x", 1] for n, row in enumerate(stacked([], [])[1:])]
    path = save([["Two tables"], [], *rows])
    assert points(read(path, cells="C3:D")) == points(read(path, cells="c:d")) == MONTHLY
    data = read(path, cells="$C$16:$D$27", header=3)
    assert points(data) == dict(list(MONTHLY.items())[12:24])
    assert noted(data, "below `cells`: row 28")
    rows[20][3] = "oops"
    with pytest.raises(InputError, match="row 23: 'oops'"):
        read(save([["Two tables"], [], *rows]), cells="C3:D")


@pytest.mark.parametrize("cells", ["", "B5:A9", "9:3", "A0", "Sheet1!A1", "A900"])
def test_a_range_that_holds_nothing_is_refused(cells, save):
    with pytest.raises(InputError, match=r"cells|no table"):
        read(save(stacked([], [])), cells=cells)


@pytest.mark.parametrize("header", [None, 1])
def test_rows_that_describe_each_column(header, save):
    rows = [
        ["Month", "Cars", "Vans", "Buses"],
        ["Unit", *["Number"] * 3],
        ["Series Start", *(one.date() for one in MONTHS[:3])],
        ["No. Obs", 48, 47, 46],
        *([one.date(), y, y, y] for (one,), y in MONTHLY.items()),
    ]
    data = read(save(rows), header=header)
    assert points(data) == {(s, *key): y for s in rows[0][1:] for key, y in MONTHLY.items()}
    assert noted(data, "above the data: rows 2, 3, 4")


def mixed_periods():
    quarters = [["Q", f"{year} Q{n}", n] for year in YEARS for n in (1, 2, 3, 4)]
    months = [["M", f"{one:%Y %b}".upper(), y] for (one,), y in MONTHLY.items()]
    return [["Kind", "Time", "Value"], *(["A", year, 10] for year in YEARS), *quarters, *months]


def test_periods_of_several_lengths_are_picked_by_a_column_or_by_the_frequency(save):
    rows = mixed_periods()
    with pytest.raises(InputError, match=r"'2020' is not a time.*`where: {Kind: M}`"):
        read(save(rows))
    assert points(read(save(rows), where={"kind": "M"})) == MONTHLY
    path = save([row[1:] for row in rows])
    with pytest.raises(InputError, match="`frequency: monthly`"):
        read(path)
    assert points(read(path, frequency="monthly")) == MONTHLY
    assert list(values(read(path, frequency="quarterly")).values()) == [1, 2, 3, 4] * 4
    assert values(read(path, frequency="yearly")) == dict.fromkeys(YEARS, 10)


def measures():
    index = pd.MultiIndex.from_product([["007", "N7", "Total"], ["units", "euros"], DAYS])
    frame = index.to_frame(index=False, name=["store", "measure", "date"])
    return frame.assign(y=np.arange(len(frame)) // len(DAYS))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("roles", [{}, {"id": "store", "time": "date", "target": "y"}])
@pytest.mark.parametrize("stores", [["007", "N7"], {"not": "Total"}])
def test_where_keeps_rows_and_leaves_their_column_free_to_be_an_id(stores, roles, suffix, tmp_path):
    getattr(measures(), f"to_{suffix}")(path := tmp_path / f"table.{suffix}", index=False)
    data = read(path, where={"measure": "euros", "store": stores}, **roles)
    assert {key[0]: y for key, y in points(data).items()} == {"007": 1, "N7": 3}


def test_where_holds_for_the_plan_and_for_predict(tmp_path):
    frame = measures().assign(price=lambda one: 1 + one["y"] + one["date"].dt.day % 2)
    data = {"where": {"measure": "units", "store": "N7"}, "known": "price", "target": "y"}
    early, plan = frame[frame["date"] < DAYS[-2]], frame.drop(columns="y")
    assert read(early, plan, **data).future.known["price"].tolist() == [[4, 3]]
    manycast.run({"horizon": 2, "data": data, "models": {"m": "naive"}}, early, plan).save(
        tmp_path / "run"
    )
    assert manycast.load(tmp_path / "run").predict(early, plan)["mean"].tolist() == [2, 2]


def test_where_sees_a_pivot_tables_labels_filled_down(save):
    rows = [["Region", "Item", *YEARS], ["North", "tea", *[1] * 4], ["", "jam", *[2] * 4]]
    rows += [["South", "tea", *[3] * 4], ["", "jam", *[4] * 4]]
    found = points(read(save(rows), where={"Region": "South"}))
    assert {key[0]: y for key, y in found.items()} == {"tea": 3, "jam": 4}


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ({"mesure": "units"}, "no column 'mesure'. Did you mean 'measure'"),
        ({"measure": "Units"}, "no row has 'Units'"),
        ({"measure": ["units", "euro"]}, "no row has 'euro'"),
        ({"measure": {"not": "unit"}}, "no row has 'unit'"),
        ({"measure": {"above": 3}}, "give a value"),
        ({"measure": []}, "give a value"),
        ({"measure": "units", "y": 1}, "no one row"),
    ],
)
def test_a_where_that_cannot_be_meant_is_refused(where, words):
    with pytest.raises(InputError, match=words):
        read(measures(), where=where)


def test_flags_after_numbers_and_dimensions_in_one_column(tmp_path):
    lines = ["unit,geo\\time\t2023 \t2022 \t2021 \t2020 "]
    lines += ["NR,AT\t4 p\t3.5 be\t2 \t: ", "NR,BE\t8 [r]\t7*\t6 \t: c", "PC,AT\t1 \t1 \t1 \t1 "]
    (path := tmp_path / "table.tsv").write_text("\n".join(lines))
    data = read(path, where={"unit": "NR"})
    assert list(points(data).values()) == [2, 3.5, 4, 6, 7, 8]
    assert list(data.history.keys) == ["geo"]
    assert noted(data, "Flags")


@pytest.mark.parametrize(
    "cell", ["1.2 bn", "3 k", "4 m", "5 (m)", "50 p", "£6 B", "£7 CR", "£8 dr"]
)
def test_a_multiplier_or_another_unit_is_no_flag(cell):
    with pytest.raises(InputError, match=r"is not a number|mixes"):
        read(pd.DataFrame({"date": DAYS, "y": ["£3"] * 19 + [cell]}))


@pytest.mark.parametrize("form", ["%m.%Y", "%-m.%Y"])
def test_month_point_year(form, save):
    path = save([["Month", "Units"], *([one.strftime(form), y] for (one,), y in MONTHLY.items())])
    assert points(read(path)) == MONTHLY


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("%Y.%j", "D"),
        ("%d%m%Y", "D"),
        ("%Y wk %W", "W-MON"),
        ("%y%U", "W-SUN"),
        ("%Hh%M %d-%m-%y", "h"),
    ],
)
def test_a_stated_date_format(form, step, save):
    times = pd.date_range("2023-02-01", periods=30, freq=step)
    texts, expected = list(times.strftime(form)), dict(zip(times, range(30), strict=True))
    long = save([["When", "Units"], *zip(texts, range(30), strict=True)])
    assert values(read(long, date_format=form)) == expected
    wide = save([["Item", *texts], ["tea", *range(30)]])
    assert values(read(wide, date_format=form, header=1)) == expected


def test_a_range_in_the_spec_need_not_follow_the_date_format():
    frame = pd.DataFrame({"date": DAYS.strftime("%j/%Y"), "y": 1.0})
    assert max(values(read(frame, date_format="%j/%Y", as_of="2024-01-10"))) == DAYS[9]


@pytest.mark.parametrize(
    ("form", "words"),
    [
        (None, "'001/2024' is not a time.*date_format"),
        ("%Y.%j", "does not match"),
        ("%j", "no year"),
        ("%Y%!", "cannot use"),
    ],
)
def test_dates_that_cannot_be_read_show_the_cell_and_the_key(form, words):
    with pytest.raises(InputError, match=words):
        read(pd.DataFrame({"date": DAYS.strftime("%j/%Y"), "y": 1.0}), date_format=form)


def planned(folder):
    frame = pd.DataFrame(
        {"month": MONTHS, "y": [*range(45), *[None] * 3], "price": np.arange(48) % 5}
    )
    frame.assign(visits=frame["y"] * 2, region="north").to_csv(folder / "table.csv", index=False)
    return str(folder / "table.csv")


def test_init_writes_a_plan_as_known_with_a_horizon_that_it_covers(tmp_path):
    assert main(["init", planned(tmp_path), "--out", str(tmp_path / "spec.yaml")]) == 0
    spec = yaml.safe_load((tmp_path / "spec.yaml").read_text())
    assert (spec["data"]["known"], spec["horizon"]) == (["price"], 3)
    assert "Known covariates: price." in manycast.check(tmp_path / "spec.yaml")


def test_the_command_takes_covariates_as_flags(tmp_path, capsys):
    flags = "--horizon 3 --known price --past visits --static region"
    assert main(["check", planned(tmp_path), *flags.split()]) == 0
    printed = capsys.readouterr().out
    assert all(f"covariates: {name}" in printed for name in ("price", "visits", "region"))


@pytest.mark.parametrize("header", [None, 1])
@pytest.mark.parametrize("opened", [[], ["unknown", "2019-05-01", "2019-06-01"]])
def test_a_series_is_not_taken_for_rows_that_describe_the_columns(opened, header, save):
    stores = ["Online", 2001, 2002]
    rows = [
        [store, *opened[n : n + 1], day.date(), 5] for n, store in enumerate(stores) for day in DAYS
    ]
    path = save([["store", *["opened"] * bool(opened), "date", "y"], *rows])
    assert len(points(read(path, id="store", time="date", target="y", header=header))) == 60


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        ([f"{n}-{n + 1}" for n in range(18)], DAYS.date),
        ([f"{n}-{n + 4}" for n in range(0, 30, 5)], DAYS.date),
        ([f"P{n:03}" for n in range(1, 25)], DAYS.date),
        ([f"D{n}" for n in range(1, 5)], YEARS),
        ([f"W{n}" for n in range(1, 13)], YEARS),
    ],
)
def test_bands_and_numbered_things_are_series_and_no_parts_of_a_time(labels, times, save):
    wide = save([["Kind", *times], *([one, *[3] * len(times)] for one in labels)])
    assert len(read(wide).history) == len(labels)
    long = pd.MultiIndex.from_product([times, labels], names=["date", "kind"]).to_frame(index=False)
    assert len(read(long.assign(y=3)).history) == len(labels)


def test_a_25th_hour_that_is_empty(save):
    head = ["Date", *(f"H{n}" for n in range(1, 26))]
    found = values(read(save([head, *([day.date(), *range(24), ""] for day in DAYS)])))
    assert list(found.values()) == [*range(24)] * len(DAYS)


def test_the_quarters_of_financial_years_say_how_they_are_dated(save):
    rows = [[f"{year}/{year - 1999}", 1, 2, 3, 4] for year in YEARS]
    assert noted(read(save([["Year", "Q1", "Q2", "Q3", "Q4"], *rows])), "dated from January")


def test_a_foot_of_remarks_or_a_row_of_marks_is_no_second_table(save):
    rows = [["Month", "Units"], *([one.date(), y] for (one,), y in MONTHLY.items())]
    dated = [[name, "2024-03-01"] for name in ("Released", "Revised", "Next release")]
    assert points(read(save([*rows, [], ["Source", "Office"], *dated]))) == MONTHLY
    items = [[name, 1, 2, 3, 4] for name in "abcde"]
    path = save([["Item", *YEARS], *items[:2], [], ["hidden", *"xxxx"], *items[2:]])
    assert len(points(read(path, missing=["x"]))) == 20


def test_exports_of_numbered_stores_that_were_joined_with_a_blank_line(save):
    head = ["store", "date", "y"]
    first, second = ([[store, day.date(), 5] for day in DAYS] for store in (1, 2))
    assert len(points(read(save([head, *first, [], head, *second]), id="store"))) == 40


def test_where_may_leave_out_a_number_that_this_table_lacks():
    frame = measures().assign(store=lambda one: one["y"] + 100)
    assert len(read(frame, id="store", target="y", where={"store": {"not": 110}}).history) == 6
