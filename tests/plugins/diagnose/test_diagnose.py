"""`manycast diagnose` on generated series, each made to have one property."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from statsmodels.tsa.seasonal import MSTL, STL
from statsmodels.tsa.stattools import adfuller

import manycast
from manycast_diagnose import diagnose
from support import spec, table

STEPS = np.arange(240)
WAVE = 10 * np.sin(2 * np.pi * STEPS / 12)


def examine(panel, data=None, freq="MS", **keys):
    return diagnose(manycast.read(spec(data=data), table(panel, freq)), **keys)


@pytest.fixture(scope="module")
def kinds():
    random = np.random.default_rng(0)

    def noise():
        return random.normal(size=240)

    series = {
        "seasonal": 100 + WAVE + noise(),
        "noise": 100 + noise(),
        "walk": 100 + noise().cumsum(),
        "growth": 100 + (1 + noise()).cumsum(),
        "sparse": (random.random(240) < 0.2) * 3.0,
        "lumpy": (random.random(240) < 0.2) * np.exp(1.5 * noise()),
        "widening": 100 + WAVE + noise() * (1 + STEPS / 40),
        "spiky": 100 + noise() + 15 * (STEPS % 53 == 9),
        "sticky": 100 + signal.lfilter([1], [1, -0.8], noise()),
        "exact": 100 + WAVE,
        "line": STEPS * 1.0,
        "flat": np.full(240, 5.0),
        "new": np.arange(4.0),
        "holes": np.where(STEPS % 3 == 2, noise(), np.nan),
        "stopped": np.where(STEPS < 100, 100 + WAVE + noise(), np.nan),
    }
    return series, examine(series, show=len(series))


@pytest.mark.parametrize(
    ("name", "grade", "words"),
    [
        ("seasonal", "high", "strong cycle of 12 steps"),
        ("noise", "low", "No clear cycle of 12 steps"),
        ("walk", "medium", "level moves"),
        ("growth", "high", "rises steadily"),
        ("sparse", "low", "are alike"),
        ("lumpy", "low", "vary widely"),
        ("widening", "high", "noise has grown"),
        ("spiky", "low", "spikes"),
        ("sticky", "medium", "recent values help"),
        ("exact", "high", "exact"),
        ("line", "high", "rises steadily"),
        ("flat", "high", "Always 5"),
        ("new", "unknown", "4 values"),
        ("holes", "unknown", "gaps: zero"),
        ("stopped", "high", "has stopped"),
    ],
)
def test_the_verdict_names_what_was_planted(kinds, name, grade, words):
    row = kinds[1].table.set_index("id").loc[name]
    assert row.forecastability == grade
    assert words in row.verdict


@pytest.mark.filterwarnings("ignore:adfuller currently returns")
def test_measures_match_the_libraries_called_directly(kinds):
    values, row = kinds[0]["seasonal"], kinds[1].table.set_index("id").loc["seasonal"]
    fit = STL(values, 12, seasonal=11).fit()
    detrended = values - fit.trend
    assert row.strength_12 == pytest.approx(1 - fit.resid.var() / detrended.var())
    assert row.adf_p == pytest.approx(adfuller(values - fit.seasonal)[1], rel=1e-4, abs=0)
    anova = stats.f_oneway(*detrended.reshape(-1, 12).T)
    assert row.season_p_12 == pytest.approx(anova.pvalue, rel=1e-4, abs=0)
    assert row.peak_period == pytest.approx(12)


def test_degenerate_series_can_be_drawn(kinds):
    shown = {one.name: one for one in kinds[1].shown}
    assert len(shown["id='exact'"].plot()) >= 5
    assert len(shown["id='new'"].plot()) == 1


def test_two_seasons_are_told_apart():
    hours = np.arange(24 * 7 * 6)
    daily, weekly = 10 * np.sin(2 * np.pi * hours / 24), 5 * np.sin(2 * np.pi * hours / 168)
    values = 50 + daily + weekly + np.random.default_rng(0).normal(size=len(hours))
    (shown,) = examine({"load": values}, freq="h").shown
    theirs = MSTL(values, periods=[24, 168]).fit()
    assert shown.parts.seasonal[168] == pytest.approx(theirs.seasonal[:, 1], abs=0.05)
    assert shown.parts.trend == pytest.approx(theirs.trend, abs=0.05)
    assert np.std(shown.parts.seasonal[24] - daily) < 0.7
    assert np.std(shown.parts.seasonal[168] - weekly) < 0.7
    assert "cycle of 24 steps and a strong cycle of 168" in shown.facts["verdict"]


def test_a_large_panel_is_sampled_and_says_so():
    series = {f"s{number}": number + np.arange(5.0) for number in range(50)}
    result = examine(series, limit=6, show=2)
    assert list(result.table.id[:2]) == ["s49", "s48"]
    assert result.table.id.nunique() == 6
    assert "Of 50 series, the 2 largest and 4 drawn at random" in str(result)
    assert list(examine(series, series=["s3", "s7"]).table.id) == ["s7", "s3"]
    with pytest.raises(manycast.InputError, match="limit: must be 1 or more"):
        examine(series, limit=0)


def test_integer_time_with_no_ids_or_with_an_id_named_like_a_measure():
    frame = pd.DataFrame({"date": STEPS, "y": WAVE + STEPS % 5})
    alone = diagnose(manycast.read(spec(data={"id": []}), frame))
    assert alone.table.peak_period[0] == pytest.approx(12)
    assert list(alone.shown[0].times) == list(STEPS)
    named = diagnose(manycast.read(spec(data={"id": "zeros"}), frame.assign(zeros="a"))).table
    assert (named["zeros"][0], named["zeros_"][0]) == ("a", np.mean(frame.y == 0))


def test_the_command_writes_a_table_and_a_page_where_ids_stay_text(cli, tmp_path, kinds):
    table({"</script><img src=x>": kinds[0]["seasonal"]}).to_csv("sales.csv", index=False)
    done = cli("diagnose", "sales.csv", "--id", "id", "--out", "table.csv", "--chart", "page.html")
    assert done.status == 0, done.err
    assert "High: 1 series" in done.out
    assert list(pd.read_csv("table.csv").forecastability) == ["high"]
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(word in page for word in ("PACF", "periodogram", "spectrogram", "&lt;img src=x&gt;"))
    assert "<img src=x>" not in page
    assert cli("diagnose", "sales.csv", "--out", "sales.csv").status == 2


def test_a_long_gap_in_noise_is_not_taken_for_a_moving_level():
    noise = np.random.default_rng(0).normal(100, 5, (15, 200))
    noise[:, 50:130] = np.nan
    found = diagnose(manycast.read(spec(), table(dict(enumerate(noise)), "D"))).table
    assert (found.level == "stable").sum() >= 12
    assert not (found.level == "moving").any()
    assert not found.verdict.str.contains("bell-shaped").any()
