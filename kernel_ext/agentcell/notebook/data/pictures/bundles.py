"""A Jupyter MIME bundle as the parts that a model gets."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcell._text import cut_middle, encodable
from agentcell.agents.inputs.images import ImageError, fit_image
from agentcell.driver import Part
from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.data.pictures.accounts import account
from agentcell.notebook.data.pictures.charts import Chart, charts_in_html, find_chart
from agentcell.notebook.data.pictures.export import ExportError, export
from agentcell.notebook.data.pictures.html_text import html_text
from agentcell.notebook.data.pictures.widgets import widget_bundles
from agentcell.notebook.data.text import LIMIT

UNDRAWN = "text/x-undrawn"
"""The type of the note that stands in for the picture of a chart."""

_MAX_PICTURES = 4
"""Of one piece of HTML."""
_UNSEEN = "[An interactive output was shown to the user. You cannot see it.]"
_AS_IT_BEGAN = "[That is how an interactive output began. You cannot see it, nor how it has changed since.]"
_HIDDEN_COLUMNS = "┆ … "
"""The plain text of a polars table has eight columns, and the HTML that the person sees has them all."""
_PLACEHOLDER = re.compile(r"\s*(<.*>)?\s*")
"""Such as `<IPython.core.display.HTML object>`."""
_EMBEDDED_IMAGE = re.compile(
    r"""<img\b[^<>]*?\bsrc=["']?data:(image/[\w+]+);base64,\s*([\w+/=\s]+)""", re.IGNORECASE
)
_EMBEDDED_SVG = re.compile(r"<svg\b(?:(?!<svg\b).)*?</svg>", re.DOTALL)


def bundle_parts(bundle: Mapping[str, Any], *, draw: bool = True) -> list[Part]:
    """What a model gets of one output: text, and images within the providers' limits.

    A chart gives an account of itself and then its picture, or an `UNDRAWN` part that says why there is none.
    Drawing it blocks for a second or more, and an interrupt ends that. Nothing else is raised.

    Args:
        bundle: The output's data by MIME type, as IPython publishes it or as a notebook file holds it.
        draw: Whether charts are drawn.
    """

    def read() -> Iterator[Part]:
        for item in _contents(bundle):
            yield from (Part(account(item)), _picture(item, draw)) if isinstance(item, Chart) else [item]

    parts = attempt(
        lambda: list(read()), lambda error: [Part(f"[Reading this raised {type(error).__name__}.]")]
    )
    return [replace(part, text=encodable(part.text)) for part in parts if part.data or part.text]


def _contents(bundle: Mapping[str, Any]) -> Sequence[Part | Chart]:
    if inside := widget_bundles(bundle):
        return [item for each in inside for item in _contents(each)]
    for mime, image in bundle.items():
        if mime.startswith("image/") and mime != "image/svg+xml" and image:
            return [_image(image)]
    if chart := find_chart(bundle):
        return [chart]
    if svg := _text(bundle.get("image/svg+xml")):
        return [Chart("svg", svg)]
    html = _text(bundle.get("text/html"))
    if charts := charts_in_html(html):
        return _html(html, charts)
    return _written(bundle, html)


def _written(bundle: Mapping[str, Any], html: str) -> Sequence[Part | Chart]:
    """The form that reads best. A library's own plain text is shorter than its HTML, and says as much."""
    plain = _text(bundle.get("text/plain"))
    is_interactive = any(mime.startswith("application/vnd.") for mime in bundle)
    if markdown := _text(bundle.get("text/markdown")):
        return [Part(markdown)]
    if not (_PLACEHOLDER.fullmatch(plain) or (html and _HIDDEN_COLUMNS in plain)):
        return [Part(f"{plain}\n{_AS_IT_BEGAN}" if is_interactive else plain)]
    if latex := _text(bundle.get("text/latex")):
        return [Part(latex)]
    if parts := html and _html(html, []):
        return parts
    if "application/json" in bundle:
        text = json.dumps(bundle["application/json"], ensure_ascii=False, default=str)
        return [Part(cut_middle(text, LIMIT))]
    return [Part(_UNSEEN if is_interactive else plain)]


def _html(html: str, charts: list[Chart]) -> list[Part | Chart]:
    markup = re.sub(r"(?is)<script\b.*?(?:</script>|\Z)", "", html)
    pictures: list[Chart | str] = [*charts, *(Chart("svg", svg) for svg in _EMBEDDED_SVG.findall(markup))]
    for mime, data in _EMBEDDED_IMAGE.findall(markup):
        pictures.append(Chart("svg", _text(base64.b64decode(data))) if "svg" in mime else data)
    parts: list[Part | Chart] = [Part(text)] if (text := html_text(markup)) else []
    parts += [each if isinstance(each, Chart) else _image(each) for each in pictures[:_MAX_PICTURES]]
    if len(pictures) > _MAX_PICTURES:
        parts.append(Part(f"[{len(pictures) - _MAX_PICTURES} more pictures left out]"))
    if re.search(r"(?i)<(iframe|video|audio|canvas)\b", markup):
        parts.append(Part(_UNSEEN))
    if re.search(r"""(?i)<img\b[^<>]*?\bsrc=(?!["']?data:)""", markup):
        parts.append(Part("[It shows an image from a file or a URL, which is not loaded for you.]"))
    return parts


def _image(image: Any) -> Part:
    try:
        return fit_image(image if isinstance(image, bytes) else base64.b64decode(_text(image)))
    except ValueError as error:
        return Part(f"[An image is left out: it {error if isinstance(error, ImageError) else 'is damaged'}.]")


def _picture(chart: Chart, draw: bool) -> Part:
    reason = "it was not drawn"
    try:
        if draw:
            return export(chart)
    except ExportError as error:
        reason = str(error)
    return Part(f"[That is an account, not a picture: {reason}. You have not seen how it looks.]", UNDRAWN)


def _text(value: Any) -> str:
    """A notebook file holds text as a list of lines."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "".join(value) if isinstance(value, list) else str(value or "")
