"""Which places each series keeps the holidays of, and what those holidays are."""

from collections.abc import Iterable, Sequence

import holidays
import numpy as np

from manycast import InputError, Panel, suggest

_LANGUAGE = "en_US"


def places_of(entries: Sequence[str], history: Panel) -> list[tuple[str, ...]]:
    """Per series, its places. An entry is a place, or a column that holds one."""
    columns = [_column(entry, history) for entry in entries]
    return [tuple(sorted(set(row))) for row in zip(*columns, strict=True)]


def _column(entry: str, history: Panel) -> list[str]:
    if entry in history.keys:
        texts = [str(value) for value in history.keys[entry]]
    elif entry in history.static:
        labels = history.categories.get(entry)
        texts = [
            "" if np.isnan(value) else labels[int(value)] if labels else f"{value:g}"
            for value in history.static[entry]
        ]
    else:
        try:
            return [_place(entry)] * len(history)
        except InputError as error:
            raise InputError(f"{error} A column of places must be an id or static.") from None
    places = {}
    for text in dict.fromkeys(texts):
        try:
            places[text] = _place(text)
        except InputError as error:
            name = history.name(texts.index(text))
            raise InputError(f"column {entry!r}, {name}: {error}") from None
    return [places[text] for text in texts]


def _place(text: str) -> str:
    """The place as the library spells it."""
    country, _, region = text.strip().partition("-")
    country, known = country.upper(), _countries()
    if country not in known:
        raise InputError(
            f"{text!r} is not a country with known holidays. Write its ISO 3166 code, such as US, "
            "or DE-BY for a region."
        )
    regions = {name.upper(): name for name in known[country]}
    if region and region.upper() not in regions:
        raise InputError(f"{country} has no region {region!r}. {suggest(region, known[country])}")
    return f"{country}-{regions[region.upper()]}" if region else country


def _countries() -> dict[str, list[str]]:
    return holidays.list_supported_countries()


def holidays_of(places: Iterable[str], years: range) -> dict[np.datetime64, str]:
    """Each holiday's date and name. Where two fall on one date, the name that sorts first."""
    found: dict[np.datetime64, str] = {}
    for place in places:
        country, _, region = place.partition("-")
        plain = holidays.country_holidays(country)
        # With no language named, the library would follow the machine's locale.
        language = _LANGUAGE if _LANGUAGE in plain.supported_languages else plain.default_language
        days = holidays.country_holidays(country, region or None, years, language=language)
        for day in days:
            date, name = np.datetime64(day, "D"), min(days.get_list(day))
            found[date] = min(name, found.get(date, name))
    return found
