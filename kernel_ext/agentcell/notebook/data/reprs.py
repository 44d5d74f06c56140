"""Bounded reprs, which show any value in a fixed space however large or broken it is."""

import datetime
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.kinds import ARRAY, attempt, is_data, summary
from agentcell.notebook.data.text import clip, one_line

_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}", deque: "[]"}
_DEPTH = 6


def bounded_repr(value: object, limit: int) -> str:
    """Return a value's `repr`, cut at `limit` characters. It does not raise."""
    pieces = attempt(lambda: _take(_pieces(value, limit, 0), limit), lambda error: [_failure(value, error)])
    return clip("".join(pieces), limit)


def cell(value: Any, limit: int) -> str:
    """Format one cell of a table, on one line. Text is quoted, so that `1` and `'1'` can be told apart."""
    if is_a(value, "numpy.number", "numpy.bool_", "numpy.datetime64", "numpy.timedelta64"):
        return str(value)
    if issubclass(type(value), datetime.date | datetime.time | datetime.timedelta | Decimal) or is_a(
        value, "pandas.Period", "pandas.Interval"
    ):
        return one_line(str(value), limit)
    return one_line(bounded_repr(value, limit), limit)


def _take(pieces: Iterator[str], room: int) -> list[str]:
    taken = []
    for piece in pieces:
        taken.append(piece)
        room -= len(piece)
        if room < 0:
            break
    return taken


def _pieces(value: Any, limit: int, depth: int) -> Iterator[str]:
    """Yield a repr bit by bit, so that only the start of a huge container is ever visited."""
    kind = type(value)
    if kind in (str, bytes, bytearray):
        yield repr(value[:limit])
    elif is_a(value, "numpy.str_", "numpy.bool_", "numpy.integer", "numpy.float64"):
        yield from _pieces(value.item(), limit, depth)
    elif kind in _BRACKETS and value:
        yield from _container(value, limit, depth)
    elif is_a(value, ARRAY) and value.size <= 20:
        yield from _pieces(value.tolist(), limit, depth + 1) if depth < _DEPTH else "..."
    elif is_data(value):
        yield f"<{summary(value)}>"
    else:
        yield attempt(lambda: repr(value)[: limit + 1], lambda error: _failure(value, error))


def _container(value: Any, limit: int, depth: int) -> Iterator[str]:
    brackets = _BRACKETS[type(value)]
    yield brackets[0]
    for number, item in enumerate(value):
        if depth >= _DEPTH:
            yield "..."
            break
        if number:
            yield ", "
        yield from _pieces(item, limit, depth + 1)
        if type(value) is dict:
            yield ": "
            yield from _pieces(value[item], limit, depth + 1)
    yield ",)" if type(value) is tuple and len(value) == 1 else brackets[1]


def _failure(value: object, error: BaseException) -> str:
    return f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"
