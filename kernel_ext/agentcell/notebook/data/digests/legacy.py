"""The digest that recordings of formats 1 and 2 hold of a variable. It is stored, so its bytes are fixed.

It has no way to say "unknown": whatever cannot be read faithfully gets a digest that equals no other.
"""

import datetime
import json
import secrets
from collections.abc import Iterable, Sequence
from decimal import Decimal
from types import MappingProxyType
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.digests.code import code_parts, is_code
from agentcell.notebook.data.digests.tables import BLOCK, data_parts
from agentcell.notebook.data.digests.walk import ATOMS, Parts, RawBytes, UnreadableError, Walk, pickled_parts
from agentcell.notebook.data.figures import figure_of, render
from agentcell.notebook.data.kinds import attempt, is_data, library_of

_PRINTABLE = {datetime.date, Decimal, complex}  # `str` says all that there is to say about these.
_REMOTE = {"dask", "dask_expr", "duckdb", "h5py", "ibis", "pyspark", "sqlalchemy", "zarr"}


def digest(value: object) -> str:
    """Return the digest of a value for comparing with an older recording. It never raises.

    A lazy polars frame is run. A value that holds a connection or the like gets a new digest every time.
    """
    return attempt(
        lambda: _LegacyWalk().digest(value).hex(), lambda _: f"unrepeatable-{secrets.token_hex(16)}"
    )


class _LegacyWalk(Walk):
    def parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if kind in (list, tuple):
            return _sequence(value)
        if kind in (bytes, bytearray):
            return kind.__name__, RawBytes(value)
        if kind in _PRINTABLE:
            return kind.__name__, str(value)
        if kind in (dict, MappingProxyType):
            return self.mapping_parts(value)
        if issubclass(kind, set | frozenset):
            return self.set_parts(value)
        return code_parts(value) if is_code(value) else _library_parts(value)


def _library_parts(value: Any) -> Iterable[object]:
    if is_data(value) or is_a(value, "pandas.Index", "numpy.generic"):
        return data_parts(value)
    # Any other object that has a figure may hold more than the figure shows.
    if library_of(value) == "seaborn" or is_a(value, "matplotlib.artist.Artist"):
        figure = figure_of(value)
        if figure is value:
            return "figure", RawBytes(render(figure, "rgba", 4000))
        if figure is not None:
            return "in a figure", figure, [axes is value for axes in figure.axes]
    if library_of(value) in _REMOTE:
        raise UnreadableError
    return pickled_parts(value)


def _sequence(items: Sequence[object]) -> Parts:
    yield type(items).__name__
    for start in range(0, len(items), BLOCK):
        block = items[start : start + BLOCK]
        kinds = set(map(type, block))
        if kinds <= ATOMS and (text := _json(block)):
            yield RawBytes(b"json" + text)
        elif len(kinds) == 1 and kinds <= _PRINTABLE:
            yield RawBytes(f"{kinds.pop().__name__} {' '.join(map(str, block))}".encode())
        else:
            yield from block


def _json(values: Sequence[object]) -> bytes | None:
    try:
        return json.dumps(values, ensure_ascii=False, check_circular=False).encode(errors="surrogatepass")
    except ValueError:  # An integer of thousands of digits.
        return None
