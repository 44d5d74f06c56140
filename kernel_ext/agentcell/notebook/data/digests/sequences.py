"""The parts of a list, taken a column at a time.

Visiting each of 50,000 records takes sixty times as long as pickling them. So a block of a list is split by
type, records are turned into columns, and each column of plain values is encoded in one call.
"""

import datetime
import marshal
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from decimal import Decimal
from itertools import chain, repeat
from operator import attrgetter, itemgetter, length_hint, methodcaller
from typing import Any
from uuid import UUID

from agentcell.notebook.data.digests.walk import ATOMS, Parts, RawBytes

Reader = Callable[[Any], Iterable[object]]
"""A function that returns the parts of any instance of one class."""

_PLAIN = ATOMS | {bytes}
_AS_PLAIN: dict[type, Callable[[Any], Any]] = {
    datetime.date: datetime.date.toordinal,
    datetime.timedelta: attrgetter("days", "seconds", "microseconds"),
    Decimal: str,
    UUID: attrgetter("int"),
}
"""For each class, a plain value that says all about an instance."""
_BLOCK = 2048
_FEWEST = 8
_MAX_LEVELS = 12
_MAX_CELLS_PER_ITEM = 200
_MAX_TEXT = 1 << 26
_NAN = float("nan")


def sequence_parts(items: Sequence[object], record_reader: Callable[[type], Reader | None]) -> Parts:
    """Yield the parts of a list or tuple.

    Args:
        items: The list.
        record_reader: Gives the reader of a class whose instances may be turned into columns.
    """
    yield RawBytes(b"%s %d" % (type(items).__name__.encode(), len(items)))
    for start in range(0, len(items), _BLOCK):
        block = items[start : start + _BLOCK]
        if len(block) < _FEWEST:
            yield from block
            continue
        try:
            parts = list(_Splitter(len(block), record_reader).parts(block, 0))
        except Exception:  # The items are large, lead back to each other, or hold something unreadable.
            parts = list(block)
        yield from parts


def in_order(members: Collection[Any]) -> list[Any] | None:
    """Sort the members of a set or the keys of a dict, if they are simple values or tuples of such."""
    kinds = set(map(type, members))
    if kinds in ({str}, {int}):
        return sorted(members)
    if kinds == {tuple}:
        return _tuples_in_order(members)
    if kinds <= _PLAIN:
        return sorted(members, key=_encode)
    key = _sort_key(kinds.pop())
    return sorted(members, key=key) if key and not kinds else None


def _tuples_in_order(rows: Collection[tuple[Any, ...]]) -> list[Any] | None:
    keys = {kind: _sort_key(kind) for kind in set(map(type, chain.from_iterable(rows))) - _PLAIN}
    if not all(keys.values()):
        return None

    def encode(row: tuple[Any, ...]) -> bytes:
        return _encode([(type(x).__name__, key(x)) if (key := keys.get(type(x))) else x for x in row])

    return sorted(rows, key=encode if keys else _encode)


def _sort_key(kind: type) -> Callable[[Any], Any] | None:
    """Return what gives each instance of a class a plain value, which no unequal instance has."""
    if kind is datetime.datetime or (kind.__module__.partition(".")[0], kind.__name__) == (
        "pandas",
        "Timestamp",
    ):
        return methodcaller("isoformat")
    return _AS_PLAIN.get(kind)


def _encode(value: Any) -> bytes:
    return marshal.dumps(value, 2)  # Later formats tell shared and interned values from equal ones.


