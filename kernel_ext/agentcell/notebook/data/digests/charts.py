"""The parts of a matplotlib figure: what it plots and its words, but no pixels, which differ by machine."""

from collections.abc import Iterable
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.digests.walk import Parts, UnreadableError
from agentcell.notebook.data.figures import figure_of


def chart_parts(value: Any) -> Iterable[object]:
    """Return the parts of a figure, of something in one, or of a grid of seaborn's."""
    figure = figure_of(value) or figure_of(value.figure)
    if figure is None:
        raise UnreadableError
    if figure is value:
        return "figure", figure.get_suptitle(), [list(_plotted(axes)) for axes in figure.axes]
    return type(value), figure, [axes is value for axes in figure.axes]


def _plotted(axes: Any) -> Parts:
    yield [axes.get_title(place) for place in ("left", "center", "right")]
    for axis in (axes.xaxis, axes.yaxis):
        categories = getattr(axis.units, "_mapping", ())
        is_fixed = is_a(axis.get_major_locator(), "matplotlib.ticker.FixedLocator")
        labels = axis.get_major_formatter().format_ticks(axis.get_majorticklocs()) if is_fixed else []
        yield axis.get_label_text(), axis.get_scale(), list(map(str, categories)), labels
    yield [_numbers(line.get_xydata()) for line in axes.lines]
    yield _numbers([number for patch in axes.patches for number in _corners(patch)])
    yield [_numbers(image.get_array()) for image in axes.images]
    for each in axes.collections:
        outlines = [_numbers(path.vertices) for path in each.get_paths()] if each.get_array() is None else []
        yield _numbers(each.get_offsets()), _numbers(each.get_array()), outlines
    legend = axes.get_legend()
    yield [text.get_text() for text in (*axes.texts, *(legend.get_texts() if legend else ()))]


def _corners(patch: Any) -> Any:
    if is_a(patch, "matplotlib.patches.FancyArrowPatch"):  # Its outline is in pixels.
        return ()
    return patch.get_patch_transform().transform(patch.get_path().vertices).flat


def _numbers(values: Any) -> object:
    """Return an array without the last digits of its numbers, which depend on the order of a sum."""
    import numpy as np

    if values is None:
        return None
    numbers: Any = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    fraction, exponent = np.frexp(numbers)
    return np.ldexp(fraction.round(10), exponent)
