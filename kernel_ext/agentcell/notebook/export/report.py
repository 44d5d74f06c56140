"""A notebook as one page of questions, answers and charts. The page runs no script and loads nothing."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

import nh3

from agentcell._text import cut_middle
from agentcell.driver import Part
from agentcell.notebook.data import UNDRAWN, bundle_parts
from agentcell.notebook.data.pictures.charts import charts_in_html, find_chart
from agentcell.notebook.export.blocks import Block
from agentcell.notebook.export.cells import Output
from agentcell.notebook.views import html, markdown, style
from agentcell.notebook.views.code import code_block, printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_STYLE = f"""
body {{ max-width: 860px; margin: 32px auto; padding: 0 20px; font: 15px/1.55 system-ui, sans-serif;
  color-scheme: light dark; overflow-wrap: break-word }}
.prompt {{ margin: 32px 0 8px; padding: 8px 14px; border-radius: 8px; font-size: 16px; font-weight: 600;
  white-space: pre-wrap; background: rgba(47,127,219,0.14) }}
summary, footer {{ font-size: 12.5px; opacity: 0.7 }}
summary {{ cursor: pointer; {style.ONE_LINE} }}
details, .output {{ margin: 8px 0 }}
footer {{ margin-top: 40px; padding-top: 8px; border-top: {style.LINE} }}
.output {{ max-height: 640px; overflow: auto }}
.output pre {{ margin: 0; {style.MONO} }}
.output table {{ border-collapse: collapse; font-size: 13px }}
.output th, .output td {{ padding: 3px 10px; text-align: right; border-bottom: {style.LINE} }}
img {{ display: block; max-width: 100%; margin: 8px 0; background: white }}
"""
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_TEXT_AND_TABLES = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img", "area", "map"} | {"tfoot"},
    attributes={"th": {"colspan", "rowspan"}, "td": {"colspan", "rowspan"}, "a": {"href"}},
)
_OBJECT = re.compile(r"\[?<[^\n]*>\]?|Text\([^\n]*\)")
"""Such as `<Axes: >`, which stands beside a chart and says nothing."""
_NOT_DRAWN = "A chart is left out, since it could not be drawn. Interactive charts need `agentcell[charts]`."


def write_report(blocks: Sequence[Block], name: str) -> str:
    body = "\n".join(part for block in blocks for part in _block(block))
    return f"""\
<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(name.removesuffix(".ipynb"))}</title>
<style>{_STYLE}</style>
</head>
<body>
{body}
<footer>Exported by agentcell from {escape(name)}. The answers were written by a model.</footer>
</body>
</html>
"""


def _block(block: Block) -> Iterator[str]:
    match block.kind:
        case "prompt":
            yield f'<div class="prompt">{escape(block.text)}</div>'
        case "note":
            yield html.note(block.text, style.AMBER)
        case "answer" | "markdown":
            yield markdown.render(cut_middle(block.text, html.MAX_MESSAGE_CHARACTERS))
            for bundle in (block.node or {}).get("attachments", {}).values():
                yield _display(bundle)
        case "code" | "step":
            if block.text.strip():
                summary = "Code" if block.kind == "code" else "The agent's code"
                yield f"<details><summary>{summary}</summary>{code_block(block.text, 'python')}</details>"
            yield from map(_output, block.outputs)


def _output(output: Output) -> str:
    match output["output_type"]:
        case "stream":
            return _text("".join(output["text"]))
        case "error":
            return html.note(printable(f"{output['ename']}: {output['evalue']}"), style.RED)
    return _display(output["data"])


def _display(bundle: Mapping[str, Any]) -> str:
    texts = {mime: "".join(value) for mime, value in bundle.items() if not mime.endswith("json")}
    if mime := next((mime for mime in _IMAGES if mime in texts), None):
        return _image(mime, base64.b64encode(texts[mime].encode()).decode() if "svg" in mime else texts[mime])
    markup = texts.get("text/html", "")
    if find_chart(bundle) or charts_in_html(markup):
        return "".join(map(_chart_part, bundle_parts(bundle)))
    if "text/markdown" in texts:
        return markdown.render(texts["text/markdown"])
    if "<table" in markup or (nh3.clean(markup, tags=set()).strip() and "<iframe" not in markup):
        return f'<div class="output">{_TEXT_AND_TABLES.clean(markup)}</div>'
    if "<iframe" in markup or any(mime.startswith("application/vnd.") for mime in bundle):
        return html.note("An interactive output is left out.", style.GREY)
    plain = texts.get("text/latex") or texts.get("text/plain", "")
    return "" if _OBJECT.fullmatch(plain) else _text(plain)


def _chart_part(part: Part) -> str:
    if part.data:
        return _image(part.mime, part.base64)
    return html.note(_NOT_DRAWN, style.AMBER) if part.mime == UNDRAWN else ""


def _image(mime: str, data: str) -> str:
    return f'<img alt="A chart or an image" src="data:{mime};base64,{escape("".join(data.split()))}">'


def _text(text: str) -> str:
    shown = escape(cut_middle(printable(text), html.MAX_SHOWN_CHARACTERS).strip("\n"))
    return shown and f'<div class="output"><pre>{shown}</pre></div>'
