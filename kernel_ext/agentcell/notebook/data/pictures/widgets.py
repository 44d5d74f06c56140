"""The contents of a Jupyter widget as it stands now, which the page draws from its state."""

import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.figures import figure_of, figure_png
from agentcell.notebook.data.pictures.charts import chart_bundle

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

_MAX_PARTS = 30


def widget_bundles(bundle: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A MIME bundle for each part of the widget that an output shows. Empty if this kernel lacks it."""
    living = getattr(sys.modules.get("ipywidgets.widgets.widget"), "_instances", {})
    widget = living.get(bundle.get(WIDGET_VIEW, {}).get("model_id"))
    return [] if widget is None else list(islice(_bundles(widget), _MAX_PARTS))


def _bundles(widget: Any) -> Iterator[Mapping[str, Any]]:
    if chart := chart_bundle(widget.chart if is_a(widget, "altair.JupyterChart") else widget):
        yield chart
    elif figure_of(widget) is not None:
        yield {"image/png": figure_png(widget)}
    elif is_a(widget, "ipywidgets.Box") and not is_a(widget, "agentcell.notebook.Chat"):
        for child in widget.children:
            yield from _bundles(child)
    elif is_a(widget, "ipywidgets.Output"):
        yield from (each.get("data") or {"text/plain": each.get("text", "")} for each in widget.outputs)
    elif is_a(widget, "ipywidgets.Image") and widget.format != "url":
        yield {f"image/{widget.format}": bytes(widget.value)}
    elif is_a(widget, "ipywidgets.HTML", "ipywidgets.HTMLMath"):
        yield {"text/html": widget.value}
    else:
        yield {"text/plain": repr(widget)}