class _Splitter:
    """The splitting of one block. Every choice goes by the values alone, so equal blocks split alike."""

    def __init__(self, length: int, record_reader: Callable[[type], Reader | None]) -> None:
        self._room = length * _MAX_CELLS_PER_ITEM
        self._record_reader = record_reader

    def parts(self, column: Sequence[Any], level: int) -> Parts:
        kinds = set(map(type, column))
        if kinds <= _PLAIN:
            yield from _plain(column, kinds)
        elif level == _MAX_LEVELS:
            yield from _each(column)
        elif len(kinds) > 1:
            yield from self._groups(column, map(type, column), level)
        else:
            yield from self._of_one_kind(column, kinds.pop(), level + 1)

    def _of_one_kind(self, column: Sequence[Any], kind: type, level: int) -> Parts:
        if kind in (list, tuple):
            yield kind.__name__
            yield from self._rows(column, level)
        elif kind is dict:
            yield from self._dicts(column, level)
        elif kind in (set, frozenset) and self._are_sortable(column):
            yield kind.__name__
            yield from self._rows(list(map(sorted, column)), level)
        elif kind in _AS_PLAIN:
            yield RawBytes(kind.__name__.encode() + _encode(list(map(_AS_PLAIN[kind], column))))
        elif kind is datetime.datetime:
            yield "times"
            for read in (datetime.datetime.isoformat, attrgetter("fold"), attrgetter("tzinfo")):
                yield from self.parts(list(map(read, column)), level)
        elif reader := self._record_reader(kind):
            yield "records"
            yield from self._rows(list(map(tuple, map(reader, column))), level)
        else:
            yield from _each(column)

    def _groups(self, column: Sequence[Any], keys: Iterable[Hashable], level: int) -> Parts:
        listed = list(keys)
        numbers = {key: number for number, key in enumerate(dict.fromkeys(listed))}
        groups = defaultdict(list)
        for key, value in zip(listed, column, strict=True):
            groups[key].append(value)
        yield RawBytes(b"groups" + _encode(list(map(numbers.__getitem__, listed))))
        for group in groups.values():
            yield from self.parts(group, level)

    def _rows(self, rows: Sequence[Sequence[Any]], level: int) -> Parts:
        lengths = self._lengths(rows)
        yield RawBytes(b"rows" + _encode(lengths))
        if lengths[0] <= len(rows) and len(set(lengths)) == 1:
            for column in zip(*rows, strict=True):
                yield from self.parts(column, level)
        else:
            yield from self.parts(list(chain.from_iterable(rows)), level)

    def _dicts(self, dicts: Sequence[dict[Any, Any]], level: int) -> Parts:
        if not self._are_sortable(dicts):
            yield from _each(dicts)
        elif all(map(type(dicts[0].keys()).__eq__, map(dict.keys, dicts), repeat(dicts[0].keys()))):
            keys = sorted(dicts[0])
            yield RawBytes(b"fields" + _encode((len(dicts), keys)))
            for key in keys:
                yield from self.parts(list(map(itemgetter(key), dicts)), level)
        else:
            names = list(map(sorted, dicts))
            yield RawBytes(b"dicts" + _encode(names))
            values = [each[key] for each, keys in zip(dicts, names, strict=True) for key in keys]
            yield from self.parts(values, level)

    def _are_sortable(self, containers: Sequence[Any]) -> bool:
        self._lengths(containers)
        return set(map(type, chain.from_iterable(containers))) in ({str}, {int}, set())

    def _lengths(self, containers: Sequence[Any]) -> list[int]:
        """Return the length of each container, and charge them all to the block."""
        lengths = list(map(len, containers))
        self._room -= sum(lengths)
        if self._room < 0:
            raise OverflowError
        return lengths


def _each(column: Sequence[object]) -> Parts:
    yield RawBytes(b"each %d" % len(column))
    yield from column


def _plain(column: Sequence[Any], kinds: set[type]) -> Parts:
    if kinds & {str, bytes} and sum(map(length_hint, column)) > _MAX_TEXT:
        yield from _each(column)
        return
    encoded = _encode(list(column))
    # The sign of a computed NaN depends on the processor. These are the last bytes of a negative one.
    if float in kinds and b"\xf8\xff" in encoded:
        encoded = _encode([cell if cell == cell else _NAN for cell in column])
    yield RawBytes(b"plain" + encoded)
