"""Which places each series keeps the holidays of."""

import re
from collections.abc import Sequence

import holidays
import numpy as np

from manycast import InputError, Panel, suggest

_OF_COUNTRIES = "countries="
_SAYS_COUNTRY = re.compile(r"countr|ctry|cntry|(?<![a-z])(nation|pays|pa[ií]s|paese)(?![a-z])")


def places_of(entries: Sequence[str], history: Panel) -> list[tuple[str, ...]]:
    """Per series, its places.

    An entry is a place; a column that holds one; or `COUNTRY-REGION`, where either is a column.
    """
    columns = [_places(entry, history) for entry in entries]
    return [tuple(sorted(set(row))) for row in zip(*columns, strict=True)]


def refuse_ambiguous(entries: Sequence[str], history: Panel) -> None:
    """Ask about a column whose codes are countries, and also regions of one country."""
    for entry in entries:
        texts = _texts(entry, history)
        if texts is None or _SAYS_COUNTRY.search(entry.lower()):
            continue
        if hosts := _countries_with(texts):
            codes = sorted(set(texts))[:3]
            names = [_english_name(code) for code in codes]
            raise InputError(
                f"column {entry!r} holds {', '.join(codes)}, which may be countries "
                f"({', '.join(names)}) or regions of {' or '.join(hosts)}. Write "
                f"`holidays: {hosts[0]}-{entry}` for regions of {hosts[0]}, or "
                f"`holidays: {_OF_COUNTRIES}{entry}` for countries."
            )


def _texts(name: str, history: Panel) -> list[str] | None:
    """Per series, its value in an id or static column. None if there is no such column."""
    if name in history.keys:
        return [str(value) for value in history.keys[name]]
    if name not in history.static:
        return None
    labels = history.categories.get(name)
    return [
        "" if np.isnan(value) else labels[int(value)] if labels else f"{value:g}"
        for value in history.static[name]
    ]


def _places(entry: str, history: Panel) -> list[str]:
    column = entry.removeprefix(_OF_COUNTRIES)
    texts = _texts(column, history)
    if texts is None:
        country, _, region = entry.partition("-")
        countries, regions = _texts(country, history), _texts(region, history)
        if countries is None and regions is None:
            try:
                return [_place(entry)] * len(history)
            except InputError as error:
                raise InputError(f"{error} A column of places must be an id or static.") from None
        column = country if regions is None else region
        pairs = zip(
            countries or [country] * len(history), regions or [region] * len(history), strict=True
        )
        texts = ["-".join(pair) for pair in pairs]
    places = {}
    for text in dict.fromkeys(texts):
        try:
            places[text] = _place(text)
        except InputError as error:
            hint = "".join(
                f" If these are regions of {host}, write `holidays: {host}-{column}`."
                for host in _countries_with(texts)[:1]
            )
            name = history.name(texts.index(text))
            raise InputError(f"column {column!r}, {name}: {error}{hint}") from None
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


def _countries_with(regions: Sequence[str]) -> list[str]:
    """Those that have all these regions; first the US, whose codes are oftenest written alone."""
    wanted = {region.strip().upper() for region in regions}
    listed = holidays.list_supported_countries(include_aliases=False)
    hosts = [code for code, own in listed.items() if wanted <= {name.upper() for name in own}]
    return sorted(hosts, key=lambda code: code != "US")


def _english_name(code: str) -> str:
    """As the library names a country's class: Canada, or SouthAfrica."""
    kind = type(holidays.country_holidays(code.strip().upper()))
    return kind.__mro__[1].__name__
