"""What reading a table finds, for a tool that helps to write its spec."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from manycast.contract.errors import pluralize
from manycast.contract.panel import Panel
from manycast.contract.spec import DataSpec
from manycast.data.read import examine
from manycast.data.summary import describe_span
from manycast.engine.loaded import LoadedSpec
from manycast.registry.spec_file import SpecLike


@dataclass(frozen=True)
class Survey:
    """As much as could be worked out about a table, and what is still in question."""

    data: DataSpec
    """With the keys that were worked out."""
    notes: Sequence[str]
    problems: Sequence[str]
    unused: Mapping[str, bool]
    """The columns with values but no role, and whether each holds numbers."""
    history: Panel | None
    """None if a problem stopped the reading, and then `summary` is too."""
    summary: str | None
    """Such as `4 series, daily, 2024-01-01 to 2024-12-31; season 7.`"""


def survey(spec: SpecLike, *, plugins: Iterable[object] = ()) -> Survey:
    """Read a spec's table, and list its problems instead of raising them.

    It raises `InputError` only if the spec is wrong or the table cannot be opened.
    """
    spec, folder, registry = LoadedSpec.of(spec, plugins)
    found = examine(spec, registry, folder, list_unused=True)
    read, report = found.data, found.report
    if found.roles is None:
        report.refuse()
    summary = f"{pluralize(len(read.history), 'series')}, {describe_span(read)}." if read else None
    history, roles = read.history if read else None, found.roles or spec.data
    return Survey(roles, report.notes, report.problems, found.unused, history, summary)
