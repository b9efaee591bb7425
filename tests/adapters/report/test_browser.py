"""The report in headless Chromium. One test, so that parallel runs start one browser."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from manycast import read
from manycast_diagnose import diagnose
from support import run, seasonal, table

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
MARKUP = '</script><img src="x.png" onerror="console.error(1)"><!-- <b>&amp; %{y} $x$'


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_the_report_works_in_a_browser(tmp_path):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]
        )
        result = shops()
        result.save(tmp_path / "shops")
        with opened(browser, tmp_path / "shops/report.html", width=1200) as page:
            check_drilling_down(page)
            check_searching(page, result)
            check_attention(page)
        with_markup().save(tmp_path / "markup")
        with opened(browser, tmp_path / "markup/report.html", width=390) as page:
            check_markup(page)
        diagnosis = diagnose(read({"horizon": 1}, table({MARKUP: seasonal(60)})))
        diagnosis.save_chart(tmp_path / "diagnosis.html")
        with opened(browser, tmp_path / "diagnosis.html", width=390) as page:
            assert page.locator(".js-plotly-plot").count() == len(diagnosis.shown[0].plot())
            assert page.locator("meta[http-equiv=Content-Security-Policy]").count() == 1
        browser.close()


@contextmanager
def opened(browser, path, width):
    """Fails if the page reports an error or asks for anything but itself."""
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    complaints, requests, address = [], [], path.as_uri()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    assert complaints == []
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert complaints == []
    assert requests == [address]
    page.close()


def shops():
    places = {"Leeds": "North", "York": "North", "Bath": "South"}
    parts = [
        table({item: seasonal(60, seed, level=100 + 20 * seed)}).assign(store=store, region=region)
        for seed, (store, region, item) in enumerate(
            (*place, item) for place in places.items() for item in ("tea", "jam")
        )
    ]
    parts[-1] = parts[-1][:30]
    parts[2].loc[20, "y"] = np.nan
    return run(
        pd.concat(parts).rename(columns={"id": "item"}),
        folds=2,
        data={"id": ["store", "item"], "static": ["region"]},
        reconcile={"levels": [[], ["region"], ["store"], ["item"]]},
    )


def with_markup():
    frame = table({MARKUP: seasonal(40), "plain": seasonal(40, level=500)})
    models = {MARKUP: "naive"}
    result = run(frame.rename(columns={"y": MARKUP}), models, folds=1, data={"target": MARKUP})
    base = result.forecast.assign(scenario="base", change=0.0, guardrail="")
    other = base.assign(scenario=MARKUP, mean=base["mean"] + 5, change=5.0, guardrail="above")
    return replace(result, sections={"scenarios": pd.concat([base, other])}, notes=(MARKUP,))


def names(page, place):
    return page.locator(f"{place} button").all_text_contents()


def drawn(page):
    return page.evaluate("document.getElementById('fan').data.map(({name, x, y}) => [name, x, y])")


def check_drilling_down(page):
    assert page.text_content("#name") == "Total"
    assert page.locator("[data-chart] .main-svg .cartesianlayer .subplot").count() == 4
    page.click("#family button:text-is('region North')")
    assert page.locator("#family option").all_text_contents() == ["store", "store/item"]
    assert names(page, "#family table") == ["store York", "store Leeds"]
    page.click("#family button:text-is('store York')")
    assert names(page, "#family p") == ["Total", "region North"]


def check_searching(page, result):
    page.fill("#search", "no such thing")
    assert page.text_content("#found") == "No series matches."
    page.fill("#search", "TEA york")
    assert names(page, "#results") == ["store York, item tea"]
    page.click("#results button")
    assert page.text_content("#name") == "store York, item tea"
    expected = result.plot({"store": "York", "item": "tea"}).data
    for (name, x, y), trace in zip(drawn(page), expected, strict=True):
        assert (name, tuple(x)) == (trace.name, trace.x)
        assert_allclose(np.array(y, float), trace.y, atol=0.01)


def check_attention(page):
    page.fill("#search", "")
    page.select_option("#filter", "kind:stopped")
    assert names(page, "#results") == ["store Bath, item jam"]
    page.click("#attention button:text-is('store Bath, item jam')")
    assert page.text_content("#reasons") == "Check: last observed at 2022-06-01."
    assert [name for name, _, _ in drawn(page)] == ["Actual"]


def check_markup(page):
    page.fill("#search", "<img")
    page.press("#search", "Enter")
    assert page.text_content("#name") == MARKUP
    assert page.title() == f"Forecast of {MARKUP}"
    assert page.text_content("#fan .ytitle") == MARKUP
    assert f"If: {MARKUP}" in page.locator("#fan .legendtext").all_text_contents()
    assert MARKUP in page.locator("[data-chart=leaderboard] .ytick").all_text_contents()
    assert page.locator("#notes li").last.text_content() == MARKUP
    assert page.locator("img").count() == 0
    lines = {name[:3]: np.array(y) for name, _, y in drawn(page)}
    assert_allclose(lines["If:"] - lines["For"], 5, atol=0.01)
