"""The verdicts and charts as one page."""

from html import escape

from plotly.offline import get_plotlyjs

from manycast import counted
from manycast_diagnose.result import Diagnosis, Shown

STYLE = """
body {font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 66rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere}
h1 {font-size: 1.5rem} h2 {font-size: 1.2rem; border-top: 1px solid #dde2e8; padding-top: 1rem}
.grid {display: grid; grid-template-columns: repeat(auto-fill, minmax(min(19rem, 100%), 1fr))}
.grid > div {min-width: 0} .tests {font-size: .85rem; color: #4a5563}
"""
TESTS = {
    "entropy": "Spectral entropy",
    "strength_trend": "Strength of trend",
    "adf_p": "ADF p",
    "kpss_p": "KPSS p",
    "ljung_box_p": "Ljung-Box p",
    "normality_p": "Normality p",
    "variance_p": "Equal variance p",
}
GUIDE = (
    "A bar outside the grey band is more than chance. A peak in the periodogram is a cycle of that "
    "length, and a dark stripe in the spectrogram shows when it was there. Dots that leave the "
    "straight line are spikes."
)


def page(result: Diagnosis) -> str:
    title = f"Forecastability of {counted(len(result.table), 'series')}"
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{STYLE}</style>',
        f"<script>{get_plotlyjs()}</script><h1>{title}</h1><ul>",
        *(f"<li>{escape(line)}</li>" for line in [*result.summary(), *result.notes]),
        "</ul>",
    ]
    if len(result.shown) < len(result.table):
        parts.append(f"<p>The charts are of the {len(result.shown)} largest.</p>")
    parts += [f"<p>{GUIDE}</p>", *map(_section, result.shown)]
    return "\n".join([*parts, "</html>"])


def _section(shown: Shown) -> str:
    facts, config = shown.facts, {"displaylogo": False}
    charts = [
        one.to_html(full_html=False, include_plotlyjs=False, config=config) for one in shown.plot()
    ]
    tests = " · ".join(f"{name} {facts[key]:.2f}" for key, name in TESTS.items() if key in facts)
    return (
        f"<h2>{escape(shown.name)}</h2><p><b>Forecastability: {facts['forecastability']}.</b> "
        f"{escape(facts['verdict'])}</p>{''.join(charts[:1])}"
        f'<div class="grid">{"".join(charts[1:])}</div><p class="tests">{tests}</p>'
    )
