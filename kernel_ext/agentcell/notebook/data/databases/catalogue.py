"""The catalogue of a database, and its listing for a model in a bounded amount of text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from agentcell._text import plural
from agentcell.notebook.data.text import ROOM, clip, fitting, listing, one_line

_WIDE = 1500
"""The most characters for one table's columns, unless it is the only table."""


@dataclass
class CatalogueTable:
    """A table or a view. Its name and its columns' are written as the database's SQL needs them.

    Attributes:
        columns: Each with its type, like `id INTEGER`.
        keys: Like `PRIMARY KEY (id)`.
    """

    name: str
    schema: str = ""
    is_view: bool = False
    columns: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)

    def line(self, room: int, words: list[str]) -> str:
        columns = [one_line(each, 200) for each in self.columns]
        if sum(len(each) + 2 for each in columns) > room:  # Those that are looked for must not be cut.
            columns.sort(key=lambda each: not any(word in each.casefold() for word in words))
        parts = filter(None, [listing(columns, room), *(one_line(key, 200) for key in self.keys[:20])])
        name = one_line(self.name, 200) + " (view)" * self.is_view
        return f"- {name}: {'; '.join(parts) or 'columns not read'}"


@dataclass(frozen=True)
class Catalogue:
    """The tables of a database that its user can read."""

    dialect: str
    tables: list[CatalogueTable]
    note: str = ""

    def lines(self, search: str) -> list[str]:
        found, words = matching(self.tables, search), search.casefold().split()
        count = plural(len(self.tables), "table")
        count = f"{len(found):,} of {count} match {clip(search, 100)!r}" if words else count
        return [
            *filter(None, [f"{self.dialect}, {count}. Query it with query_sql.", self.note]),
            *_body(found, words),
        ]


def matching(tables: list[CatalogueTable], search: str) -> list[CatalogueTable]:
    """The tables that have all the words in their name or their columns. Those of the name come first."""
    if not (words := search.casefold().split()):
        return tables

    def has_all(text: str) -> bool:
        return all(word in text.casefold() for word in words)

    found = (each for each in tables if has_all(" ".join([each.name, *each.columns])))
    return sorted(found, key=lambda each: (not has_all(each.name), len(each.name)))


def _body(tables: list[CatalogueTable], words: list[str]) -> Iterator[str]:
    room = ROOM - 400
    width = max(_WIDE, room // max(1, len(tables)) - 1000)
    lines = fitting((each.line(width, words) for each in tables), room)
    if len(lines) < len(tables):  # A table that goes unnamed cannot be used, so names get most of the room.
        lines = fitting(lines, room // 2 if words else room // 4)
    yield from lines
    if rest := tables[len(lines) :]:
        schemas = Counter(each.schema for each in tables)
        if len(schemas) > 1:
            counts = [f"{one_line(name, 60)} ({count:,})" for name, count in schemas.most_common()]
            yield f"Tables by schema: {listing(counts, 500)}"
        names = [one_line(each.name, 200) for each in rest]
        yield f"More tables: {listing(names, room - 500 - sum(len(line) + 1 for line in lines))}"
        yield "To find tables by a part of their name or of a column's, give inspect_variable a `search`."
