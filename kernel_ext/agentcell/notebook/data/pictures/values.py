"""The values that are meant to be looked at: charts, images and styled tables."""

import sys
from typing import Any

from agentcell._libraries import is_a
from agentcell.agents.inputs.images import encode_image
from agentcell.driver import Part
from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.data.pictures.bundles import bundle_parts

_ALTAIR = "altair.TopLevelMixin"
_PLOTLY = "plotly.basedatatypes.BaseFigure"
_PILLOW = "PIL.Image.Image"
_STYLER = "pandas.io.formats.style.Styler"
_IMAGE, _SVG = "IPython.core.display.Image", "IPython.core.display.SVG"
_MAX_CHART_ROWS = 200_000


def is_visual(value: object) -> bool:
    """Whether the value is an Altair or Plotly chart, a Pillow or IPython image, or a pandas Styler."""
    return is_a(value, _ALTAIR, _PLOTLY, _PILLOW, _STYLER, _IMAGE, _SVG)


def visual_parts(value: object) -> list[Part]:
    """What a model gets of a value for which `is_visual` holds. Only an interrupt is raised."""
    return attempt(lambda: _parts(value), lambda error: [Part(f"Reading it raised {type(error).__name__}.")])


def _parts(value: Any) -> list[Part]:
    if is_a(value, _PILLOW):
        return [Part(f"{value.width} x {value.height} pixels, mode {value.mode}"), encode_image(value)]
    if is_a(value, _STYLER):
        shape = "{:,} rows x {:,} columns".format(*value.data.shape)
        return [Part(shape), *bundle_parts({"text/html": value.to_html(max_rows=60, max_columns=30)})]
    if is_a(value, _ALTAIR):
        # The user's own transformer may write the data to a file, or refuse more than 5,000 rows.
        with sys.modules["altair"].data_transformers.enable("default", max_rows=_MAX_CHART_ROWS):
            spec = value.to_dict(validate=False)
        return bundle_parts({"application/vnd.vegalite.v6+json": spec})
    if is_a(value, _PLOTLY):
        return bundle_parts({"application/vnd.plotly.v1+json": value.to_json()})
    if not value.data:
        return [Part("It refers to a file or a URL, which is not loaded for you.")]
    return bundle_parts({"image/svg+xml" if is_a(value, _SVG) else "image/png": value.data})
