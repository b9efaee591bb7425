"""The parts of every page, which works offline, may load nothing, and runs only its own code."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from html import escape
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from manycast import ManycastError, as_path, replacing_file

_HERE = Path(__file__).parent


def document(title: str, body: Iterable[str], own_scripts: Sequence[Path] = ()) -> bytes:
    """Return a whole page. `title` is text, `body` is HTML, and `own_scripts` run last."""
    scripts, hashes = _scripts(_HERE / "draw.js", *own_scripts)
    # Plotly styles its charts inline, and saves a picture by way of a blob.
    policy = (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
    parts = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>{escape(title)}</title><link rel="icon" href="data:,">',
        f"<style>{(_HERE / 'page.css').read_text('utf-8')}</style></head><body>",
        *body,
    ]
    return b"\n".join(["\n".join(parts).encode(errors="replace"), scripts, b"</body></html>\n"])


def save_page(path: str | PathLike[str], title: str, sections: Iterable[str]) -> None:
    """Write a page with `title` as its heading, and then what `section` returned."""
    body = [f"<h1>{escape(title)}</h1>", *sections]
    with replacing_file(as_path(path)) as draft:
        draft.write_bytes(document(title, ["<main>", *body, "</main>"]))


def section(title: str, body: str, key: str = "") -> str:
    """Return one box of a page. `title` is text, `body` is HTML, and links can name its `key`."""
    heading = f"<h2>{escape(title)}</h2>" if title else ""
    named = f' id="{key}" tabindex="-1"' if key else ""
    return f"<section{named}>{heading}{body}</section>"


def folded(title: str, body: str) -> str:
    """Return HTML that is hidden until the reader opens its title."""
    return f"<details><summary>{escape(title)}</summary>{body}</details>"


def paragraph(text: str, style: str = "") -> str:
    """Return text as a paragraph. `style` is its class."""
    return f'<p class="{style}">{escape(text)}</p>' if style else f"<p>{escape(text)}</p>"


def definitions(meanings: Mapping[str, str]) -> str:
    """Return terms, each with its meaning on the same line."""
    lines = (f"<li><b>{escape(term)}:</b> {escape(text)}</li>" for term, text in meanings.items())
    return f'<ul class="aside">{"".join(lines)}</ul>'


def chart(figure: Any) -> str:
    """Return the element in which a Plotly figure is drawn when the page opens."""
    height = figure.layout.height
    return f'<div style="height: {height}px" data-figure="{escape(figure.to_json())}"></div>'


def bullets(lines: Iterable[str]) -> str:
    """Return lines of text as an HTML list."""
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], style: str = "") -> str:
    """Return rows of text as an HTML table. `style` is its class."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="scroll"><table class="{style}">{line("th", heads)}{body}</table></div>'


@cache
def _scripts(*own: Path) -> tuple[bytes, str]:
    """Return the script elements for Plotly and `own`, and their hashes for the policy."""
    # Found without importing it, which would slow every save.
    plotly = find_spec("plotly")
    if plotly is None or plotly.origin is None:
        raise ManycastError("The report needs Plotly: pip install plotly")
    library = Path(plotly.origin).parent / "package_data/plotly.min.js"
    joined = b"\n".join(path.read_bytes() for path in own)
    # A browser hashes a script after making its line ends alike.
    texts = [text.replace(b"\r\n", b"\n") for text in (library.read_bytes(), joined)]
    hashes = (base64.b64encode(hashlib.sha256(text).digest()).decode() for text in texts)
    elements = b"\n".join(b"<script>%b</script>" % text for text in texts)
    return elements, " ".join(f"'sha256-{one}'" for one in hashes)
