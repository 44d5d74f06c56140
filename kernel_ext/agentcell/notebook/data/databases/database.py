"""What every kind of connection has: a catalogue, and a way to run one statement that only reads."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agentcell.notebook.data.databases.catalogue import Catalogue
from agentcell.notebook.data.digests.versions import UNKNOWN
from agentcell.notebook.data.queries.language import Query
from agentcell.notebook.data.queries.names import refusal
from agentcell.notebook.data.queries.results import MAX_COLUMNS, MAX_ROWS, cells, layout
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.text import clip, one_line
from agentcell.toolsy import ToolError

CATALOGUE_SECONDS = 20
"""How long a server may take over its catalogue. A mention has no Stop button."""
MAX_SQL = 100_000


@dataclass(frozen=True)
class Rows:
    """The first rows of a result.

    Attributes:
        singles: The positions of the columns with floats of single precision.
        note: What the model must know of how they were read.
    """

    names: Sequence[str]
    rows: Sequence[Sequence[Any]]
    singles: Collection[int] = ()
    note: str = ""


@dataclass(frozen=True)
class Statement:
    """A statement that only reads, as far as can be told before it runs.

    Attributes:
        server: The server that it runs on, if any.
        reach: What it uses beyond the database's own tables, such as a file.
        frames: The kernel's frames that it names as tables.
        note: What the model must know of its names.
    """

    sql: str
    server: str = ""
    reach: Sequence[str] = ()
    frames: Mapping[str, Any] | None = None
    note: str = ""


class Database(Source, ABC):
    """A connection to a database. Nothing that it says holds the connection's password."""

    def summary(self) -> str:
        return "a database"

    def describe(self, search: str = "") -> list[str]:
        """List its tables, or only those in whose name or columns the words of `search` occur."""
        try:
            with self._reporting():
                return self._catalogue(search).lines(search)
        except ToolError as error:
            return [f"Its tables cannot be listed. {error}"]

    def query(self, query: Query) -> str:
        raise refusal("This is a database, not a table. Use query_sql.")

    def version(self) -> str:
        return UNKNOWN

    def check(self, sql: str, frames: Mapping[str, Any]) -> Statement:
        """Find out what a statement would do, and run none of it. It may name `frames` as tables.

        Raises:
            ToolError: It is not one statement that only reads.
        """
        if len(sql) > MAX_SQL or "\0" in sql:
            raise refusal(f"A statement may have up to {MAX_SQL:,} characters, and no null character.", "sql")
        with self._reporting():
            return self._check(sql, frames)

    def run(self, statement: Statement) -> str:
        """Return a statement's first rows as a text table. An interrupt ends it in the database too."""
        with self._reporting():
            found = self._run(statement, MAX_ROWS + 1)
        columns = [
            [
                one_line(name, 100),
                *cells((row[at] for row in found.rows[:MAX_ROWS]), is_single=at in found.singles),
            ]
            for at, name in enumerate(found.names[:MAX_COLUMNS])
        ]
        total = len(found.rows) if len(found.rows) <= MAX_ROWS else None
        text = layout(columns, total, len(found.names)) if columns else "The result has no columns."
        return "\n".join(filter(None, [text, statement.note, found.note]))

    def passwords(self) -> Collection[str | None]:
        """What an error must not quote."""
        return ()

    @abstractmethod
    def location(self) -> str:
        """What tells it from another embedded database that a variable might come to hold."""

    @abstractmethod
    def _catalogue(self, search: str) -> Catalogue: ...

    @abstractmethod
    def _check(self, sql: str, frames: Mapping[str, Any]) -> Statement: ...

    @abstractmethod
    def _run(self, statement: Statement, limit: int) -> Rows: ...

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turn a driver's error into one that the model can act on."""
        try:
            yield
        except ToolError:
            raise
        except Exception as error:
            text = str(getattr(error, "orig", None) or error)
            for password in filter(None, self.passwords()):
                text = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", text)
            raise ToolError(f"{type(error).__name__}: {clip(text.strip(), 1500)}") from None
