"""The catalogue of codes keeps up with the notes in the source, and the manual with both."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

from manycast_files.console.notes import CODES, OTHER, PATTERNS, code_of, fits
from support import monthly, run

ROOT = Path(__file__).parents[3]
# Where a note is put together from pieces: its source, and then what it can come to.
JOINED = {
    "Left out X: X.": ["Left out as a total: row 3.", "Left out having no values: row 3."],
    "Left out as X: X.": ["Left out as a remark: row 3."],
    "In the backtest (X), X X.": [
        "In the backtest (sql), m does not beat seasonal_naive.",
        "In the backtest (sql), m does not beat its best member, a.",
    ],
    "X X: XX.X": ["Held at zero", "Quantiles cut off at zero", "Low quantiles cut off at zero"],
}
# These are only pieces of other notes.
PIECES = {"X: X", "X X", "Totals: X", "In the future table: X", "In the sample: X", "Part X: X"}
PIECES |= {"Scenario X", "The X from X"}
MAKES_NOTES = re.compile(r"(^|_)notes?$|^(cautions|only_summed|_left_out)$")


def texts(node):
    """Yield the sentences in some code, with X for each value. Those of errors are left out."""
    match node:
        case ast.Constant(str() as text):
            yield text
        case ast.JoinedStr(values):
            yield "".join(one.value if isinstance(one, ast.Constant) else "X" for one in values)
        case ast.Raise() | ast.Expr(ast.Constant()):
            return
        case _:
            for child in ast.iter_child_nodes(node):
                yield from texts(child)


def is_of_notes(node):
    """Whether this code makes notes, by the names that it uses."""
    match node:
        case ast.Call(ast.Attribute(owner, "append" | "extend" | "insert")):
            names = [owner]
        case ast.Assign(names):
            pass
        case ast.AugAssign(name):
            names = [name]
        case ast.keyword(name) | ast.FunctionDef(name):
            return bool(name and MAKES_NOTES.search(name))
        case _:
            return False
    return any(re.search(r"\bnotes\b", ast.unparse(name)) for name in names)


@cache
def sources():
    patterns = "core/src/**/*.py", "plugins/*/src/**/*.py", "adapters/*/src/**/*.py"
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    return {path: ast.parse(path.read_text()) for path in paths}


def test_every_note_in_the_source_has_a_code():
    found = {
        text
        for path, tree in sources().items()
        if "manycast_report" not in path.parts
        for node in ast.walk(tree)
        if is_of_notes(node)
        for text in texts(node)
        if re.fullmatch(r"[A-Z`].* .*(\.X*|X)", text, re.S)
    }
    assert len(found) > 80
    whole = (one for text in found - PIECES for one in JOINED.get(text, [text]))
    assert sorted(one for one in whole if code_of(one) == OTHER) == []


def test_every_pattern_is_the_one_that_fits_some_note_in_the_source():
    found = {text for tree in sources().values() for text in texts(tree) if " " in text}
    whole = [one for text in found for one in JOINED.get(text, [text])]
    unused = [
        pattern
        for code, patterns in PATTERNS.items()
        for pattern in patterns
        if not any(fits(one, pattern) and code_of(one) == code for one in whole)
    ]
    assert unused == []


def test_notes_that_are_put_together_from_pieces_have_their_codes(tmp_path):
    frame = monthly(1, 40).assign(y=[*range(39, 0, -1), 0])
    models = {"a": "drift", "b": "mean", "m": {"use": "ensemble", "members": ["a", "b"]}}
    (file := tmp_path / "t.csv").write_text(f"{frame.to_csv(index=False)}Total,,780\n")
    notes = [*run(file, models, folds=1).notes, *run(file, "mean", folds=1).notes]
    notes += run(file, "drift").notes
    codes = set(map(code_of, notes))
    assert {"at_bound", "worse_than_naive", "worse_than_member", "total_left_out"} <= codes
    assert OTHER not in codes


@pytest.mark.parametrize("prefix", ["", "Totals: ", "In the sample: Part 3: "])
def test_what_a_note_is_about_does_not_change_its_code(prefix):
    assert code_of(f"{prefix}Taken as zero: 3 absent rows.") == "gaps_zero"
    assert code_of(f"{prefix}Something of another plugin's.") == OTHER


def test_the_manual_lists_every_code():
    page = (ROOT / "docs/reference/codes.md").read_text().partition("\n## Notes")[2]
    assert re.findall(r"^\| `(\w+)` \|", page, re.M) == list(CODES)
