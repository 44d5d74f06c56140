"""The values that a model gets as pictures."""

from collections.abc import Iterable

from agentcell.driver import Part
from agentcell.notebook.data.figures import figure_lines, figure_of, figure_png, is_figure
from agentcell.notebook.data.pictures.values import is_visual, visual_parts
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.text import lines_of


class Figure(Source):
    """A matplotlib figure, one of its Axes, or a grid of seaborn."""

    @classmethod
    def holds(cls, value: object) -> bool:
        return is_figure(value)

    @property
    def is_private(self) -> bool:
        return False

    def summary(self) -> str:
        return f"{len(self.value.axes)} axes" if figure_of(self.value) is self.value else ""

    def describe(self) -> Iterable[str | Part]:
        lines = list(figure_lines(self.value))
        return [*lines_of(lines, len(lines), "axes"), Part(mime="image/png", data=figure_png(self.value))]


class Visual(Source):
    """Any other chart, an image, a widget or a styled table."""

    @classmethod
    def holds(cls, value: object) -> bool:
        return is_visual(value)

    @property
    def is_private(self) -> bool:
        return False

    def describe(self) -> Iterable[Part]:
        return visual_parts(self.value)
