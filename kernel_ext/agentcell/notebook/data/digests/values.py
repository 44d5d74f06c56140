"""The version of any value, by which a replay notices that its data has changed."""

import functools
import warnings
from collections.abc import Iterable
from types import CodeType, MappingProxyType
from typing import Any

import xxhash

from agentcell.notebook.data.digests.objects import Reading, reading_of
from agentcell.notebook.data.digests.sequences import Reader, in_order, sequence_parts
from agentcell.notebook.data.digests.versions import UNKNOWN, make_version
from agentcell.notebook.data.digests.walk import (
    RawBytes,
    TooComplexError,
    UnreadableError,
    Visit,
    Walk,
    hash_of,
)
from agentcell.notebook.data.kinds import attempt

_LONG_BYTES = 4096
_UNREADABLE = hash_of(b"unreadable", b"")


def version_of(value: object) -> str:
    """Return a short text that stands for all of a value in any process, for `compare_versions`.

    Types count, so `1`, `1.0` and `"1"` differ. The order of a set or a dict does not, as with `==`. A
    connection, a lazy table, a generator or an open file is left untouched, and makes the version unknown;
    whatever is beside it in a container still counts. It never raises.
    """
    with warnings.catch_warnings(action="ignore"):
        return attempt(lambda: _VersionWalk().version(value), lambda _: UNKNOWN)


class _VersionWalk(Walk):
    def __init__(self) -> None:
        super().__init__()
        self._reading_of = functools.cache(reading_of)
        self._depth_in_libraries = 0
        self._whole = True
        self._bytecode = False

    def version(self, value: object) -> str:
        digest = self.digest(value)
        if digest == _UNREADABLE:
            return UNKNOWN
        return make_version(digest, whole=self._whole, bytecode=self._bytecode)

    def parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if kind is list or kind is tuple:
            return sequence_parts(value, self._record_reader)
        if kind is bytes or kind is bytearray:
            return kind.__name__, RawBytes(value)
        if kind is dict or kind is MappingProxyType:
            keys = in_order(value)
            return self.mapping_parts(value) if keys is None else ("dict", keys, [*map(value.get, keys)])
        if issubclass(kind, set | frozenset):
            members = in_order(value) if kind in (set, frozenset) else None
            return self.set_parts(value) if members is None else (kind.__name__, members)
        self._bytecode |= kind is CodeType
        return self._reading(kind).reader(value)

    def hash_buffer(self, data: Any) -> bytes:
        """Hash a long buffer with XXH3. SHA-256 would take a second for each gigabyte, in every step."""
        is_long = memoryview(data).nbytes >= _LONG_BYTES
        return hash_of(b"long", xxhash.xxh3_128_digest(data)) if is_long else super().hash_buffer(data)

    def visit(self, value: Any) -> Visit:
        """Hash an object, or give the mark of an unreadable one.

        A library's object that holds something unreadable is unreadable as a whole: the rest of a client or a
        connection is its bookkeeping, which changes with every use.
        """
        sealed = self._reading(type(value)).sealed
        self._depth_in_libraries += sealed
        try:
            return (yield from super().visit(value))
        except (KeyboardInterrupt, GeneratorExit, TooComplexError):
            raise
        except BaseException:  # A panic in polars is no Exception, and nor is a stray `sys.exit`.
            if self._depth_in_libraries > sealed:
                raise UnreadableError from None
            self._whole = False
            return _UNREADABLE
        finally:
            self._depth_in_libraries -= sealed

    def _known(self, value: Any) -> bytes | None:
        # A cycle counts by its length, which does not depend on what else has been seen.
        if (depth := self._open.get(id(value))) is not None:
            return hash_of(b"cycle", b"%d" % (len(self._open) - depth))
        return super()._known(value)

    def _reading(self, kind: Any) -> Reading:
        return self._reading_of(kind)

    def _record_reader(self, kind: type) -> Reader | None:
        reading = self._reading(kind)
        return reading.reader if reading.record else None
