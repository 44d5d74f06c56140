"""A walk over a graph of objects, which hashes each from the hashes of its parts."""

import copyreg
import hashlib
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

ATOMS = {str, int, float, bool, type(None)}
MAX_DEPTH = 100_000
_MAX_REVISITS = 100_000
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))

Parts = Iterator[object]
Visit = Generator[object, bytes, bytes]
"""The hashing of one object: it yields each part, is sent that part's hash, and returns its own."""


@dataclass(slots=True)
class RawBytes:
    """A contiguous buffer that is hashed as it is."""

    data: Any


@dataclass(slots=True)
class Cells:
    """A block of a table's cells. Remembering each of them would take more memory than the table does."""

    values: list[object]


class UnreadableError(Exception):
    """An error which says that no hash could stand for an object."""


class TooComplexError(Exception):
    """An error which says that a graph is too deep, or has too many paths, to be walked."""


class Walk(ABC):
    """One pass over a graph. It keeps a stack of its own, so Python's limit on recursion does not apply."""

    def __init__(self) -> None:
        # An entry holds its object too, or a temporary's id could pass to another.
        self._seen: dict[int, tuple[object, bytes]] = {}
        self._open: dict[int, int] = {}
        self._depth_in_sets = 0
        self._revisits = 0

    @abstractmethod
    def parts(self, value: Any) -> Iterable[object]:
        """Return what a value consists of. The first part tells kinds of value apart."""

    def hash_buffer(self, data: Any) -> bytes:
        """Return the hash of some `RawBytes`."""
        return hash_of(b"raw", data)

    def digest(self, value: object) -> bytes:
        """Return the hash of a value."""
        if found := self._known(value):
            return found
        stack = [self.visit(value)]
        answer: Any = None
        while stack:
            try:
                top = stack[-1]
                part = top.throw(answer) if isinstance(answer, BaseException) else top.send(answer)
            except StopIteration as done:
                stack.pop()
                answer = done.value
            except BaseException as error:
                stack.pop()
                if not stack:
                    raise
                answer = error
            else:
                stack.append(self.visit(part))
                answer = None
        return bytes(answer)

    def visit(self, value: Any) -> Visit:
        """Hash an object that has not been seen yet."""
        if len(self._open) >= MAX_DEPTH:
            raise TooComplexError
        key, state = id(value), hashlib.sha256()
        self._seen[key] = value, hash_of(b"cycle", b"%d" % len(self._seen))
        self._open[key] = len(self._open)
        try:
            for part in self.parts(value):
                if type(part) is RawBytes:
                    state.update(self.hash_buffer(part.data))
                elif type(part) is Cells:
                    with self._forgetting():
                        state.update((yield part.values))
                else:
                    state.update(self._known(part) or (yield part))
        except BaseException:
            self._seen.pop(key, None)
            raise
        finally:
            del self._open[key]
        self._seen[key] = value, state.digest()
        return state.digest()

    def _known(self, value: Any) -> bytes | None:
        """Return the hash of a value that needs no visit."""
        if type(value) in ATOMS:
            return hash_of(b"scalar", _atom(value))
        entry = self._seen.get(id(value))
        return entry and entry[1]

    def set_parts(self, members: Any) -> Iterable[object]:
        """Return the parts of a set of anything."""
        hashes = b"".join(sorted(self._unordered(members)))
        return "set", type(members), RawBytes(hashes), getattr(members, "__dict__", None)

    def mapping_parts(self, mapping: Any) -> Iterable[object]:
        """Return the parts of a dict with keys of any kind, in an order that is not that of insertion."""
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
        hashes = []
        try:
            for member in members:
                with self._forgetting():
                    hashes.append(self.digest(member))
                # A graph whose nodes keep their neighbours in sets has too many paths to follow them all.
                self._revisits += self._depth_in_sets > 3
        finally:
            self._depth_in_sets -= 1
        if self._revisits > _MAX_REVISITS:
            raise TooComplexError
        return hashes

    @contextmanager
    def _forgetting(self) -> Iterator[None]:
        known = len(self._seen)
        yield
        while len(self._seen) > known:
            self._seen.popitem()


def pickled_parts(value: Any) -> tuple[Any, ...]:
    """Return what pickle would save of an object. What pickle refuses, such as a socket, raises."""
    if type(value) in _VIEWS:
        return type(value).__name__, list(value)
    reducer: Any = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # Known by its name alone, as a function under `functools.cache` is.
        return "named", type(value), reduced, getattr(value, "__wrapped__", None)
    build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    entries = list(pairs or ()) if isinstance(value, OrderedDict) else dict(pairs or ())
    return "object", build, arguments, state, list(items or ()), entries


def hash_of(kind: bytes, data: Any) -> bytes:
    """Return the hash of a buffer, with a word in front that keeps kinds of buffer apart."""
    state = hashlib.sha256(kind)
    state.update(data)
    return state.digest()


def _atom(value: object) -> bytes:
    if type(value) is str:
        return b"'" + value.encode(errors="surrogatepass")
    return (hex(value) if type(value) is int else repr(value)).encode()
