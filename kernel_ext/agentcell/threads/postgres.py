"""Connections and transactions on PostgreSQL, for a store that several machines share."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from agentcell.errors import SetupError, StoreError, UsageError
from agentcell.threads import schema

SCHEMES = ("postgresql://", "postgres://", "postgresql+psycopg://")

_WRITERS_LOCK = int.from_bytes(b"agentcel")
# A server that has gone silent must fail a call, not hold it for the quarter of an hour that TCP would.
_PATIENCE = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
# Likewise, a writer whose machine has gone silent must not keep the lock.
_LIMITS = "SET LOCAL lock_timeout = '60s'; SET LOCAL idle_in_transaction_session_timeout = '30s'"
_ADVICE = "Check that the server is up, and that this role may create and change tables in that database."


class Postgres:
    """A PostgreSQL database, on which transactions are opened.

    Each has a connection of its own, so a restart leaves none stale.
    """

    def __init__(self, address: str) -> None:
        try:
            url = sa.make_url(address)
        except (sa.exc.ArgumentError, ValueError):  # Not chained: the cause would quote the password.
            raise UsageError("That is no PostgreSQL URL. Write postgresql://user@host:port/name.") from None
        if "@" in (url.host or ""):
            raise UsageError("The password in that PostgreSQL URL holds an @. Write it as %40.")
        secret = [name for name in url.query if "password" in name]
        self.location = url.difference_update_query(secret).render_as_string(hide_password=True)
        url = url.set(drivername="postgresql+psycopg", query={**_PATIENCE, **url.query})
        try:
            self._engine = sa.create_engine(url, poolclass=sa.NullPool)
        except ImportError as error:
            raise SetupError(
                'A PostgreSQL store needs psycopg. Run `pip install "agentcell[postgres]"`.'
            ) from error
        self._prepared = False

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        try:
            if not self._prepared:
                with self._begin(write=True) as connection:
                    schema.prepare(connection, self.location)
                self._prepared = True
            with self._begin(write=write) as connection:
                schema.require_known(connection, self.location)
                yield connection
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0].rstrip(".")
            raise StoreError(f"The thread store {self.location} failed: {cause}. {_ADVICE}") from error.orig

    def check(self) -> None:
        with self.transaction(write=True) as db:
            db.execute(schema.version.update().values(number=schema.version.c.number))

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[sa.Connection]:
        """Begin a transaction in which writers take turns and readers see one moment.

        Those are SQLite's guarantees, on which the store is built.
        """
        with self._engine.connect() as connection:
            connection.execution_options(isolation_level="READ COMMITTED" if write else "REPEATABLE READ")
            with connection.begin():
                if write:
                    connection.exec_driver_sql(f"{_LIMITS}; SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")
                yield connection
