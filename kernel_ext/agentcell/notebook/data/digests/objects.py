"""How the instances of a class are read for their version: what counts, and what is left alone."""

import enum
import functools
import io
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from agentcell.notebook.data.digests.code import CODE_TYPES, definition_parts
from agentcell.notebook.data.digests.libraries import library_reader, volatile_attributes
from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.data.digests.sequences import Reader
from agentcell.notebook.data.digests.walk import UnreadableError, pickled_parts

# The state of their objects is a plan or an address, and the data that it leads to may have changed.
_REMOTE = (
    *("boto3", "botocore", "dask", "dask_expr", "datafusion", "deltalake", "distributed"),
    *("duckdb", "_duckdb"),
    *("fsspec", "google.cloud", "h5py", "ibis", "modin", "netCDF4", "polars.lazyframe", "pyarrow._dataset"),
    *("pyarrow._dataset_parquet", "pyarrow._fs", "pyspark", "ray", "snowflake", "sqlalchemy", "zarr"),
)
# Their objects are small values or plain containers.
_VALUES = {"argparse", "builtins", "collections", "datetime", "decimal", "fractions", "functools", "types"}
_VALUES |= {"uuid", "zoneinfo"}
_CONTAINERS = (list, tuple, dict, set, frozenset, bytes, bytearray)


@dataclass(frozen=True)
class Reading:
    """The way to read the instances of one class."""

    reader: Reader
    record: bool = False
    """Whether they are a few fields each, so that many of them are best read as columns."""
    sealed: bool = False
    """Whether they are a library's own affair, which is known either whole or not at all."""


def reading_of(kind: type) -> Reading:
    """Return the way to read the instances of a class."""
    if issubclass(kind, CODE_TYPES):
        return Reading(definition_parts)
    if reader := library_reader(kind) or _standard_reader(kind):
        return Reading(reader, record=issubclass(kind, enum.Enum | PurePath))
    libraries = [cls for cls in kind.__mro__[:-1] if is_library(cls.__module__)]
    if any(map(_is_handle, libraries)):
        return Reading(_refuse)
    volatile = frozenset(_cached_attributes(kind)) | volatile_attributes(kind)
    if not libraries:
        return Reading(functools.partial(_attributes, volatile), record=True)
    sealed = kind in libraries and kind.__module__ not in _VALUES and not _is_time(kind)
    record = not sealed and kind not in _CONTAINERS and not issubclass(kind, set | frozenset)
    return Reading(functools.partial(_pickled, volatile), record=record, sealed=sealed)


def _is_time(kind: type) -> bool:
    return kind.__name__ in {"Timestamp", "Timedelta", "Period", "NaTType", "NAType"}


def _standard_reader(kind: type) -> Reader | None:
    if issubclass(kind, enum.Enum):
        return lambda member: ("member", kind, member._name_, member._value_)
    if issubclass(kind, PurePath) and kind.__module__.partition(".")[0] == "pathlib":
        here = os.path.join(os.getcwd(), "")  # noqa: PTH109, PTH118 (text is faster)
        return lambda path: _path(str(path), here)
    if kind in (io.StringIO, io.BytesIO):
        return lambda buffer: (kind, buffer.getvalue(), buffer.tell())
    return None


def _path(path: str, here: str) -> Iterable[object]:
    """Return the parts of a path. One in the working folder is the same in a colleague's copy of that."""
    inside = (path + os.sep).startswith(here)
    return "path", inside, path[len(here) :] if inside else path


def _is_handle(cls: type) -> bool:
    """Tell whether a library's class leads to data that it does not hold, or that reading would use up."""
    if f"{cls.__module__}.".startswith(tuple(f"{module}." for module in _REMOTE)) or cls is type(os.environ):
        return True
    return not vars(cls).keys().isdisjoint({"__next__", "__anext__", "__exit__", "__aexit__", "cursor"})


def _refuse(value: object) -> Iterable[object]:
    raise UnreadableError


def _cached_attributes(kind: type) -> Iterable[str]:
    """Yield the attributes that `functools.cached_property` and its like fill on first use."""
    for cls in kind.__mro__:
        for name, member in vars(cls).items():
            maker = type(member)
            if hasattr(maker, "__get__") and any(
                word in maker.__name__.lower() for word in ("cached", "lazy")
            ):
                yield name


def _attributes(volatile: frozenset[str], value: object) -> Iterable[object]:
    """Return the parts of an instance of the user's own class. Its `__getstate__` might leave some out."""
    return "instance", type(value), _without(volatile, object.__getstate__(value))


def _pickled(volatile: frozenset[str], value: object) -> Iterable[object]:
    # Each kernel seeds these anew. Whatever holds one, such as a distribution of SciPy's, is no different.
    for module, name in (("random", "_inst"), ("numpy.random.mtrand", "_rand")):
        if value is getattr(sys.modules.get(module), name, None):
            return "shared", module
    parts = pickled_parts(value)
    return (*parts[:3], _without(volatile, parts[3]), *parts[4:]) if parts[0] == "object" else parts


def _without(volatile: frozenset[str], state: Any) -> object:
    """Drop attributes from an object's state: its `__dict__`, that and its slots, or pydantic's form."""
    if not volatile:
        return state or None if type(state) is dict else state
    if type(state) is tuple:
        return tuple(_without(volatile, part) if type(part) is dict else part for part in state)
    if type(state) is not dict:
        return state
    kept = {name: value for name, value in state.items() if name not in volatile}
    if "__dict__" in kept:
        kept["__dict__"] = _without(volatile, kept["__dict__"])
    return kept or None
