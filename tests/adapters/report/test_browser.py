"""Every page in headless Chromium and Firefox. One test for each, so that each starts once."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from manycast import read
from manycast_diagnose import diagnose
from manycast_impact import impact
from manycast_report import catalogue
from manycast_report.page import report
from support import of, run, seasonal, spec, table

playwright = pytest.importorskip("playwright.sync_api")
PROGRAMS = {"chromium": "chromium", "firefox": "firefox-esr"}
OPTIONS = {
    "chromium": {"args": ["--disable-gpu", "--disable-quic"]},
    # This channel drives an ordinary Firefox, and not Playwright's own build.
    "firefox": {"channel": "moz-firefox"},
}
DESKTOP, PHONE = 1200, 390
MARKUP = '</script><img src="x.png" onerror="console.error(1)"><!-- <b>&amp; %{y} $x$'
FORMULA = '=HYPERLINK("x"), café'


@pytest.mark.parametrize("kind", PROGRAMS)
def test_the_pages_work_in_a_browser(kind, tmp_path, monkeypatch):
    if not (program := shutil.which(PROGRAMS[kind])):
        pytest.skip(f"needs {PROGRAMS[kind]} on PATH")
    path, downloads = tmp_path / "page.html", tmp_path / "downloads"
    downloads.mkdir()
    with playwright.sync_playwright() as driver:
        browser = getattr(driver, kind).launch(
            executable_path=program, downloads_path=downloads, **OPTIONS[kind]
        )
        result = shops()
        path.write_bytes(report(result))
        with opened(browser, path, DESKTOP) as page:
            check_drilling_down(page)
            check_searching(page, result)
            check_verdicts(page, result)
            check_hovering(page, result)
            check_attention(page)
            check_the_address(page)
        path.write_bytes(report(with_markup()))
        with opened(browser, path, PHONE) as page:
            check_markup(page)
        monkeypatch.setattr(catalogue, "_MOST_CHARTED", 2)
        result = groceries()
        path.write_bytes(report(result))
        with opened(browser, path, PHONE) as page:
            check_the_keyboard(page, result, downloads)
            check_ranking(page)
        for result in others():
            result.save_chart(path)
            with opened(browser, path, PHONE) as page:
                check_scrolling(page)
        browser.close()


@contextmanager
def opened(browser, path, width):
    """Fails if the page reports an error, asks for anything but itself, or is too wide."""
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    page.set_default_timeout(20_000)
    complaints, requests, address = [], [], path.as_uri()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    assert complaints == []
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".modebar-btn").count() == 0
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")
    assert complaints == []
    assert [url for url in requests if not url.startswith((address, "data:", "blob:"))] == []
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


def groceries():
    """The larger a series is, the worse its name fits what will be searched for."""
    names = [
        FORMULA,
        "store 1, item tea",
        "store 2, item 1",
        "store 1, item 2",
        "Crème brûlée",
        "Straße-Øl",
        "store 1, item teapot",
        "store 10, item steak",
    ]
    series = {name: seasonal(40, at, level=3.0**at) for at, name in enumerate(names)}
    return run(table(series), "drift", folds=1)


def others():
    frame = table({MARKUP: seasonal(60), "b": seasonal(60, 1)})
    bench = read(spec(), frame)
    yield impact(bench, "2024-01-01", treated=MARKUP, placebos=1)
    yield diagnose(bench, show=1)
    yield run(frame, folds=1).compare(run(frame, "mean", folds=1))


def wait_for(page, found):
    """Playwright's own way runs text as code, which the page's policy forbids."""
    for _ in range(400):
        if value := found():
            return value
        page.wait_for_timeout(50)
    pytest.fail("It did not happen within 20 seconds.")


def finished(downloads):
    for path in downloads.iterdir():
        if path.suffix not in (".part", ".crdownload") and path.stat().st_size:
            yield path


def shows(page, name):
    playwright.expect(page.locator("#name")).to_have_text(name)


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


def check_verdicts(page, result):
    tested = result.backtest.query(
        "model == 'm (reconciled)' and store == 'York' and item == 'tea'"
    )
    inside = tested["actual"].between(tested["q0.1"], tested["q0.9"])
    counted = f"{inside.sum()} of its {len(inside)} actual values ({inside.mean():.0%})"
    miss = (tested["actual"] - tested["q0.5"]).abs().sum() / tested["actual"].sum()
    assert counted in page.text_content("#verdicts")
    assert f"Typically by {miss:.1%}" in page.text_content("#verdicts")


def check_hovering(page, result):
    """On either side of the origin, where the nearest points of the lines have different dates."""
    [actual] = result.plot({"store": "York", "item": "tea"}).select_traces({"name": "Actual"})
    page.locator("#fan").scroll_into_view_if_needed()
    box = page.locator("#fan .nsewdrag").bounding_box()
    for time, shown, absent in [
        ("2024-12-01", f"Actual: {actual.y[-1]:.4g}", "Forecast"),
        ("2025-01-01", "Forecast: ", "Actual"),
    ]:
        x = page.evaluate("time => fan._fullLayout.xaxis.d2p(time)", time)
        page.mouse.move(box["x"] + x, box["y"] + 50)
        label = page.locator("#fan .hoverlayer")
        playwright.expect(label).to_contain_text(shown)
        assert f"{pd.Timestamp(time):%b %Y}" in label.text_content()
        assert absent not in label.text_content()


def check_the_address(page):
    page.click("header a[href='#attention']")
    page.reload()
    shows(page, "store Bath, item jam")
    page.evaluate("history.back()")
    shows(page, "store York, item tea")
    page.evaluate("history.forward()")
    shows(page, "store Bath, item jam")
    for stale in (f"series={MARKUP}", "series=%E0%A4%A", "series=store+York&n=length"):
        page.evaluate("location.hash = 'series=store+York'")
        shows(page, "store York")
        assert not page.is_visible("#lost")
        page.evaluate("hash => { location.hash = hash }", stale)
        shows(page, "Total")
        assert page.is_visible("#lost")


def check_the_keyboard(page, result, downloads):
    """With no pointer, to the table and the file of a series that has no room for its history."""

    def tab_to(selector):
        for _ in range(6):
            page.keyboard.press("Tab")
            if page.evaluate("one => document.activeElement.matches(one)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}.")

    tab_to("#search")
    tab_to("#results button")
    for key in ("End", "ArrowUp", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    shows(page, FORMULA)
    assert page.is_visible("#uncharted")
    columns = ["mean", "q0.1", "q0.5", "q0.9"]
    expected = np.column_stack([of(result.forecast, FORMULA, name) for name in columns])
    cells = np.reshape(page.locator("#values td").all_text_contents(), (6, 5))
    assert cells[0, 0] == "2025-01-01"
    assert_allclose(cells[:, 1:].astype(float), expected, atol=0.06)
    tab_to("#download")
    page.keyboard.press("Enter")
    # Playwright does not report Firefox's downloads, so this waits for the file itself.
    saved = pd.read_csv(wait_for(page, lambda: next(finished(downloads), None)))
    assert list(saved) == ["series", "date", *columns]
    assert set(saved["series"]) == {f"'{FORMULA}"}
    assert_allclose(saved[columns], expected, atol=0.006)
    tab_to("#values")


def check_ranking(page):
    for query, first in {
        "store 1 tea": ["store 1, item tea", "store 1, item teapot", "store 10, item steak"],
        "STORE_2,item1": ["store 2, item 1", "store 1, item 2"],
        "creme": ["Crème brûlée"],
        "strasse ol": ["Straße-Øl"],
        "=": [FORMULA],
    }.items():
        page.fill("#search", query)
        assert names(page, "#results") == first


def check_scrolling(page):
    """The page scrolls from over a chart: by a finger in Chromium, and the wheel in Firefox."""
    assert page.locator("img").count() == 0
    assert page.locator(".js-plotly-plot").count() == page.locator("[data-figure]").count() > 0
    box = page.locator(".nsewdrag").first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    if page.context.browser.browser_type.name == "chromium":
        touch = page.context.new_cdp_session(page)
        for kind, ys in [("Start", [y]), *(("Move", [y - by]) for by in (30, 60, 90)), ("End", [])]:
            points = [{"x": x, "y": one} for one in ys]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    else:
        page.mouse.move(x, y)
        page.mouse.wheel(0, 90)
    wait_for(page, lambda: page.evaluate("scrollY"))


def check_attention(page):
    page.fill("#search", "")
    page.select_option("#filter", "kind:stopped")
    assert names(page, "#results") == ["store Bath, item jam"]
    page.click("#attention button:text-is('store Bath, item jam')")
    assert page.text_content("#reasons") == "Check: last observed at 2022-06-01."
    assert [name for name, _, _ in drawn(page) if name] == ["Actual"]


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
    assert f"If: {MARKUP}" in page.locator("#values th").all_text_contents()
    assert "This series rises by about 30 " in page.text_content("#effects")
    page.reload()
    shows(page, MARKUP)
