"""The charts in an output: their specifications, and whether they need anything from outside."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from agentcell._libraries import is_a

CHARTS = ALTAIR, PLOTLY = "altair.TopLevelMixin", "plotly.basedatatypes.BaseFigure"

_MIME = re.compile(r"application/vnd\.(vegalite|vega|plotly)\.v\d+[.+]json")
_VEGA_SPEC = re.compile(r"(?:\}\)\(|\bspec = )(?=\{)")
"""What comes before it in Altair's default renderer, and in `Chart.to_html`."""
_PLOTLY_CALL = re.compile(r'Plotly\.newPlot\(\s*"[^"]*",\s*(?=\[)')
_COMMA = re.compile(r"\s*,\s*")
_PLOTLY_MAP = re.compile(r"choropleth.*|.*(geo|map|mapbox)")
_MAX_ROWS = 200_000
_ROWS = ("datasets", "values")


@dataclass(frozen=True)
class Chart:
    """Something to draw: a specification as JSON data, or the text of an SVG."""

    kind: Literal["vegalite", "vega", "plotly", "svg"]
    spec: Any

    @property
    def needs_outside(self) -> bool:
        """Whether it names a file or a URL for its data or images, or is a map, whose shapes are fetched."""
        if self.kind == "plotly":
            types = {str(trace.get("type")) for trace in self.spec.get("data", ())}
            if any(_PLOTLY_MAP.fullmatch(name) for name in types - {"heatmap", "treemap"}):
                return True
            sources = (value for key, value in _entries(self.spec) if key == "source")
            return any(isinstance(source, str) and not source.startswith("data:") for source in sources)
        return any(key == "url" for key, _ in _entries(self.spec))


def chart_bundle(value: Any) -> dict[str, Any]:
    """The MIME bundle of an Altair or Plotly chart. Of any other value it is empty."""
    if is_a(value, ALTAIR):
        # The user's own transformer may write the data to a file, or refuse more than 5,000 rows.
        with sys.modules["altair"].data_transformers.enable("default", max_rows=_MAX_ROWS):
            return {"application/vnd.vegalite.v6+json": value.to_dict(validate=False)}
    return {"application/vnd.plotly.v1+json": value.to_json()} if is_a(value, PLOTLY) else {}


def find_chart(bundle: Mapping[str, Any]) -> Chart | None:
    """The chart that a bundle holds under a MIME type of its own."""
    for mime, spec in bundle.items():
        if match := _MIME.fullmatch(mime):
            kind: Any = match[1]
            return Chart(
                kind, json.loads(spec if isinstance(spec, str) else json.dumps(spec, default=_plain))
            )
    return None


def charts_in_html(html: str) -> list[Chart]:
    """The charts that the scripts of Altair and Plotly would draw. No script is run."""
    charts, decode = [], json.JSONDecoder().raw_decode
    for match in _VEGA_SPEC.finditer(html) if "vegaEmbed" in html else ():
        with suppress(ValueError):
            spec = decode(html, match.end())[0]
            if "vega" in (schema := str(spec.get("$schema"))):
                charts.append(Chart("vegalite" if "vega-lite" in schema else "vega", spec))
    for match in _PLOTLY_CALL.finditer(html):
        with suppress(ValueError):
            data, end = decode(html, match.end())
            comma = _COMMA.match(html, end)
            charts.append(
                Chart("plotly", {"data": data, "layout": decode(html, comma.end())[0] if comma else {}})
            )
    return charts


def _plain(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _entries(node: object) -> Iterator[tuple[str, object]]:
    """The keys and values of a specification at any depth, but not of its rows, where any name may occur."""
    if isinstance(node, dict):
        for key, value in node.items():
            if key not in _ROWS:
                yield key, value
                yield from _entries(value)
    elif isinstance(node, list):
        for item in node:
            if isinstance(item, dict | list):
                yield from _entries(item)
