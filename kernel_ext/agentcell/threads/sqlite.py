"""Connections and transactions on a SQLite file, with its faults put in plain words."""

import os
import signal
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from agentcell.errors import StoreError, UsageError
from agentcell.threads import schema

_LOCK_SECONDS = 30
_ADVICE = {
    sqlite3.SQLITE_FULL: "Free some disk space, and try again.",
    sqlite3.SQLITE_IOERR: "Check that its disk has room and is still mounted.",
    sqlite3.SQLITE_BUSY: "Another program holds it locked: close that program and try again.",
    sqlite3.SQLITE_CORRUPT: "Restore the file from a backup, or move it away to start an empty store.",
    sqlite3.SQLITE_NOTADB: "It is not a thread store: name another file, or move this one away.",
}
_OTHER_ADVICE = "Check that you can write to it and to its folder, and that its disk has room."


class SQLite:
    """A SQLite file, on which transactions are opened.

    Nothing is opened before the first transaction, and nothing stays open after one.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.path = _path(os.fspath(location))
        self.location = str(self.path)
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool)
        self._prepared = False

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        try:
            if not self._prepared or not self.path.exists():
                self._prepare()
            with self._begin(write=write) as connection:
                # Every time: a newer agentcell may migrate the file while this process lives on.
                schema.require_known(connection, self.location)
                yield connection
        except (sa.exc.DBAPIError, OSError) as error:
            cause = getattr(error, "orig", error)
            advice = _ADVICE.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, _OTHER_ADVICE)
            raise StoreError(f"The thread store {self.path} failed: {cause}. {advice}") from cause

    def check(self) -> None:
        with self.transaction(write=True) as db:
            if db.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                advice = _ADVICE[sqlite3.SQLITE_CORRUPT]
                raise StoreError(f"The thread store {self.path} is damaged. {advice}")
            db.execute(schema.version.update().values(number=schema.version.c.number))

    def _prepare(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():  # Closing any handle on the file would drop this process's locks on it.
            self.path.touch(mode=0o600)  # SQLite gives its journal the same mode.
        with self._begin(write=True) as connection:
            schema.prepare(connection, self.location)
        self._prepared = True

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[sa.Connection]:
        with _uninterrupted(), self._engine.begin() as connection:
            if not write:  # Its cache ends with it, but would leave up to 2 MB with each thread's allocator.
                connection.exec_driver_sql("PRAGMA cache_size = 64")
            # A writer locks at once: SQLite fails a reader's late upgrade instead of making it wait.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def _connect(self) -> sqlite3.Connection:
        # The rollback journal stays, as the default: WAL needs shared memory, which NFS does not have.
        connection = sqlite3.connect(self.path, timeout=_LOCK_SECONDS, isolation_level=None)
        connection.execute("PRAGMA secure_delete = ON")  # What is forgotten leaves the file.
        connection.execute("PRAGMA page_size = 1024")  # A turn's rows would leave pages of 4 kB half empty.
        return connection


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back a keyboard interrupt until the block ends.

    A notebook keeps its traceback, and with it a cursor that would lock the file.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _frame: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(signal.SIGINT, None)


def _path(location: str) -> Path:
    if "://" in location:
        scheme, _, rest = location.partition("://")
        if scheme != "sqlite" or not rest.startswith("/"):
            raise UsageError(
                f"SQLStore cannot open {scheme}:// like this. "
                "Give a file, sqlite:///threads.db or postgresql://host/name."
            )
        location = rest[1:]
    if location in ("", ":memory:"):
        raise UsageError("SQLStore needs a file, such as sqlite:///threads.db.")
    return Path(location).expanduser().absolute()
