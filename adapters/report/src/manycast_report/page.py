"""report.html: one file, which may load nothing and run only its own two scripts."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path

from manycast import ManycastError, Run
from manycast_report import sections
from manycast_report.catalogue import as_json, catalogue
from manycast_report.charts import CHARTS
from manycast_report.fan import Fan
from manycast_report.record import Evidence
from manycast_report.view import View

_HERE = Path(__file__).parent


def report(run: Run) -> bytes:
    view = View(run)
    evidence, fan = Evidence(view), Fan(view)
    shown = catalogue(evidence, fan)
    charts = {name: chart for name, make in CHARTS.items() if (chart := make(evidence))}
    data = {
        "series": shown.list_json,
        "pieces": shown.charts_json,
        "figures": as_json(charts | {"forecast": fan.template()}),
    }
    scripts, hashes = _scripts()
    # Plotly styles its charts inline, and saves a picture by way of a blob.
    policy = (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
    parts = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>Forecast of {escape(view.target)}</title><link rel="icon" href="data:,">',
        f"<style>{(_HERE / 'report.css').read_text('utf-8')}</style></head><body><main>",
        sections.summary(evidence),
        sections.explorer(evidence, shown),
        sections.attention(evidence),
        sections.hierarchy(view, charts),
        sections.accuracy(view, charts),
        sections.models(view, charts),
        sections.notes(view),
        "</main>",
        *(
            f'<script type="application/json" id="{key}">{one}</script>'
            for key, one in data.items()
        ),
    ]
    return b"\n".join(["\n".join(parts).encode(errors="replace"), scripts, b"</body></html>\n"])


@cache
def _scripts() -> tuple[bytes, str]:
    """The script elements, and their hashes for the policy."""
    # Found without importing it, which would slow every save.
    plotly = find_spec("plotly")
    if plotly is None or plotly.origin is None:
        raise ManycastError("The report needs Plotly: pip install plotly")
    paths = Path(plotly.origin).parent / "package_data/plotly.min.js", _HERE / "report.js"
    # A browser hashes a script after making its line ends alike.
    texts = [path.read_bytes().replace(b"\r\n", b"\n") for path in paths]
    hashes = (base64.b64encode(hashlib.sha256(text).digest()).decode() for text in texts)
    elements = b"\n".join(b"<script>%b</script>" % text for text in texts)
    return elements, " ".join(f"'sha256-{one}'" for one in hashes)
