"""The filter for what the sandbox displays. Only text, pixels and HTML that runs and loads nothing pass."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import nh3

from agentcell._text import cut_middle, encodable
from agentcell.agents.inputs.images import image_type, is_small_image
from agentcell.notebook.views import markdown

_MAX_TEXT_CHARACTERS = 200_000
_MAX_HTML_CHARACTERS = 2_000_000
_LOOKS = {"color", "background-color", "font-weight", "font-style", "text-align", "text-decoration"}
_HTML = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"a", "img", "area", "map"} | {"tfoot"},
    clean_content_tags={"script", "style", "svg", "math", "iframe", "template", "noscript"},
    attributes={"*": {"style"}, "th": {"colspan", "rowspan"}, "td": {"colspan", "rowspan"}},
    filter_style_properties=_LOOKS,
)
_FRAME = '<div class="mathjax_ignore tex2jax_ignore">{}</div>'
"""A formula could hold a link."""


def inert_display(bundle: Mapping[str, Any]) -> dict[str, str]:
    """A display from the sandbox, as it may reach the page and the model. Its metadata never does."""
    texts = {mime: encodable(text) for mime, text in bundle.items() if isinstance(text, str)}
    written = texts.get("text/markdown") or texts.get("text/plain", "")
    if written.startswith("<IPython.") and "application/json" in bundle:
        written = json.dumps(bundle["application/json"], indent=1)
    elif written.startswith("<IPython."):
        written = texts.get("text/latex", written)
    plain = {"text/plain": cut_middle(written, _MAX_TEXT_CHARACTERS)}
    for mime in ("image/png", "image/jpeg"):
        with suppress(KeyError, ValueError):
            if image_type(image := base64.b64decode(texts[mime])) == mime and is_small_image(image):
                return {**plain, mime: base64.b64encode(image).decode()}
    html = markdown.render(plain["text/plain"]) if "text/markdown" in texts else texts.get("text/html", "")
    html = _HTML.clean(html) if len(html) <= _MAX_HTML_CHARACTERS else ""
    return {**plain, "text/html": _FRAME.format(html)} if nh3.clean(html, tags=set()).strip() else plain
