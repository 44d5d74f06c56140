"""The thread store in SQL, for SQLite and PostgreSQL."""

import json
import os
import secrets
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from agentcell.driver import Checkpoint
from agentcell.driver.events import format_of
from agentcell.errors import ResumeError, StoreError, ThreadBusyError, UsageError
from agentcell.threads.encoding import (
    decode_answer,
    decode_pieces,
    decode_turn,
    encode_answer,
    encode_piece,
    encode_turn,
)
from agentcell.threads.lease_holder import is_dead, this_process
from agentcell.threads.postgres import SCHEMES, Postgres
from agentcell.threads.schema import answers, leases, pieces, raise_format, threads, turns
from agentcell.threads.sqlite import SQLite
from agentcell.threads.store import NOTE_PREFIX, Lease, ThreadInfo, Turn

_released: set[str] = set()
"""Leases that this process gave back but could not delete, say on a full disk. They must not lock it out."""


class SQLStore:
    """A `ThreadStore` in a SQLite file that only this user can read, or in PostgreSQL.

    Processes can share either, and the file also over NFS. It holds nothing open between calls, so it needs
    no closing.

    Args:
        url: `sqlite:///path`, just the path, or `postgresql://user@host/name`. The file and the tables are
            made on first use.
        lease_seconds: How long a writer that went silent on another machine keeps its thread.
    """

    def __init__(self, url: str | os.PathLike[str], *, lease_seconds: float = 30) -> None:
        if not (isinstance(lease_seconds, int | float) and lease_seconds > 0):
            raise UsageError(f"lease_seconds={lease_seconds!r} is no time. Give seconds above zero.")
        self._database = Postgres(str(url)) if str(url).startswith(SCHEMES) else SQLite(url)
        self._lease_seconds = lease_seconds

    def __repr__(self) -> str:
        return f"SQLStore({self._database.location!r})"

    @property
    def path(self) -> Path | None:
        """The file, if it is one. A boundary hides it, even in the workspace."""
        return self._database.path if isinstance(self._database, SQLite) else None

    def threads(self) -> list[ThreadInfo]:
        with self._database.transaction() as db:
            rows = db.execute(threads.select().order_by(threads.c.updated.desc()))
            return [ThreadInfo(row.name, row.head, datetime.fromtimestamp(row.updated, UTC)) for row in rows]

    def head(self, thread: str) -> str | None:
        with self._database.transaction() as db:
            return _head(db, thread)

    def turn(self, id: str) -> Turn:
        for turn in self._turns(turns.select().where(turns.c.id == id)):
            return turn
        raise _unknown_turn(id)

    def lineage(self, id: str) -> list[Turn]:
        line = _lineage(id)
        if found := self._turns(
            turns.select().join(line, line.c.id == turns.c.id).order_by(line.c.age.desc())
        ):
            return found
        raise _unknown_turn(id)

    def descendants(self, id: str) -> list[Turn]:
        tree = sa.select(turns.c.id).where(turns.c.id == id).cte(recursive=True)
        tree = tree.union_all(sa.select(turns.c.id).join(tree, tree.c.id == turns.c.parent))
        return self._turns(turns.select().join(tree, tree.c.id == turns.c.id).order_by(turns.c.created))

    def turns(self, thread: str) -> list[Turn]:
        return self._turns(turns.select().where(turns.c.thread == thread).order_by(turns.c.created))

    def tagged(self, tag: str) -> list[Turn]:
        return self._turns(turns.select().where(turns.c.tag == tag).order_by(turns.c.created))

    def checkpoint(self, id: str) -> Checkpoint:
        line = _lineage(id)
        with self._database.transaction() as db:
            header = db.scalar(sa.select(turns.c.checkpoint).where(turns.c.id == id))
            rows = db.execute(
                pieces.select().join(line, line.c.id == pieces.c.turn).order_by(line.c.age)
            ).all()
        if header is None:
            raise ResumeError("it has no checkpoint")
        by_path = defaultdict(list)
        for row in rows:
            by_path[row.path].append((row.kept, row.data))
        try:
            fields = dict(json.loads(header))
            digests = {row.path: row.sha256 for row in rows if row.turn == id}
            files = {path: decode_pieces(by_path[path], digests[path]) for path in fields.pop("files")}
            return Checkpoint(**fields, files=files)
        except (ValueError, TypeError, KeyError, zlib.error) as error:
            raise ResumeError("its checkpoint is damaged") from error

    def acquire(self, thread: str) -> Lease:
        with self._database.transaction(write=True) as db:
            _require_idle(db, thread)
            lease = Lease(thread, secrets.token_hex(), self._lease_seconds, _head(db, thread))
            expires = time.time() + lease.seconds
            db.execute(
                leases.insert().values(
                    thread=thread, token=lease.token, expires=expires, holder=this_process()
                )
            )
        return lease

    def renew(self, lease: Lease) -> None:
        with self._database.transaction(write=True) as db:
            _fenced(db, leases.update().values(expires=time.time() + lease.seconds), lease)

    def release(self, lease: Lease) -> None:
        _released.add(lease.token)
        with self._database.transaction(write=True) as db:
            db.execute(leases.delete().where(leases.c.token == lease.token))
        _released.discard(lease.token)

    def commit(self, turn: Turn, checkpoint: Checkpoint | None, lease: Lease | None) -> None:
        if lease and lease.thread != turn.thread:
            raise UsageError(f"A lease on {lease.thread!r} cannot move {turn.thread!r}. Acquire that thread.")
        try:
            body, created = encode_turn(turn), turn.created.timestamp()
        except ValueError as error:
            raise StoreError(f"The turn holds a value that cannot be stored: {error}.") from error
        row = turns.insert().values(
            id=turn.id, parent=turn.parent, thread=turn.thread, tag=turn.tag, created=created, body=body
        )
        with self._database.transaction(write=True) as db:
            if lease:
                _fenced(db, leases.delete(), lease)
            if turn.parent:
                _require_turn(db, turn.parent)
            header = _add_checkpoint(db, turn, checkpoint) if checkpoint else None
            db.execute(row.values(checkpoint=header))
            raise_format(db, format_of(turn.events))
            _touch(db, turn.thread, **({"head": turn.id} if lease else {}))

    def name(self, thread: str, id: str | None, *, replace: bool = False) -> None:
        with self._database.transaction(write=True) as db:
            if not replace and _head(db, thread):
                raise _taken(thread)
            if id:
                _require_turn(db, id)
            _require_idle(db, thread)
            _touch(db, thread, head=id)

    def rename(self, thread: str, name: str) -> None:
        with self._database.transaction(write=True) as db:
            if db.scalar(sa.select(threads.c.name).where(threads.c.name == name)):
                raise _taken(name)
            _require_idle(db, thread)
            _require_idle(db, name)  # A thread in its first turn has a lease, and no row yet.
            db.execute(threads.update().where(threads.c.name == thread).values(name=name))
            db.execute(turns.update().where(turns.c.thread == thread).values(thread=name))

    def forget(self, thread: str) -> bool:
        with self._database.transaction(write=True) as db:
            _require_idle(db, thread)
            existed = db.execute(threads.delete().where(threads.c.name == thread)).rowcount
            # What its forks keep alive must not turn up in a later thread of the same name.
            db.execute(turns.update().where(turns.c.thread == thread).values(thread=""))
            wanted = turns.c.thread.in_(sa.select(threads.c.name)) | turns.c.id.in_(sa.select(threads.c.head))
            kept = sa.select(turns.c.id, turns.c.parent).where(wanted).cte(recursive=True, nesting=True)
            kept = kept.union(sa.select(turns.c.id, turns.c.parent).join(kept, kept.c.parent == turns.c.id))
            db.execute(turns.delete().where(turns.c.id.not_in(sa.select(kept.c.id))))
            db.execute(pieces.delete().where(pieces.c.turn.not_in(sa.select(turns.c.id))))
        return bool(existed)

    def answers(self, keys: Collection[str]) -> dict[str, str]:
        with self._database.transaction() as db:
            rows = db.execute(answers.select().where(answers.c.key.in_(keys))).all()
        return {row.key: text for row in rows if (text := decode_answer(row.body)) is not None}

    def keep_answers(self, given: Mapping[str, str]) -> None:
        rows = [{"key": key, "body": encode_answer(text)} for key, text in given.items()]
        with self._database.transaction(write=True) as db:
            if rows:
                db.execute(answers.delete().where(answers.c.key.in_(given.keys())))
                db.execute(answers.insert().values(created=time.time()), rows)

    def forget_answers(self, before: datetime | None = None) -> int:
        """Erase the answers that `Agent.map` has stored, or those older than `before`. Returns how many."""
        old = answers.c.created < before.timestamp() if before else sa.true()
        with self._database.transaction(write=True) as db:
            db.execute(answers.delete().where(old, answers.c.key.startswith(NOTE_PREFIX)))
            return db.execute(answers.delete().where(old)).rowcount

    def check(self) -> None:
        """Read the whole file and try a write. Raises `StoreError` if it is damaged or cannot be written."""
        self._database.check()

    def _turns(self, query: sa.Executable) -> list[Turn]:
        with self._database.transaction() as db:
            rows = db.execute(query).all()
        return [_decode(row.id, row.parent, row.body) for row in rows]


