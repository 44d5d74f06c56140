"""A chart in a few lines of text: its marks, its axes and its data."""

import base64
import json
import math
import re
import struct
from collections import Counter
from collections.abc import Iterator
from html import unescape
from typing import Any

from agentcell._text import plural
from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.data.pictures.charts import Chart
from agentcell.notebook.data.text import clip, fitting, listing, one_line

_ROOM = 2000
_LISTED = 12
"""The most values that are given one by one."""
_NAMES = {
    "vegalite": "A Vega-Lite chart",
    "vega": "A Vega chart",
    "plotly": "A Plotly chart",
    "svg": "An SVG",
}
_PLOTLY_ARRAYS = (
    *("x", "y", "z", "labels", "parents", "values", "r", "theta", "lat", "lon", "locations"),
    *("open", "high", "low", "close", "value"),
)
_PACKED = {"i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I", "f4": "f", "f8": "d"}


def account(chart: Chart) -> str:
    """Describe a chart in about 2,000 characters at most."""
    read = {"plotly": _plotly, "svg": _svg}.get(chart.kind, _vega)
    lines = attempt(lambda: list(dict.fromkeys(read(chart.spec))), lambda _: ["It is malformed."])
    shown = fitting((clip(line, 600) for line in lines), _ROOM)
    rest = [f"{plural(len(lines) - len(shown), 'more line')} left out."] if len(shown) < len(lines) else []
    return "\n".join([f"{_NAMES[chart.kind]}.", *shown, *rest])


def _vega(spec: Any) -> Iterator[str]:
    views = list(_views(spec))
    for view in views:
        if title := _title(view):
            yield f"Title: {title}"
        if mark := view.get("mark") or ("from" in view and view.get("type")):
            yield f"Mark: {mark.get('type') if isinstance(mark, dict) else mark}"
        for channel, encoding in view.get("encoding", {}).items():
            yield f"- {channel}: {_compact(encoding)}"
        for key in ("facet", "repeat", "transform", "encode", "axes"):
            if key in view:
                yield f"{key.capitalize()}: {_compact(view[key])}"
    yield from _vega_data(spec, views)


def _vega_data(spec: Any, views: list[Any]) -> Iterator[str]:
    named = json.dumps([{key: view[key] for key in view.keys() - {"data", "datasets"}} for view in views])
    for view in views:
        sources = view.get("data") or []
        for source in sources if isinstance(sources, list) else [sources]:
            rows = source.get("values") or spec.get("datasets", {}).get(source.get("name"))
            if "url" in source:
                yield "Data: from a file or a URL, not loaded"
            elif isinstance(rows, list):
                yield from _rows(rows, named)


def _views(view: Any) -> Iterator[Any]:
    yield view
    for key in ("layer", "concat", "hconcat", "vconcat", "marks"):
        for child in view.get(key, ()):
            yield from _views(child)
    if "spec" in view:
        yield from _views(view["spec"])


def _rows(rows: list[Any], named: str) -> Iterator[str]:
    """Altair embeds a whole table. Only the columns that the chart names are told."""
    yield f"Data: {plural(len(rows), 'row')}"
    records = [row for row in rows if isinstance(row, dict)]
    for column in records[0] if records else ():
        if json.dumps(column) in named:
            yield f"- {one_line(column, 60)}: {_values([row.get(column) for row in records])}"


def _plotly(spec: Any) -> Iterator[str]:
    layout = spec.get("layout") or {}
    if title := _title(layout):
        yield f"Title: {title}"
    if frames := spec.get("frames"):
        yield f"An animation of {plural(len(frames), 'frame')}. This is only the first."
    for name, axis in layout.items():
        if re.fullmatch(r"[xy]axis\d*", name):
            facts = [_title(axis), *(f"{key} {axis[key]}" for key in ("type", "range") if key in axis)]
            if any(facts):
                yield f"{name}: {', '.join(filter(None, facts))}"
    for number, trace in enumerate(spec.get("data", ()), 1):
        facts = [trace.get("type", "scatter"), trace.get("mode"), trace.get("name") and repr(trace["name"])]
        arrays = [f"{key}: {_values(_flat(trace[key]))}" for key in _PLOTLY_ARRAYS if key in trace]
        yield "; ".join([f"Trace {number}: {', '.join(filter(None, facts))}", *arrays])


def _flat(array: Any) -> list[Any]:
    """The values of a nested list, or of one of Plotly's packed arrays."""
    if isinstance(array, dict) and "bdata" in array:
        packed = struct.iter_unpack(f"<{_PACKED[array['dtype'][:2]]}", base64.b64decode(array["bdata"]))
        return [value for (value,) in packed]
    return [value for item in array for value in _flat(item)] if isinstance(array, list) else [array]


def _svg(svg: str) -> Iterator[str]:
    shapes = Counter(re.findall(r"<(path|rect|circle|ellipse|line|polyline|polygon|image)\b", svg))
    if shapes:
        yield "Shapes: " + ", ".join(plural(count, shape) for shape, count in shapes.items())
    texts = (unescape(text).strip() for text in re.findall(r"<(?:text|tspan|title)\b[^<>]*>([^<]+)", svg))
    if labels := [repr(clip(text, 60)) for text in dict.fromkeys(texts) if text]:
        yield f"Text: {listing(labels, 550)}"


def _values(values: list[Any]) -> str:
    if len(values) <= _LISTED:
        return ", ".join(map(_value, values))
    count = plural(len(values), "value")
    present = [value for value in values if value is not None]
    if all(isinstance(value, int | float) for value in present):
        numbers = [value for value in present if math.isfinite(value)]
        return f"{count} from {_value(min(numbers))} to {_value(max(numbers))}" if numbers else "all missing"
    distinct = list(dict.fromkeys(map(_value, present)))
    shown = distinct if len(distinct) <= _LISTED else [*distinct[:4], "...", distinct[-1]]
    return f"{count}, {len(distinct):,} distinct: {', '.join(shown)}"


def _value(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else one_line(repr(value), 40)


def _title(holder: Any) -> str:
    title = holder.get("title")
    text = title.get("text") if isinstance(title, dict) else title
    return one_line(repr(text), 200) if text else ""


def _compact(value: object) -> str:
    return clip(
        json.dumps(value, ensure_ascii=False).replace('"', "").removeprefix("{").removesuffix("}"), 300
    )
