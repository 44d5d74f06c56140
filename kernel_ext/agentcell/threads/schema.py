"""The tables of a SQL store, and the steps that bring an older store up to date."""

from collections.abc import Callable

import sqlalchemy as sa

from agentcell.errors import StoreError

_metadata = sa.MetaData()


def _keyed_by_name(table: str, column: str) -> tuple[sa.Constraint | sa.Index, ...]:
    """A thread's name may be too long for PostgreSQL's B-trees. Writers take turns, which keeps it unique."""
    return (
        sa.PrimaryKeyConstraint(column).ddl_if(dialect="sqlite"),
        sa.Index(f"ix_{table}_{column}", column, postgresql_using="hash").ddl_if(dialect="postgresql"),
    )


version = sa.Table("agentcell_version", _metadata, sa.Column("number", sa.Integer, nullable=False))

threads = sa.Table(
    "agentcell_threads",
    _metadata,
    sa.Column("name", sa.Text),
    sa.Column("head", sa.Text),
    sa.Column("updated", sa.Double, nullable=False),
    *_keyed_by_name("agentcell_threads", "name"),
)

leases = sa.Table(
    "agentcell_leases",
    _metadata,
    sa.Column("thread", sa.Text),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
    sa.Column("holder", sa.JSON, nullable=False),
    *_keyed_by_name("agentcell_leases", "thread"),
)

turns = sa.Table(
    "agentcell_turns",
    _metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("parent", sa.Text),
    sa.Column("thread", sa.Text, nullable=False),  # Empty once that thread is forgotten.
    sa.Column("tag", sa.Text, nullable=False, index=True),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),  # The whole Turn, as zlib-compressed JSON.
    sa.Column("checkpoint", sa.Text),  # JSON: codec, version and state.
    sa.Index("ix_agentcell_turns_thread", "thread", postgresql_using="hash"),
)

# A checkpoint's file is the first `kept` bytes of the parent turn's file, and then `data`.
pieces = sa.Table(
    "agentcell_pieces",
    _metadata,
    sa.Column("turn", sa.Text, primary_key=True),
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("kept", sa.BigInteger, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("sha256", sa.LargeBinary, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# What `Agent.map` was told about a row, under a digest of the row and of all that was asked about it.
answers = sa.Table(
    "agentcell_answers",
    _metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),  # The text, zlib-compressed.
)

_MIGRATIONS: tuple[Callable[[sa.Connection], None], ...] = ()
"""Append only. The step at index `n` turns version `n + 1` into version `n + 2`."""


def prepare(connection: sa.Connection, location: str) -> None:
    """Create the tables or migrate them, within the caller's transaction."""
    current = len(_MIGRATIONS) + 1
    if not sa.inspect(connection).has_table(version.name):
        _metadata.create_all(connection)
        connection.execute(version.insert().values(number=current))
    found = require_known(connection, location)
    for number, step in enumerate(_MIGRATIONS[found - 1 :], start=found + 1):
        step(connection)
        connection.execute(version.update().values(number=number))


def require_known(connection: sa.Connection, location: str) -> int:
    """The store's format. Raises `StoreError` unless this agentcell knows it."""
    current = len(_MIGRATIONS) + 1
    found: object = connection.scalar(sa.select(version.c.number))
    if not isinstance(found, int) or found < 1:
        raise StoreError(
            f"The thread store {location} is damaged: it names no format. "
            "Restore it from a backup, or use another store."
        )
    if found > current:
        raise StoreError(
            f"The thread store {location} has format {found}, and this agentcell reads up to {current}. "
            "Upgrade agentcell, or use another store. It was left unchanged."
        )
    return found
