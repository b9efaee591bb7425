"""A place's holidays, each under a name that is the same every year."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import holidays
import numpy as np

_LANGUAGE = "en_US"
# The library's templates for a name, such as "%s (estimated)". They differ by country and language.
_OBSERVED = ("observed_estimated_label", "observed_label_before", "observed_label")
_ESTIMATED = "estimated_label"


class Holiday(NamedTuple):
    """A public holiday on one date."""

    name: str
    is_observed: bool
    """Whether the date is a day off in lieu of the holiday."""


def holidays_of(places: Iterable[str], years: range) -> dict[np.datetime64, Holiday]:
    """The holiday on each date.

    Of two on one date, it is the one whose own date that is, then the one with more days in that
    year, such as a festival of several days, and then the first by name.
    """
    found = {pair for place in places for pair in _of_place(place, years)}
    days = Counter((day.year, one.name) for day, one in found if not one.is_observed)

    def rank(pair: tuple[date, Holiday]) -> tuple[bool, int, str]:
        day, one = pair
        return one.is_observed, -days[day.year, one.name], one.name

    return {np.datetime64(day, "D"): one for day, one in sorted(found, key=rank, reverse=True)}


def _of_place(place: str, years: range) -> list[tuple[date, Holiday]]:
    country, _, region = place.partition("-")
    plain = holidays.country_holidays(country)
    # With no language named, the library would follow the machine's locale.
    language = _LANGUAGE if _LANGUAGE in plain.supported_languages else plain.default_language
    days = holidays.country_holidays(country, region or None, years, language=language)
    # The longest first, since "%s (estimated)" may also match "%s (observed) (estimated)".
    templates = sorted(
        ((_template(days, key), key in _OBSERVED) for key in (*_OBSERVED, _ESTIMATED)),
        key=lambda pair: -len(pair[0]),
    )
    substituted = _template(days, "substituted_label")
    return [
        (day, _unmarked(name, templates, substituted))
        for day in days
        for name in days.get_list(day)
    ]


def _template(days: holidays.HolidayBase, key: str) -> str:
    return str(days.tr(getattr(days, key, "%s")))


def _unmarked(name: str, templates: list[tuple[str, bool]], substituted: str) -> Holiday:
    # A working day swapped for a weekend is named after the date that it was swapped for.
    if _inside(substituted, name):
        return Holiday(substituted % "another day", False)
    for template, is_observed in templates:
        if inner := _inside(template, name):
            found = _unmarked(inner, templates, substituted)
            return Holiday(found.name, found.is_observed or is_observed)
    return Holiday(name, False)


def _inside(template: str, name: str) -> str | None:
    """What stands for the template's `%s` in the name, if the template adds anything to it."""
    match = re.fullmatch(re.escape(template).replace("%s", "(.+)"), name)
    return match[1] if match and template != "%s" else None
