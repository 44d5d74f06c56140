"""Matplotlib figures: how they are found, drawn and described."""

import io
from collections.abc import Iterator
from inspect import getattr_static
from typing import Any

from agentcell._libraries import is_a
from agentcell._text import plural
from agentcell.errors import UsageError
from agentcell.notebook.data.text import clip, listing

_SIDE = 1600
_DPI = 100  # Fixed, because a figure's own follows the screen that it was last shown on.


def figure_of(value: Any) -> Any:
    """Return the Figure that the value is, is an Axes of, or wraps. None if there is none."""
    if is_a(value, "matplotlib.figure.Figure"):
        return value
    if is_a(value, "matplotlib.axes.Axes", "matplotlib.figure.SubFigure"):
        return figure_of(value.figure)
    if is_a(value, "matplotlib.artist.Artist") or getattr_static(value, "figure", None) is None:
        return None
    # seaborn's `figure` is a property over `_figure`. Looking statically runs nobody's code.
    held = (getattr_static(value, name, None) for name in ("figure", "_figure", "fig", "_fig"))
    return next((each for each in held if is_a(each, "matplotlib.figure.Figure")), None)


def is_figure(value: object) -> bool:
    """Return whether the value is a matplotlib Figure or Axes, or a seaborn-style grid with a `.figure`."""
    return figure_of(value) is not None


def figure_png(value: object) -> bytes:
    """Draw a figure as a PNG of at most 1,600 pixels a side. An Axes gives its whole figure.

    Raises:
        UsageError: The value is not a figure.
    """
    figure = figure_of(value)
    if figure is None:
        raise UsageError(f"A {type(value).__name__} is not a matplotlib figure.")
    return render(figure, "png", _SIDE)


def render(figure: Any, form: str, side: int) -> bytes:
    """Draw all of a figure, with any legend that hangs over its edge, in at most `side` pixels a side."""
    if figure.get_layout_engine():  # Or the box would be that of a figure which was never laid out.
        figure.draw_without_rendering()
    box = figure.get_tightbbox().padded(0.1)
    image = io.BytesIO()
    figure.savefig(image, format=form, bbox_inches=box, dpi=min(_DPI, side / max(box.width, box.height)))
    return image.getvalue()


def figure_lines(value: Any) -> Iterator[str]:
    """Say what a figure shows, with a line for each Axes."""
    figure = figure_of(value)
    if title := figure.get_suptitle():
        yield f"Title: {clip(title, 200)!r}"
    for number, axes in enumerate(figure.axes):
        yield f"Axes {number}{' (this one)' if axes is value else ''}: " + "; ".join(_facts(axes))


def _facts(axes: Any) -> Iterator[str]:
    for place in ("left", "center", "right"):
        if title := axes.get_title(place):
            yield f"title {clip(title, 200)!r}"
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        low, high = axis.get_view_interval()
        label = f" {clip(axis.get_label_text(), 100)!r}" if axis.get_label_text() else ""
        # The limits of an axis of dates or categories are numbers that would only mislead.
        ticks = [text for tick in axis.get_ticklabels() if (text := tick.get_text())]
        numeric = type(axis.get_major_formatter()).__name__.startswith(("Scalar", "Log"))
        span = f"{low:.4g} to {high:.4g}, {axis.get_scale()}" if numeric else listing(ticks, 120)
        yield f"{name}{label} ({span})"
    drawn = {"line": axes.lines, "shape": axes.patches, "collection": axes.collections, "image": axes.images}
    yield ", ".join(plural(len(artists), noun) for noun, artists in drawn.items() if artists) or "empty"
    if legend := axes.get_legend():
        yield "legend " + listing([repr(clip(text.get_text(), 60)) for text in legend.get_texts()], 300)
