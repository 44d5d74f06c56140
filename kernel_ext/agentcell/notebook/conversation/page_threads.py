"""A page's threads in a store. The page says what they are, and the store has their checkpoints.

A conversation is a chain of stored turns. Where the page has an order that the store lacks, turns are copied.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from agentcell.errors import ReplayError, ThreadBusyError
from agentcell.notebook.conversation.cell_turns import metadata_of, turns_of
from agentcell.notebook.conversation.copies import adopt, as_turn, copy_turn
from agentcell.notebook.conversation.outline import CHAT, Outline, PageTurn, line_of, while_running
from agentcell.notebook.conversation.stored_turns import STAMP_KEY, StoredTurn
from agentcell.notebook.conversation.thread_names import ThreadNames, stamp_of
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.kernel.page_view import ShownTurn
from agentcell.notebook.replay.cell_metadata import parse_metadata, prompts_by_hash, text_hash
from agentcell.notebook.replay.recordings import (
    METADATA_KEY,
    FoundRecording,
    make_tag,
    origin_of,
    parse_recording,
)
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.turns import resolve
from agentcell.threads.store import ThreadStore, Turn
from agentcell.toolsy import ToolError

_UNKNOWN_PROMPT = "(The notebook does not have this prompt.)"


class PageThreads:
    """The threads of a page that has been greeted, as far as their turns belong in one store.

    `running` is the call that a cell is making.

    Attributes:
        sources: By the id of each cell, every `source_hash` that it still holds.
        outline: The page's turns, with those that others have added to its threads.
        problems: Why turns had to be left out.
    """

    def __init__(
        self,
        session: NotebookSession,
        page: NotebookPage,
        store: ThreadStore,
        workspace: Path,
        running: CellRef | None = None,
    ) -> None:
        assert page.view is not None
        self.store = store
        self.memory = memory = session.page_memory(store)
        self.problems: list[str] = []
        self.stamp = stamp_of(page.view.path, page.view.notebook)
        self._session, self._page, self._view, self._workspace = session, page, page.view, workspace
        self._cells = {cell.id: cell for cell in self._view.cells}
        self._running = running
        self.sources = {cell.id: set(prompts_by_hash(cell.source)) for cell in self._view.cells}
        self._all_sources = set().union(*self.sources.values())
        self._flags: dict[str, bool] = {}
        self._traces: dict[str, set[str]] = {}
        """By the id of a turn, the cells that have it in their outputs or metadata."""
        for cell in (cell for cell in self._view.cells if cell.metadata or cell.shown):
            self._flags[cell.id] = (metadata := metadata_of(cell)).outdated
            for id in (*(turn.id for turn in metadata.turns), *(turn.id for turn in cell.shown)):
                self._traces.setdefault(id, set()).add(cell.id)
        self._asked: dict[str, list[StoredTurn]] = {}
        self._names = ThreadNames(store, memory.stored, self.stamp, self._traces, self.sources)
        self.outline = self._read({})
        threads = list(dict.fromkeys([None, *(turn.destination for turn in self.outline.turns if turn.id)]))
        lines = {thread: self._line(self.name(thread)) for thread in threads}
        self.outline = self._read(lines)
        for thread, line in lines.items():
            self._add_others(thread, line)
        memory.latest = self

    def name(self, thread: str | None) -> str:
        """The store's name for a thread. `None` is the notebook's own."""
        key = self.stamp.path, self.stamp.notebook, thread
        if key not in self.memory.names:
            forks = [turn for turn in self.outline.turns if turn.fork == thread]
            if thread is None:
                self.memory.names[key] = self._names.claim_path()
            elif forks:
                self.memory.names[key] = self._names.of_fork(thread, is_answered=any(x.id for x in forks))
            else:
                return self._names.of_named(thread)
        return self.memory.names[key]

    def stand(self, turn: PageTurn) -> None:
        """Put a call at its cell, and learn what others have added to its thread."""
        self._add_others(turn.thread, self._line(self.name(turn.thread)))
        self.outline = self.outline.with_turn(turn)

    def was_asked_at(self, turn: Turn, cell: CellRef, thread: str) -> bool:
        """Whether this notebook has asked a stored turn at a cell. Its id alone may be another's too."""
        (stored,) = self.memory.stored.learn([turn])
        if stored.cell.id != cell.id or cell.id not in self._traces.get(stored.identity, [cell.id]):
            return False
        if stored.stamp.notebook:
            return self._names.has(stored)
        return any(each.id == turn.id for name in (thread, self.name(None)) for each in self._asked_in(name))

    def chain(
        self,
        line: Sequence[PageTurn],
        thread: str,
        found: FoundRecording | None = None,
        *,
        eager: bool = True,
    ) -> list[StoredTurn]:
        """The stored turns of a conversation. `found` is a recording that the page may not have yet.

        Unless `eager`, it ends before the first copy that a queued cell would need. That may be asked again.
        """
        chain: list[StoredTurn] = []
        near: dict[str, list[StoredTurn]] = {}
        for stored in (*self._line(thread), *self._line(self.name(None))):
            near.setdefault(stored.identity, []).append(stored)
        for turn in line:
            parent = chain[-1].id if chain else None
            versions = self._versions(turn, thread, near.get(turn.id or "", []))
            if match := next((x for x in versions if x.parent == parent and self._fits(x, turn)), None):
                chain.append(match)
            elif turn.is_pending and not eager:
                break
            elif source := self._source(
                turn, self._versions(turn, thread, near.get(turn.id or "", [])), found
            ):
                self.store.commit(copy := self._copy(source, turn, parent, thread), None, None)
                chain += self.memory.stored.learn([copy])
                self._asked.get(thread, []).append(chain[-1])
        return chain

    def settle(self, *threads: str | None) -> None:
        """Point the notebook's own thread, its forks and these threads at where the page ends them."""
        ends = self.outline.ends()
        forks = (turn.fork for turn in self.outline.turns if turn.fork and turn.id)
        for thread in dict.fromkeys([None, *forks, *threads]):
            head = self.store.head(name := self.name(thread))
            chain = self.chain(line_of(ends.get(thread)), name, eager=False)
            if (end := chain[-1].id if chain else None) != head and self.store.head(name) == head:
                with suppress(ThreadBusyError):
                    self.store.name(name, end, replace=True)
            self._session.drop_cursor(self.store, name)

    def marks(self) -> Iterator[dict[str, object]]:
        """The edits that bring up to date which cells are marked as answered before a change."""
        for cell, is_outdated in self.outline.outdated().items():
            if is_outdated != self._flags.get(cell, False):
                self._flags[cell] = is_outdated
                yield {"cell": cell, "outdated": is_outdated}

    def has_others(self, thread: str | None) -> bool:
        return any(turn.cell.id is None and turn.thread == thread for turn in self.outline.turns)

    def _read(self, lines: Mapping[str | None, list[StoredTurn]]) -> Outline:
        stored: defaultdict[str | None, list[ShownTurn]] = defaultdict(list)
        for each in (turn for line in lines.values() for turn in line):
            shown = ShownTurn(id=each.identity, key=each.key, call=each.cell.call, prompt=each.prompt)
            is_lost = self._names.has_lost(each)
            for id in [each.cell.id] if is_lost else self._traces.get(each.identity, ()):
                stored[id].append(shown)
        turns: list[PageTurn] = []
        for cell in self._view.cells:
            own = (
                [turn for turn in turns_of(cell, stored[cell.id]) if self._belongs(turn)]
                if cell.source
                else []
            )
            if self._running and self._running.id == cell.id:
                own = while_running(own, self.memory.run.done, self._running.call)
            turns += own
        return Outline(list(self._cells), turns)

    def _belongs(self, turn: PageTurn) -> bool:
        """Whether it is kept in this store. An Agent may bring another, whose threads are its own."""
        store = self._session.store(resolve.store_of(resolve.given_agent(self._session, turn.agent)))
        return turn.cell.call == CHAT or repr(store) == repr(self.store)

    def _line(self, name: str) -> list[StoredTurn]:
        return self.memory.stored.line(self.store, self.store.head(name))

    def _asked_in(self, name: str) -> list[StoredTurn]:
        if name not in self._asked:
            self._asked[name] = self.memory.stored.learn(self.store.turns(name))
        return self._asked[name]

    def _add_others(self, thread: str | None, line: Iterable[StoredTurn]) -> None:
        def is_theirs(turn: StoredTurn) -> bool:
            if turn.cell.id is None or thread is None:
                return turn.cell.id is None
            # A copy shares no fork with its original. What it has of that one's turns, its page shows.
            return not (self._names.has(turn) if is_fork else self._names.owns(turn))

        is_fork = thread and (
            self.name(thread) != thread or any(x.fork == thread for x in self.outline.turns)
        )
        own = {turn.identity for turn in self._line(self.name(None))} if is_fork else ()
        stored = ((turn.identity, is_theirs(turn) and turn.identity not in own) for turn in line)
        self.outline = self.outline.with_others(thread, stored)

    def _versions(self, turn: PageTurn, thread: str, near: list[StoredTurn]) -> Iterator[StoredTurn]:
        """A turn and its copies in the store, those that cost least to find first."""
        yield from near
        tagged = self.store.tagged(make_tag(self._workspace, turn.key)) if turn.key else ()
        yield from (each for each in self.memory.stored.learn(tagged) if each.identity == turn.id)
        yield from (each for each in self._asked_in(thread) if each.identity == turn.id)
        # No page has a chat's text, and the original of a copy may be in another workspace.
        for name in self._relatives if turn.cell.call == CHAT else ():
            yield from (each for each in self._asked_in(name) if each.identity == turn.id)

    @cached_property
    def _relatives(self) -> list[str]:
        return self._names.relatives()

    def _fits(self, stored: StoredTurn, turn: PageTurn) -> bool:
        """Whether a stored turn holds what the page shows, and nothing that has been deleted from it."""
        if turn.cell.id is None:
            return True
        is_same = not turn.prompt or text_hash(turn.prompt) == text_hash(stored.prompt)
        is_whole = not (stored.code_only and turn.is_shown)
        return is_same and is_whole and self._all_sources.issuperset(stored.stamp.heard)

    def _source(
        self, turn: PageTurn, versions: Iterable[StoredTurn], found: FoundRecording | None
    ) -> Turn | None:
        """What a turn is copied from: the store, else the page's recording, else the cell's code."""
        if whole := next((each for each in versions if not each.code_only), None):
            return self.store.turn(whole.id)
        if (
            turn.cell.id is None or turn.cell.call == CHAT
        ):  # The page shows nothing of a chat that is not here.
            return None
        prompt, tag = turn.prompt or _UNKNOWN_PROMPT, make_tag(self._workspace, turn.key)
        if found and found.origin.id == turn.id:
            return as_turn(found.origin, found.events, prompt, tag)
        where = f"cell {self.outline.position(turn.cell)[0] + 1}"
        try:
            cell = self._page.saved(turn.cell.id)
            recordings = [parse_recording(each, where) for each in cell.recordings]
            if not any(each.id == turn.id for each in recordings):
                recordings = [
                    each.as_recording(prompt) for each in parse_metadata(cell.metadata, where).turns
                ]
        except (ReplayError, ToolError) as error:
            self.problems.append(f"The agent is not told of {where}. {error}")
            return None
        return next(
            (as_turn(each, each.events, prompt, tag) for each in recordings if each.id == turn.id), None
        )

    def _copy(self, source: Turn, turn: PageTurn, parent: str | None, thread: str) -> Turn:
        copy, origin = copy_turn(source, parent, thread), origin_of(source)
        if turn.cell.id is None or origin is None:
            (theirs,) = self.memory.stored.learn([source])
            stamp = theirs.stamp.model_copy(update={"original": theirs.identity})
            return replace(copy, metadata={**source.metadata, STAMP_KEY: stamp.model_dump()})
        if not source.thread and not source.fingerprint:
            origin = adopt(origin, turn.agent, turn.model, self.store.turn(parent) if parent else None)
        origin = origin.model_copy(update={"cell": turn.cell})
        metadata = {METADATA_KEY: origin.model_dump(), STAMP_KEY: self.stamp.model_dump()}
        tag = "" if turn.is_edited else make_tag(self._workspace, turn.key)
        return replace(copy, prompt=turn.prompt or source.prompt, metadata=metadata, tag=tag)
