"""The stored names of a page's threads. A notebook is known by the id in its metadata, not by its path."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agentcell.errors import StoreError, ThreadBusyError, UsageError
from agentcell.notebook.conversation.stored_turns import Stamp, StoredTurn, StoredTurns
from agentcell.notebook.replay.cell_metadata import text_hash
from agentcell.notebook.replay.recordings import METADATA_KEY
from agentcell.threads.store import ThreadStore

_SEARCHED_NOTEBOOKS = 50
"""A notebook's former name and its original are looked for among so many of the latest notebooks."""
_NOTEBOOK_THREAD = re.compile(r"(.*\.ipynb)(~[0-9a-f]{6})?")
_RANDOM_ID = re.compile(r"[0-9a-f-]{8,}")
"""A cell id that Jupyter has drawn. Any other, such as the numbers of nbstripout, says nothing by itself."""


def stamp_of(path: str, notebook: str) -> Stamp:
    """The stamp for the turns that a notebook asks now."""
    try:
        return Stamp(notebook=notebook, path=path, inode=Path(path).stat().st_ino)
    except OSError:
        return Stamp(notebook=notebook, path=path)


@dataclass(frozen=True)
class ThreadNames:
    """The names for one notebook in one store, and which stored turns are that notebook's.

    Attributes:
        stamp: The notebook.
        turns: The ids of the turns that its page has a trace of.
        cells: By the id of each cell, the hashes of what it asks.
    """

    store: ThreadStore
    stored: StoredTurns
    stamp: Stamp
    turns: Collection[str]
    cells: Mapping[str, Collection[str]]

    def owns(self, turn: StoredTurn) -> bool:
        """Whether this notebook has asked a turn, under this name or a former one. A copy of it has not."""
        stamp = turn.stamp
        if stamp.notebook == self.stamp.notebook:
            return stamp.path == self.stamp.path or not self._is_elsewhere(stamp.path, stamp.inode)
        if stamp.notebook:  # The id may never have reached the file.
            return stamp.path == self.stamp.path and self._is_on_page(turn)
        return self._is_on_page(turn) or self._is_asked(turn)

    def has(self, turn: StoredTurn) -> bool:
        """Whether a turn is that of this notebook, of its original or of a copy."""
        return turn.stamp.notebook == self.stamp.notebook or self.owns(turn)

    def has_lost(self, turn: StoredTurn) -> bool:
        """Whether a turn belongs at its cell although the page has no trace of it, as after a crash."""
        stamp, here = turn.stamp, self.stamp
        is_this_file = stamp.path in ("", here.path) or 0 != stamp.inode == here.inode
        is_at_cell = self._is_on_page(turn) or self._is_asked(turn)
        return turn.identity not in self.turns and is_this_file and is_at_cell and self.owns(turn)

    def claim_path(self) -> str:
        """Make its path the name of its own thread."""
        path = self.stamp.path
        # The page has the conversation, whatever the store calls it.
        with suppress(ThreadBusyError, UsageError):
            if not self._claim(path) and (former := self._former_name()):
                self.store.rename(former, path)
        return path

    def of_named(self, name: str) -> str:
        """The name of a thread that `-t` gives: as typed, unless this copy has a fork of its own by it."""
        private = f"{self.stamp.path}~{name}"
        with suppress(ThreadBusyError, UsageError):
            if self._claim(private):
                return private
        return name

    def of_fork(self, name: str, *, is_answered: bool) -> str:
        """The name of a fork: as typed, unless another notebook, such as this one's original, has that."""
        private = f"{self.stamp.path}~{name}"
        if self.of_named(name) == private:
            return private
        first = next(iter(self.stored.learn(self.store.turns(name))), None)
        if first is None and (head := self.store.head(name)):
            first = self.stored.one(self.store, head)
        if first is None or self.owns(first):
            return name
        if is_answered or self.has(first):
            return private
        if not self.store.turns(name):
            return name
        raise UsageError(f"There already is a thread {name!r}. Continue it with -t, or fork to a new name.")

    def relatives(self) -> list[str]:
        """The threads of the notebooks with this one's id: itself, its original and its copies."""
        return [name for name, _, last in self._notebooks() if last.stamp.notebook == self.stamp.notebook]

    def _claim(self, name: str) -> bool:
        """Whether it has a thread of this name. That of an earlier file at its path moves aside."""
        line = self.stored.line(self.store, self.store.head(name))
        if any(turn.cell.id for turn in line) and not any(map(self.has, line)):
            self.store.rename(name, f"{name}~{line[-1].id[:6]}")
            return False
        return bool(line)

    def _former_name(self) -> str | None:
        """The thread of this notebook under a path whose file is gone, or is another notebook now."""
        for name, path, last in self._notebooks():
            if last.stamp.notebook == self.stamp.notebook:
                # A copy's thread may end in a turn of its original, whose inode is not the copy's.
                if not self._is_elsewhere(path, last.stamp.inode if last.stamp.path == path else 0):
                    return name
            elif not last.stamp.notebook and self._is_on_page(last) and not Path(path).exists():
                return name
        return None

    def _notebooks(self) -> Iterator[tuple[str, str, StoredTurn]]:
        """The name, the path and the last turn of each of the latest notebooks' threads."""
        named = ((info, _NOTEBOOK_THREAD.fullmatch(info.name)) for info in self.store.threads())
        threads = [(info.name, match[1], info.head) for info, match in named if match and info.head]
        for name, path, head in threads[:_SEARCHED_NOTEBOOKS]:
            with suppress(StoreError):  # Another notebook's damaged turn is no concern of this one.
                yield name, path, self.stored.one(self.store, head)

    def _is_on_page(self, turn: StoredTurn) -> bool:
        """Whether the page has a turn, or a cell that can only be the turn's."""
        cell = turn.cell.id or ""
        return turn.identity in self.turns or (cell in self.cells and bool(_RANDOM_ID.fullmatch(cell)))

    def _is_asked(self, turn: StoredTurn) -> bool:
        """Whether the cell of a turn's id has its prompt."""
        return text_hash(turn.prompt) in self.cells.get(turn.cell.id or "", ())

    def _is_elsewhere(self, path: str, inode: int) -> bool:
        """Whether the file that had this path is now a twin of this one: there, or renamed in its folder."""
        paths = [path]
        with suppress(OSError), os.scandir(Path(path).parent) as files:
            paths += (each.path for each in files if each.name.endswith(".ipynb") and each.inode() == inode)
        return any(each != self.stamp.path and _id_in(each) == self.stamp.notebook for each in paths)


def _id_in(path: str) -> object:
    """The id of the notebook that is saved there."""
    try:
        return _read_id(path, Path(path).stat().st_mtime_ns)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


@lru_cache(maxsize=_SEARCHED_NOTEBOOKS)
def _read_id(path: str, _modified: int) -> object:
    return json.loads(Path(path).read_bytes())["metadata"].get(METADATA_KEY, {}).get("id")
