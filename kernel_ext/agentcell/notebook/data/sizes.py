"""An estimate of the memory that a value holds. It reads no table's data, and samples long containers."""

import sys
from itertools import islice
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.data.kinds import ARRAY, FRAMES, POLARS, SERIES, attempt

_SAMPLE = 100
_MAX_DEPTH = 3


def size_of(value: object) -> int:
    """The bytes of a value, roughly. A Python object in a table or an array counts as its pointer."""
    return attempt(lambda: _size(value, _MAX_DEPTH), lambda _: 0)


def describe_size(size: float) -> str:
    for factor, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if size >= factor:
            return f"{size / factor:,.1f} {unit}".replace(".0 ", " ")
    return f"{size:.0f} bytes"


def _size(value: Any, depth: int) -> int:
    if is_a(value, "pandas.DataFrame"):
        return int(value.memory_usage().sum())
    if is_a(value, "pandas.Series"):
        return int(value.memory_usage())
    if is_a(value, *POLARS):
        return int(value.estimated_size())
    if is_a(value, ARRAY, *FRAMES, *SERIES, "pandas.Index", "xarray.DataArray", "xarray.Dataset"):
        return int(value.nbytes)
    own, kind = sys.getsizeof(value), type(value)
    if depth and issubclass(kind, list | tuple | set | frozenset | dict) and value:
        sample = list(islice(value.values() if isinstance(value, dict) else value, _SAMPLE))
        return own + sum(_size(each, depth - 1) for each in sample) * len(value) // len(sample)
    if depth and (
        not is_library(kind.__module__) or is_a(value, "scipy.sparse.spmatrix", "scipy.sparse.sparray")
    ):
        return own + _size(getattr(value, "__dict__", None), depth)
    return own
