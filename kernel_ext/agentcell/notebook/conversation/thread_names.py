"""The stored names of a page's threads. A notebook is known by the id in its metadata, not by its path."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agentcell.errors import StoreError, ThreadBusyError, UsageError
from agentcell.notebook.conversation.stored_turns import Stamp, StoredTurn, StoredTurns
from agentcell.notebook.replay.recordings import METADATA_KEY
from agentcell.threads.store import ThreadStore

_FORMER_NAMES = 50
"""A renamed notebook's thread is looked for among so many of the latest notebooks."""
_NOTEBOOK_THREAD = re.compile(r"(.*\.ipynb)(~[0-9a-f]{6})?")


@dataclass(frozen=True)
class ThreadNames:
    """The names for one notebook in one store. `ids` are those of its cells and of its turns."""

    store: ThreadStore
    stored: StoredTurns
    path: str
    notebook: str
    ids: Collection[str]

    def owns(self, stamp: Stamp) -> bool:
        """Whether this notebook has asked a turn, under this name or a former one. A copy of it has not."""
        is_same = stamp.notebook == self.notebook
        return is_same and (stamp.path == self.path or _id_in(stamp.path) != self.notebook)

    def claim_path(self) -> str:
        """Make its path the name of its own thread. That of an earlier file of this name moves aside."""
        line = self.stored.line(self.store, self.store.head(self.path))
        with suppress(
            ThreadBusyError, UsageError
        ):  # The page has the conversation, whatever the store calls it.
            if any(turn.cell.id for turn in line) and not any(map(self._has, line)):
                self.store.rename(self.path, f"{self.path}~{line[-1].id[:6]}")
                line = []
            if not line and (former := self._former_name()):
                self.store.rename(former, self.path)
        return self.path

    def of_fork(self, name: str, *, is_answered: bool) -> str:
        """The name of a fork: as typed, unless another notebook, such as this one's original, has that."""
        private = f"{self.path}~{name}"
        if self.store.head(private):
            return private
        first = next(iter(self.stored.learn(self.store.turns(name))), None)
        if first is None and (head := self.store.head(name)):
            first = self.stored.one(self.store, head)
        if first is None or (self.owns(first.stamp) if first.stamp.notebook else self._has(first)):
            return name
        if is_answered or first.stamp.notebook == self.notebook:
            return private
        if not self.store.turns(name):
            return name
        raise UsageError(f"There already is a thread {name!r}. Continue it with -t, or fork to a new name.")

    def _has(self, turn: StoredTurn) -> bool:
        return turn.stamp.notebook == self.notebook or turn.cell.id in self.ids or turn.identity in self.ids

    def _former_name(self) -> str | None:
        """The thread of this notebook under a path whose file is gone, or is another notebook now."""
        named = ((info, _NOTEBOOK_THREAD.fullmatch(info.name)) for info in self.store.threads())
        others = [(info.name, info.head, match[1]) for info, match in named if match and info.head]
        for name, head, path in others[:_FORMER_NAMES]:
            with suppress(StoreError):  # Another notebook's damaged turn is no concern of this one.
                if not self._has(last := self.stored.one(self.store, head)):
                    continue
                if _id_in(path) != self.notebook if last.stamp.notebook else not Path(path).exists():
                    return name
        return None


def _id_in(path: str) -> object:
    """The id of the notebook that is saved there."""
    try:
        return _read_id(path, Path(path).stat().st_mtime_ns)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


@lru_cache(maxsize=_FORMER_NAMES)
def _read_id(path: str, _modified: int) -> object:
    return json.loads(Path(path).read_bytes())["metadata"].get(METADATA_KEY, {}).get("id")
