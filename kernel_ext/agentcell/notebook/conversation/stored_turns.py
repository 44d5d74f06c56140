"""Stored turns as a page's conversation needs them: without events, and with the notebook that asked."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.replay.recordings import origin_of
from agentcell.threads.store import ThreadStore, Turn

STAMP_KEY = "agentcell_page"


class Stamp(BaseModel):
    """What only the store keeps with a turn, under `STAMP_KEY`. This is a stored format."""

    notebook: str = ""
    path: str = ""
    inode: int = 0
    """That of the notebook's file, if it had one. A rename keeps it, and a copy has another."""
    heard: list[str] = []
    """The `source_hash` of each unfinished turn that it was told of. Its checkpoint has their prompts."""
    original: str | None = None
    """For the copy of a turn that no notebook asked: the id of that one."""


@dataclass(frozen=True)
class StoredTurn:
    """A clean turn. Its `identity` is the same in all its copies, and is the id that a page has."""

    id: str
    parent: str | None
    identity: str
    key: str
    cell: CellRef
    prompt: str
    code_only: bool
    stamp: Stamp


class StoredTurns:
    """The turns of one store that this kernel has read. They never change, so each is read once."""

    def __init__(self) -> None:
        self._turns: dict[str, StoredTurn] = {}

    def one(self, store: ThreadStore, id: str) -> StoredTurn:
        return self._turns.get(id) or self.learn([store.turn(id)])[0]

    def line(self, store: ThreadStore, head: str | None) -> list[StoredTurn]:
        """A turn and its ancestors, oldest first."""
        line = []
        while head:
            line.append(turn := self.one(store, head))
            head = turn.parent
        return line[::-1]

    def learn(self, turns: Iterable[Turn]) -> list[StoredTurn]:
        learnt = [_brief(turn) for turn in turns if not turn.error]
        self._turns.update((turn.id, turn) for turn in learnt)
        return learnt


def _brief(turn: Turn) -> StoredTurn:
    stamp = Stamp()
    with suppress(ValidationError):
        stamp = Stamp.model_validate(turn.metadata.get(STAMP_KEY))
    if origin := origin_of(turn):
        facts = origin.id, origin.key, origin.cell, turn.prompt, origin.code_only
    else:
        facts = stamp.original or turn.id, "", CellRef(None), turn.prompt, False
    return StoredTurn(turn.id, turn.parent, *facts, stamp)
