"""The values that are meant to be looked at: charts, images and styled tables."""

from inspect import getattr_static
from typing import Any

from agentcell._libraries import is_a
from agentcell.agents.inputs.images import encode_image
from agentcell.driver import Part
from agentcell.notebook.data.figures import figure_lines, figure_of, figure_png
from agentcell.notebook.data.kinds import ARRAY, attempt
from agentcell.notebook.data.pictures.bundles import bundle_parts
from agentcell.notebook.data.pictures.charts import CHARTS, chart_bundle
from agentcell.notebook.data.pictures.widgets import WIDGET_VIEW

_WIDGET = "ipywidgets.DOMWidget"
_SEABORN_PLOT = "seaborn._core.plot.Plot"
_PILLOW = "PIL.Image.Image"
_STYLER = "pandas.io.formats.style.Styler"
_IMAGE, _SVG = "IPython.core.display.Image", "IPython.core.display.SVG"


def is_visual(value: object) -> bool:
    """Whether the value is a chart, an image, a widget or a pandas Styler. A matplotlib figure is not."""
    kinds = *CHARTS, _SEABORN_PLOT, _WIDGET, _PILLOW, _STYLER, _IMAGE, _SVG
    return is_a(value, *kinds) or _held_figure(value) is not None


def visual_parts(value: object) -> list[Part]:
    """What a model gets of a value for which `is_visual` holds. Only an interrupt is raised."""
    return attempt(lambda: _parts(value), lambda error: [Part(f"Reading it raised {type(error).__name__}.")])


def _parts(value: Any) -> list[Part]:
    if is_a(value, _PILLOW):
        return [Part(f"{value.width} x {value.height} pixels, mode {value.mode}"), encode_image(value)]
    if is_a(value, _STYLER):
        shape = "{:,} rows x {:,} columns".format(*value.data.shape)
        return [Part(shape), *bundle_parts({"text/html": value.to_html(max_rows=60, max_columns=30)})]
    if chart := chart_bundle(value):
        return bundle_parts(chart)
    if is_a(value, _WIDGET):
        return bundle_parts({WIDGET_VIEW: {"model_id": value.model_id}})
    if is_a(value, _SEABORN_PLOT):
        return bundle_parts({"image/png": value._repr_png_()[0]})
    if (figure := _held_figure(value)) is not None:
        return [Part("\n".join(figure_lines(figure))), Part(mime="image/png", data=figure_png(figure))]
    if not value.data:
        return [Part("It refers to a file or a URL, which is not loaded for you.")]
    return bundle_parts({"image/svg+xml" if is_a(value, _SVG) else "image/png": value.data})


def _held_figure(value: Any) -> Any:
    """The figure of an array of Axes, as `plt.subplots` gives, or of a scikit-learn display."""
    if is_a(value, ARRAY):
        return figure_of(value.flat[0]) if value.dtype.kind == "O" and value.size else None
    return figure_of(getattr_static(value, "figure_", None))
