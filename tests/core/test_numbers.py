from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from manycast import InputError
from reading import noted, read

NAN = np.nan


def numbers(cells, other=None, **data):
    frame = pd.DataFrame({"t": range(len(cells)), "y": cells, "x": other or 0})
    return read(frame, id=[], time="t", target="y", past="x", **data)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.50", "987.25", "1,234,567"], [1234.5, 987.25, 1234567]),
        (["1.234,50", "987,25", "1.234"], [1234.5, 987.25, 1234]),
        (["1 234,5", "1\u202f234\u00a0567", "12"], [1234.5, 1234567, 12]),
        (["1'234.5", "12,34,567.5", "1e3"], [1234.5, 1234567.5, 1000]),
        (["$1,200", "($300)", "-$5", " $ -   "], [1200, -300, -5, 0]),
        (["12,5 €", "3,25- €", "\u22124 €"], [12.5, -3.25, -4]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.050", "1.234"], [1.05, 1.234]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["1", "N/A", "#DIV/0!", "-", "..", " ", "2"], [1, NAN, NAN, NAN, NAN, NAN, 2]),
        ([Decimal("1.5"), 2.125, "3,5"], [1.5, 2.125, 3.5]),
    ],
)
def test_each_written_form_gives_its_numbers(cells, expected):
    np.testing.assert_array_equal(numbers(cells).history.values, expected)


@pytest.mark.parametrize("other", ["3", "987"])
def test_the_size_of_the_other_values_does_not_settle_the_decimal_mark(other):
    with pytest.raises(InputError, match=r"'1\.234' may hold a decimal mark"):
        numbers([other, "1.234"])


def test_three_digits_after_a_comma_is_a_question_that_the_spec_or_another_column_settles():
    cells = ["1,234", "2,500"]
    with pytest.raises(InputError, match=r"data rows 1, 2: '1,234' may hold.*decimal"):
        numbers(cells)
    assert numbers(cells, decimal=".").history.values[0] == 1234
    assert numbers(cells, decimal=",").history.values[0] == 1.234
    assert numbers(cells, ["2,5", "3"]).history.values[0] == 1.234


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2.5", "3,5"], "data row 3: '3,5' is not a number like the others"),
        (["1", "2", "3k"], "'3k' is not a number"),
        (["1", "2", "<5"], "'<5' is not a number"),
        (["1", "2", "1-2"], "'1-2' is not a number"),
        (["1", "2", "12,34,5"], "'12,34,5' is not a number"),
        (["$1", "€2"], r"mixes \$, €"),
    ],
)
def test_a_cell_that_would_need_a_guess_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        numbers(cells)


def test_markers_for_no_value_are_asked_about_and_then_taken_as_missing():
    cells = [5, -200, 6, -200, 7]
    with pytest.raises(InputError, match=r"-200 in data rows 2, 4.*`missing: \[-200\]`"):
        numbers(cells)
    assert numbers(cells, missing=[]).history.observed == 5
    data = numbers(["5,5", "-200,0", "k.A.", "7"], [1, 2, -200, 4], missing=[-200, "k.A."])
    np.testing.assert_array_equal(data.history.values, [5.5, NAN, NAN, 7])
    np.testing.assert_array_equal(data.history.past["x"], [1, 2, NAN, 4])
    assert noted(data, "Taken as missing", "k.A.")
