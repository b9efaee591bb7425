"""What `impact` returns."""

from os import PathLike
from typing import Any

from manycast_analysis.page import save_page
from manycast_analysis.values import outline
from manycast_impact import page, words
from manycast_impact.summary import Summary


class Impact(Summary):
    """The estimated effect of an intervention. Print it, plot it, or read `Summary`'s fields."""

    def plot(self) -> Any:
        """Return a Plotly figure of the counterfactual and the pointwise and cumulative effects."""
        return page.figure(self)

    def save_chart(self, path: str | PathLike[str]) -> None:
        """Write the findings and the figure as one HTML file that works offline."""
        save_page(path, words.headline(self), page.sections(self))

    def __repr__(self) -> str:
        opening = "\n".join([words.headline(self), *words.findings(self)])
        return "\n\n".join([opening, *outline(words.sections(self))])
