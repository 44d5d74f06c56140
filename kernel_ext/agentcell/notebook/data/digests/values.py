"""The digest of any value, which covers all of it. By it a replay notices that its data has changed.

A wrong "same" answers a question from stale data, while a wrong "different" only asks the model again. So
whatever cannot be read faithfully gets a digest that equals no other.
"""

import copyreg
import datetime
import hashlib
import json
import secrets
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from types import MappingProxyType
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.digests.code import code_parts, is_code
from agentcell.notebook.data.digests.tables import BLOCK, RawBytes, data_parts
from agentcell.notebook.data.figures import figure_of, render
from agentcell.notebook.data.kinds import attempt, is_data, library_of

_JSON = {str, int, float, bool, type(None)}
_PRINTABLE = {datetime.date, Decimal, complex}  # `str` says all that there is to say about these.
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
# Their state is a plan or an address, and the data that it leads to may have changed.
_REMOTE = {"dask", "dask_expr", "duckdb", "h5py", "ibis", "pyspark", "sqlalchemy", "zarr"}
_MAX_REVISITS = 100_000


class _UnfaithfulError(Exception):
    """An error which says that no digest could stand for all of a value."""


def digest(value: object) -> str:
    """Return a digest of all of a value, the same for equal data in any process. It never raises.

    Types count, so `1`, `1.0` and `"1"` differ. The order of a set or a dict does not, as with `==`. A lazy
    frame is run. A value that holds a connection, a generator or the like gets a new digest every time.
    """
    return attempt(lambda: _Walk().digest(value).hex(), lambda _: f"unrepeatable-{secrets.token_hex(16)}")


class _Walk:
    """One pass over a graph of objects, each of which is hashed from the hashes of its parts."""

    def __init__(self) -> None:
        # An entry holds its object too, or a temporary's id could pass to another.
        self._seen: dict[int, tuple[object, bytes]] = {}
        self._depth_in_sets = 0
        self._revisits = 0

    def digest(self, value: Any) -> bytes:
        if type(value) in _JSON:
            return _hash(b"scalar", _scalar(value))
        if id(value) not in self._seen:
            # Until it is done, a cycle that leads back here finds its place in the walk.
            self._seen[id(value)] = value, _hash(b"cycle", b"%d" % len(self._seen))
            state = hashlib.sha256()
            for part in self._parts(value):
                state.update(_hash(b"raw", part.data) if type(part) is RawBytes else self._part(part))
            self._seen[id(value)] = value, state.digest()
        return self._seen[id(value)][1]

    def _part(self, part: object) -> bytes:
        if type(part) is not _Cells:
            return self.digest(part)
        with self._forgetting():  # Remembering every cell would take more memory than the table does.
            return self.digest(part.values)

    def _parts(self, value: Any) -> Iterable[object]:
        """Return what a value consists of. The first part tells kinds of value apart."""
        kind = type(value)
        if kind in (list, tuple):
            return self._sequence(value)
        if kind in (bytes, bytearray):
            return kind.__name__, RawBytes(value)
        if kind in _PRINTABLE:
            return kind.__name__, str(value)
        if kind in (dict, MappingProxyType):
            return self._mapping(value)
        if issubclass(kind, set | frozenset):
            members = b"".join(sorted(self._unordered(value)))
            return "set", kind, RawBytes(members), getattr(value, "__dict__", None)
        if is_code(value):
            return code_parts(value)
        return self._library_parts(value)

    def _library_parts(self, value: Any) -> Iterable[object]:
        if is_data(value) or is_a(value, "pandas.Index", "numpy.generic"):
            return (_Cells(part) if type(part) is list else part for part in data_parts(value))
        # Any other object that has a figure may hold more than the figure shows.
        if library_of(value) == "seaborn" or is_a(value, "matplotlib.artist.Artist"):
            figure = figure_of(value)
            if figure is value:
                return "figure", RawBytes(render(figure, "rgba", 4000))
            if figure is not None:
                return "in a figure", figure, [axes is value for axes in figure.axes]
        if library_of(value) in _REMOTE:
            raise _UnfaithfulError
        return _state(value)

    def _sequence(self, items: Sequence[object]) -> Iterator[object]:
        yield type(items).__name__
        for start in range(0, len(items), BLOCK):
            block = items[start : start + BLOCK]
            kinds = set(map(type, block))
            if kinds <= _JSON and (text := _json(block)):
                yield RawBytes(b"json" + text)
            elif len(kinds) == 1 and kinds <= _PRINTABLE:
                yield RawBytes(f"{kinds.pop().__name__} {' '.join(map(str, block))}".encode())
            else:
                yield from block

    def _mapping(self, mapping: Any) -> Iterable[object]:
        if set(map(type, mapping)) in ({str}, {int}):
            keys = sorted(mapping)
            return "dict", keys, [mapping[key] for key in keys]
        pairs = sorted(zip(self._unordered(mapping), mapping.values(), strict=True), key=lambda pair: pair[0])
        return "dict", RawBytes(b"".join(key for key, _ in pairs)), [value for _, value in pairs]

    def _unordered(self, members: Iterable[object]) -> list[bytes]:
        """Hash each member as if it came first, so that the order in which they come leaves no trace."""
        for kind in sorted(set(map(type, members)), key=lambda kind: kind.__qualname__):
            self.digest(kind)  # Once, rather than for each member.
        self._depth_in_sets += 1
        digests = []
        for member in members:
            with self._forgetting():
                digests.append(self.digest(member))
                # A graph whose nodes keep their neighbours in sets has too many paths to follow them all.
                self._revisits += self._depth_in_sets > 3
        self._depth_in_sets -= 1
        if self._revisits > _MAX_REVISITS:
            raise _UnfaithfulError
        return digests

    @contextmanager
    def _forgetting(self) -> Iterator[None]:
        known = len(self._seen)
        yield
        while len(self._seen) > known:
            self._seen.popitem()


class _Cells:
    def __init__(self, values: list[object]) -> None:
        self.values = values


def _state(value: Any) -> Iterable[object]:
    """Return what pickle would save of an object.

    What pickle refuses, such as a socket or a generator, raises.
    """
    if type(value) in _VIEWS:
        return type(value).__name__, list(value)
    reducer: Any = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # Known by its name alone, as a function under `functools.cache` is.
        return "named", type(value), reduced, getattr(value, "__wrapped__", None)
    build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    entries = list(pairs or ()) if isinstance(value, OrderedDict) else dict(pairs or ())
    return "object", build, arguments, state, list(items or ()), entries


def _json(values: Sequence[object]) -> bytes | None:
    """Encode plain values as JSON, which is fast, or return `None` if that fails.

    JSON tells `1`, `1.0`, `true` and `"1"` apart, and has only one NaN.
    """
    try:
        return json.dumps(values, ensure_ascii=False, check_circular=False).encode(errors="surrogatepass")
    except ValueError:  # An integer of thousands of digits.
        return None


def _scalar(value: object) -> bytes:
    if type(value) is str:
        return b"'" + value.encode(errors="surrogatepass")
    return (hex(value) if type(value) is int else repr(value)).encode()


def _hash(kind: bytes, data: Any) -> bytes:
    state = hashlib.sha256(kind)
    state.update(data)
    return state.digest()
