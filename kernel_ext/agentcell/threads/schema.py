"""The tables of a SQL store, and the steps that bring an older store up to date."""

from collections.abc import Callable

import sqlalchemy as sa

from agentcell.errors import StoreError

_metadata = sa.MetaData()

version = sa.Table("agentcell_version", _metadata, sa.Column("number", sa.Integer, nullable=False))

threads = sa.Table(
    "agentcell_threads",
    _metadata,
    sa.Column("name", sa.Text),
    sa.Column("head", sa.Text),
    sa.Column("updated", sa.Double, nullable=False),
    sa.PrimaryKeyConstraint("name").ddl_if(dialect="sqlite"),
)

leases = sa.Table(
    "agentcell_leases",
    _metadata,
    sa.Column("thread", sa.Text),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
    sa.Column("holder", sa.JSON, nullable=False),
    sa.PrimaryKeyConstraint("thread").ddl_if(dialect="sqlite"),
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
    sa.Index("ix_agentcell_turns_thread", "thread").ddl_if(dialect="sqlite"),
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

_MIGRATIONS: tuple[Callable[[sa.Connection], None] | None, ...] = (None,)
"""Append only. The step at index `n` turns version `n + 1` into version `n + 2`.

`None` stands for a version that only adds a kind of event. A store reaches it through `raise_format`, with
the first turn that needs it, so older releases can read the store until then.
"""


def prepare(connection: sa.Connection, location: str) -> None:
    """Create the tables or migrate them, within the caller's transaction."""
    steps = {number: step for number, step in enumerate(_MIGRATIONS, start=2) if step}
    if not sa.inspect(connection).has_table(version.name):
        _metadata.create_all(connection)
        if connection.dialect.name == "postgresql":
            _index_names(connection)
        connection.execute(version.insert().values(number=max(steps, default=1)))
    found = require_known(connection, location)
    for number, step in steps.items():
        if number > found:
            step(connection)
            raise_format(connection, number)


def raise_format(connection: sa.Connection, number: int) -> None:
    """Mark the store as having at least this format."""
    connection.execute(version.update().where(version.c.number < number).values(number=number))


def _index_names(connection: sa.Connection) -> None:
    """Create hash indexes on thread names, which may be too long for PostgreSQL's B-trees.

    Writers take turns, which keeps the names unique.

    In plain SQL, because `postgresql_using=` on an index would import that dialect for SQLite too.
    """
    for table, column in ((threads.name, "name"), (leases.name, "thread"), (turns.name, "thread")):
        connection.exec_driver_sql(f"CREATE INDEX ix_{table}_{column} ON {table} USING hash ({column})")


def require_known(connection: sa.Connection, location: str) -> int:
    """Return the store's format. Raises `StoreError` unless this agentcell knows it."""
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
