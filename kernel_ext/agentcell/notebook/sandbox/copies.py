"""The file that carries a copy of a value into the sandbox. Nothing ever comes back in this form.

It is a pickle, and then its arrays' memory, which the sandbox maps instead of reading it.
"""

import mmap
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from types import FunctionType
from typing import Any, BinaryIO

import cloudpickle  # type: ignore[import-untyped]

from agentcell._libraries import is_a, is_subclass
from agentcell.notebook.data import version_of
from agentcell.notebook.data.databases.connections import IbisBackend
from agentcell.notebook.data.digests.code import globals_read
from agentcell.notebook.data.kinds import PANDAS
from agentcell.notebook.data.reprs import UNSHOWN

_ALIGNMENT = 64
_MAX_KEYS = 200


class TooLargeError(Exception):
    """The error for a value past the limit. Its argument is the value's size."""


class RemoteValueError(Exception):
    """The error for a value that holds a connection or a plan, whose pickle may hold a password."""


def write_copy(value: Any, path: Path, namespace: dict[str, Any], limit: int) -> tuple[list[int], set[str]]:
    """Returns the sizes of the file's parts, and the globals that the value's functions refer to."""
    buffers: list[pickle.PickleBuffer] = []
    with path.open("wb") as file:
        pickler = _Pickler(file, namespace, buffers.append)
        pickler.dump(value)
        parts = [buffer.raw() for buffer in buffers]
        sizes = [file.tell(), *map(len, parts)]
        if sum(sizes) > limit:
            raise TooLargeError(sum(sizes))
        for part in parts:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(part)
    return sizes, pickler.globals


def layout_of(value: Any, depth: int = 3) -> str:
    """What code can see of a value, and its version leaves aside: the order of keys, and unused levels."""
    if depth and isinstance(value, dict):
        return version_of([(key, layout_of(x, depth - 1)) for key, x in islice(value.items(), _MAX_KEYS)])
    is_table = is_a(value, *PANDAS)
    return repr([getattr(labels, "levshape", None) for labels in value.axes]) if is_table else ""


def read_copy(file: BinaryIO, sizes: Sequence[int]) -> Any:
    """Make the value anew, in the sandbox. Changing it leaves the file as it is."""
    memory, parts, start = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)), [], 0
    for size in sizes:
        parts.append(memory[start : start + size])
        start += size + -size % _ALIGNMENT
    return pickle.loads(parts[0], buffers=parts[1:])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that sends the notebook's functions without their globals, of which some may be private."""

    def __init__(self, file: BinaryIO, namespace: dict[str, Any], take: Callable[[Any], None]) -> None:
        super().__init__(file, protocol=5, buffer_callback=take)
        self.globals: set[str] = set()
        self._namespace = namespace
        self._is_remote: Callable[[type], bool] = cache(
            lambda kind: is_subclass(kind, *UNSHOWN, *IbisBackend.CLASSES)
        )

    def reducer_override(self, value: Any) -> Any:
        if self._is_remote(type(value)):
            raise RemoteValueError
        if type(value) is not FunctionType or value.__globals__ is not self._namespace:
            return super().reducer_override(value)
        self.globals.update(globals_read(value.__code__))
        fields = {name: getattr(value, name) for name in ("__defaults__", "__kwdefaults__", "__qualname__")}
        return _function, (value.__code__, value.__name__, value.__closure__), (vars(value), fields)


def _function(code: Any, name: str, closure: Any) -> FunctionType:
    return FunctionType(code, vars(sys.modules["__main__"]), name, None, closure)