def _decode(id: str, parent: str | None, body: bytes) -> Turn:
    try:
        return decode_turn(body)
    except (ValueError, zlib.error) as error:
        advice = f"Fork at the turn before it, {parent}, or start" if parent else "Start"
        raise StoreError(f"Turn {id} is damaged. {advice} a new thread.") from error


def _lineage(id: str) -> sa.CTE:
    """Return the ids of a turn and its ancestors, each with its distance from that turn."""
    line = (
        sa.select(turns.c.id, turns.c.parent, sa.literal(0).label("age"))
        .where(turns.c.id == id)
        .cte(recursive=True)
    )
    older = sa.select(turns.c.id, turns.c.parent, line.c.age + 1).join(line, line.c.parent == turns.c.id)
    return line.union_all(older)


def _add_checkpoint(db: sa.Connection, turn: Turn, checkpoint: Checkpoint) -> str:
    """Write the files, and return the rest as JSON."""
    query = sa.select(pieces.c.path, pieces.c.size, pieces.c.sha256).where(pieces.c.turn == turn.parent)
    before = {path: (size, sha256) for path, size, sha256 in db.execute(query)}
    for path, content in checkpoint.files.items():
        piece = encode_piece(content, *before.get(path, (0, b"")))
        db.execute(pieces.insert().values(turn=turn.id, path=path, **piece))
    return json.dumps({**vars(checkpoint), "state": dict(checkpoint.state), "files": list(checkpoint.files)})


