"""A query's text, checked to be one SELECT.

A read-only connection is not enough: a second statement or a procedure can switch that off,
and COPY, ATTACH, VACUUM INTO and INTO OUTFILE write files in spite of it.
"""

import re

from manycast import InputError

_QUOTED = r"""'[^']*'|"[^"]*\""""
_LINE, _BLOCK, _NESTED = r"--[^\n\r]*", r"/\*.*?\*/", r"/\*(?>/\*.*?\*/|.)*?\*/"
_POSTGRESQL = (
    rf"{_LINE}|{_NESTED}",
    rf"\b[eE]'(?:\\.|''|[^'\\])*'|(?<![\w$])(?P<tag>\$\w*\$).*?(?P=tag)|{_QUOTED}",
)
# Each database's comments, and its quoted text and names. MySQL runs what is in /*! */.
_SYNTAX = {
    "postgresql": _POSTGRESQL,
    "duckdb": _POSTGRESQL,
    "mysql": (
        r"(?:#|--(?=\s|$))[^\n]*|/\*(?!M?!).*?\*/",
        r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`""",
    ),
}
_OTHERS = rf"{_LINE}|{_BLOCK}", rf"{_QUOTED}|`[^`]*`|\[[^]]*]"
# The last three begin a SELECT in DuckDB.
_STARTS = ("SELECT", "WITH", "VALUES", "TABLE", "FROM", "PIVOT", "UNPIVOT")


def blanked(sql: str, backend: str, *, quoted: bool) -> str:
    """The text at its own length, with spaces for comments, and `?` for quoted parts if asked."""

    def blank(match: re.Match[str]) -> str:
        if match["comment"]:
            return " " * len(match[0])
        return "?" * len(match[0]) if quoted else match[0]

    comment, quotes = _SYNTAX.get(backend, _OTHERS)
    return re.sub(rf"(?P<comment>{comment})|{quotes}", blank, sql, flags=re.S)


def one_select(sql: str, backend: str) -> str:
    """The query without its final semicolon. Any other kind of statement is refused."""
    code = blanked(sql, backend, quoted=True)
    statement, _, rest = code.partition(";")
    first = re.search(r"\w+", statement)
    if rest.replace(";", "").strip():
        fault = "holds several statements"
    elif first is None or first[0].upper() not in _STARTS:
        fault = f"begins with {first[0].upper()}" if first else "holds no statement"
    # DuckDB has no SELECT INTO, and uses the word in UNPIVOT.
    elif backend != "duckdb" and re.search(r"(?<![\w.:@$])INTO\b", statement, re.I):
        fault = "writes its result INTO something"
    elif re.search(r"\b(AS|MATERIALIZED)\s*\(\s*COPY\b", statement, re.I):
        fault = "holds a COPY"
    else:
        return sql[: len(statement)]
    raise InputError(f"data.query: it {fault}, and reading must change nothing. Give one SELECT.")
