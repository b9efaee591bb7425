"""From one series' measures to how forecastable it is, and why, in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manycast_diagnose.parts import Parts

GRADES = {
    "high": "has a clear pattern to forecast from",
    "medium": "has some pattern, and much that is chance",
    "low": "is mostly chance, or mostly zeros",
    "unknown": "has too little data to say",
}


def judge(facts: Mapping[str, Any], parts: Parts) -> dict[str, str]:
    """Grade how forecastable a series is from its measures, and say why."""
    # STL finds some season even in noise, so a strength counts only if the test agrees.
    seasons = {
        period: facts[f"strength_{period}"]
        for period in parts.seasonal
        if facts[f"season_p_{period}"] < 0.001 and facts[f"strength_{period}"] >= 0.3
    }
    level = _level(facts)
    if facts["demand"] in ("intermittent", "lumpy") and max(seasons.values(), default=0) < 0.64:
        sizes = "vary widely" if facts["demand"] == "lumpy" else "are alike"
        return {
            "forecastability": "low",
            "level": level,
            "verdict": f"Zero at {facts['zeros']:.0%} of steps, and the other values {sizes}. "
            "Totals over several steps or series are easier to forecast than single steps.",
        }
    is_strong = max(seasons.values(), default=0) >= 0.64
    if (is_strong and facts["entropy"] < 0.7) or (level == "trending" and facts["entropy"] < 0.5):
        grade = "high"
    else:
        grade = "medium" if seasons or facts["entropy"] < 0.85 else "low"
    sentences = [_seasons(seasons, list(parts.seasonal)), _trend(level, parts), *_warnings(facts)]
    return {"forecastability": grade, "level": level, "verdict": " ".join(filter(None, sentences))}


def _level(facts: Mapping[str, Any]) -> str:
    if "drift_p" not in facts:
        return "stable"
    if facts["drift_p"] < 0.01:
        return "trending"
    returns, stays = facts.get("adf_p", np.nan) < 0.05, facts.get("kpss_p", np.nan) > 0.05
    return "unclear" if returns != stays else "stable" if stays else "moving"


def _seasons(strengths: Mapping[int, float], tried: Sequence[int]) -> str:
    if not strengths:
        return f"No clear cycle of {' or '.join(map(str, tried))} steps." if tried else ""
    cycles = [
        f"a {'strong' if strength >= 0.64 else 'mild'} cycle of {period} steps"
        for period, strength in strengths.items()
    ]
    return f"It has {' and '.join(cycles)}."


def _trend(level: str, parts: Parts) -> str:
    direction = "rises" if parts.trend[-1] > parts.trend[0] else "falls"
    return {
        "trending": f"It {direction} steadily.",
        "moving": "Its level moves over time, so distant steps are much less certain.",
        "stable": "It keeps returning to one level.",
        "unclear": "Its level may be shifting slowly.",
    }[level]


def _warnings(facts: Mapping[str, Any]) -> list[str]:
    if "ljung_box_p" not in facts:
        return ["The pattern is exact, with no noise."]
    lines = []
    # Smoothing itself leaves some negative correlation, which says nothing of the series.
    if facts["ljung_box_p"] < 0.01 and facts["remainder_acf1"] > 0.3:
        lines.append("Surprises last several steps, so recent values help.")
    if facts["variance_p"] < 0.01 and not 2 / 3 < facts["spread_ratio"] < 1.5:
        change = "grown" if facts["spread_ratio"] > 1 else "shrunk"
        lines.append(f"Its noise has {change} over time.")
    if facts["normality_p"] < 0.001:
        lines.append("Its noise is not bell-shaped: look for spikes.")
    return lines
