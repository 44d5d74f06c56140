"""Dicts, lists and tuples, which may hold tables."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from agentcell.driver import Part
from agentcell.notebook.data.kinds import attempt, library_of, type_name
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.tables.table import Table
from agentcell.notebook.data.text import ROOM, lines_of, listing

_MAX_DEPTH = 3
_MAX_ENTRIES = 1000
"""No more than these are looked at."""


class Container(Source):
    """A container. One with tables in it is described entry by entry, each under its path."""

    CLASSES = ("builtins.dict", "builtins.list", "builtins.tuple")

    def __init__(self, value: Any, source_of: Callable[[object], Source]) -> None:
        super().__init__(value)
        self._source_of = source_of

    @property
    def is_private(self) -> bool:
        """A container of nothing but tables and charts is no more private than they are."""
        if library_of(self.value) not in ("builtins", "collections"):  # Its repr may show more.
            return True
        entries = self._first_entries()
        return not 0 < len(entries) <= _MAX_ENTRIES or any(source.is_private for _, source in entries)

    def describe(self) -> Iterable[str | Part]:
        entries = self._first_entries()
        if not any(isinstance(source, Table) for _, source in entries):
            return super().describe()
        room = max(100, ROOM // len(entries) - 100)
        lines = lines_of(
            (f"- {path}: {_entry(each, room)}" for path, each in entries), len(entries), "entries"
        )
        more = [f"Only the first {_MAX_ENTRIES:,} entries were looked at."] * (len(entries) > _MAX_ENTRIES)
        return ["Each entry is reached by its path after the name:", *lines, *more]

    def _first_entries(self) -> list[tuple[str, Source]]:
        return list(islice(self._entries("", _MAX_DEPTH), _MAX_ENTRIES + 1))

    def _entries(self, path: str, depth: int) -> Iterator[tuple[str, Source]]:
        # The built-in class is asked, which passes over whatever a user's subclass overrides.
        base: Any = next(each for each in (dict, list, tuple) if issubclass(type(self.value), each))
        for key, value in dict.items(self.value) if base is dict else enumerate(base.__iter__(self.value)):
            source, own = self._source_of(value), f"{path}[{cell(key, 100)}]"
            if isinstance(source, Container) and depth > 1 and source._has_table(depth - 1):
                yield from source._entries(own, depth - 1)
            else:
                yield own, Source(value) if isinstance(source, Container) else source

    def _has_table(self, depth: int) -> bool:
        return any(not source.is_private for _, source in islice(self._entries("", depth), 3))


def _entry(source: Source, room: int) -> str:
    if not isinstance(source, Table):
        return cell(source.value, min(room, 300))
    names = attempt(lambda: listing([cell(name, 60) for name in source.names], room), lambda _: "")
    return f"{type_name(source.value)}, {source.summary()}: {names}"
