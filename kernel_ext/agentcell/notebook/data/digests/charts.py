"""The parts of a matplotlib figure."""

from collections.abc import Iterable
from typing import Any

from agentcell.notebook.data.digests.walk import RawBytes
from agentcell.notebook.data.figures import figure_of, render


def chart_parts(value: Any) -> Iterable[object]:
    """Return the parts of a figure, of something in one, or of a grid of seaborn's."""
    figure = figure_of(value) or figure_of(value.figure)
    if figure is value:
        return "figure", RawBytes(render(figure, "rgba", 4000))
    return type(value), figure, [axes is value for axes in figure.axes]