def _head(db: sa.Connection, thread: str) -> str | None:
    head: str | None = db.scalar(sa.select(threads.c.head).where(threads.c.name == thread))
    return head


def _touch(db: sa.Connection, thread: str, **values: str | None) -> None:
    now = time.time()
    if not db.execute(
        threads.update().where(threads.c.name == thread).values(updated=now, **values)
    ).rowcount:
        db.execute(threads.insert().values(name=thread, updated=now, **values))


def _require_turn(db: sa.Connection, id: str) -> None:
    if not db.scalar(sa.select(turns.c.id).where(turns.c.id == id)):
        raise _unknown_turn(id)


def _taken(thread: str) -> UsageError:
    return UsageError(f"There already is a thread {thread!r}. Choose another name, or forget that one.")


def _unknown_turn(id: str) -> StoreError:
    return StoreError(
        f"The store has no turn {id!r}; it may have been forgotten. `agentcell show` lists turns."
    )


def _require_idle(db: sa.Connection, thread: str) -> None:
    """Clear away a lease that has lapsed or whose holder is dead. A live one means busy."""
    held = db.execute(leases.select().where(leases.c.thread == thread)).first()
    if held and held.expires > time.time() and held.token not in _released and not is_dead(held.holder):
        raise ThreadBusyError(
            f"Thread {thread!r} is busy: process {held.holder['pid']} on {held.holder['host']} is running "
            "a turn in it. Wait for that turn, or fork the thread."
        )
    db.execute(leases.delete().where(leases.c.thread == thread))


def _fenced(db: sa.Connection, change: sa.Update | sa.Delete, lease: Lease) -> None:
    """Change a lease's row, which is only there while no other writer has taken over."""
    if not db.execute(change.where(leases.c.token == lease.token)).rowcount:
        raise ThreadBusyError(f"Another writer took over thread {lease.thread!r} while this run was silent.")
