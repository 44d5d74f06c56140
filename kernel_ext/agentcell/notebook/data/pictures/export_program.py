"""The program that draws `chart.json` as `chart.png`, or says in `error.txt` why it cannot.

It imports nothing of agentcell, so as to start quickly. Each exporter is kept from loading what a chart
names, whatever `Chart.needs_outside` has missed.
"""

import asyncio
import json
import re
import socket
import sys
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_SIDE = 1600
_SVG = "http://www.w3.org/2000/svg"
_XLINK = "http://www.w3.org/1999/xlink"
_EMBEDDED_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "em": 16, "ex": 8}
_PAGE_POLICY = (
    "default-src 'none'; script-src file: 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src data: blob:; worker-src blob:"
)


def _draw(kind: str, spec: Any) -> bytes:
    if kind == "plotly":
        return asyncio.run(_plotly(spec))
    if kind != "svg":  # By way of SVG, since the direct export loads the files and URLs of image marks.
        spec = getattr(import_module("vl_convert"), f"{kind}_to_svg")(spec, allowed_base_urls=[])
    return _svg(spec)


def _svg(text: str) -> bytes:
    if "xmlns:xlink" not in text:  # Inside HTML, an SVG needs no namespaces.
        text = text.replace("<svg", f'<svg xmlns:xlink="{_XLINK}"', 1)
    root = ElementTree.fromstring(text.strip())
    if root.tag == "svg":
        root.set("xmlns", _SVG)
    for element in root.iter():
        for name, value in list(element.items()):
            is_inside = value.startswith("#") and not element.tag.lower().endswith("image")
            if name.endswith("href") and not (is_inside or _EMBEDDED_IMAGE.match(value)):
                del element.attrib[name]
    box = [float(number) for number in root.get("viewBox", "").replace(",", " ").split()][2:] or [500, 500]
    side = max(_length(root.get("width"), box[0]), _length(root.get("height"), box[1]))
    scale = min(1.5, _SIDE / side)
    return bytes(import_module("vl_convert").svg_to_png(ElementTree.tostring(root, "unicode"), scale=scale))


def _length(text: str | None, otherwise: float) -> float:
    match = re.fullmatch(r"([\d.]+(?:e\+?\d+)?)([a-z]*)", (text or "").strip())
    return float(match[1]) * _PIXELS.get(match[2], 1) if match else otherwise


async def _plotly(spec: Any) -> bytes:
    kaleido = import_module("kaleido")
    page = kaleido.PageGenerator(mathjax=False)  # MathJax would come from the network.
    page.header += f'<meta http-equiv="Content-Security-Policy" content="{_PAGE_POLICY}">'
    layout = spec.get("layout") or {}
    width, height = layout.get("width") or 800, layout.get("height") or 500
    options = {"format": "png", "width": width, "height": height, "scale": min(1, _SIDE / max(width, height))}
    with socket.socket() as closed:  # Chrome's own requests go to a port that is ours, and never listens.
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        async with kaleido.Kaleido(page_generator=page, proxy_server=proxy) as browser:
            return bytes(await browser.calc_fig({"data": spec.get("data", []), "layout": layout}, options))


def _main() -> None:
    try:
        Path("chart.png").write_bytes(_draw(*json.loads(Path("chart.json").read_bytes())))
    except Exception as error:
        if type(error).__name__ == "ChromeNotFoundError":
            reason = "drawing it needs Chrome or Chromium, which the user can install"
        else:
            reason = f"its exporter failed ({' '.join(str(error).split())[:200] or type(error).__name__})"
        Path("error.txt").write_text(reason, "utf-8", "replace")
        sys.exit(1)


if __name__ == "__main__":
    _main()
