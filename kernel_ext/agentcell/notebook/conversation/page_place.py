"""The place of a prompt on a page that the extension shows: it follows the turns above its cell."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from agentcell._text import plural
from agentcell.agents.run.thread_writer import ExpectedHead
from agentcell.agents.transcript import Transcript
from agentcell.driver import Event, Notice, TextDelta, ThinkingDelta, UserMessage
from agentcell.errors import AgentcellError, ReplayError
from agentcell.notebook.conversation.cell_turns import source_hash
from agentcell.notebook.conversation.copies import adopt, copy_turn, has_new_approvals, with_decisions
from agentcell.notebook.conversation.outline import CHAT, PageTurn, context_of, line_of
from agentcell.notebook.conversation.page_memory import CellRun, UnfinishedCall
from agentcell.notebook.conversation.page_threads import PageThreads
from agentcell.notebook.conversation.place import FOLLOWED_TURNS, Slot, UnfinishedTurn
from agentcell.notebook.conversation.stored_turns import STAMP_KEY
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.kernel.page_view import SavedCell
from agentcell.notebook.replay.cell_metadata import SavedStep, SavedTurn, parse_metadata, saved_steps
from agentcell.notebook.replay.recordings import FoundRecording, Origin, Recording, origin_of, parse_recording
from agentcell.notebook.replay.replay_run import approvals
from agentcell.notebook.replay.verdict import DifferenceError
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.calls import is_agent_cell
from agentcell.notebook.turns.request import CellRequest
from agentcell.threads.store import ThreadStore, Turn
from agentcell.toolsy import ToolError

_AGAIN = (
    "The user ran this message's cell again. You are not shown its earlier answer, nor any turn below it. "
    "Variables may still show their effects."
)
_DELETED = "(The user has deleted this prompt.)"


class PagePlace:
    """A `Place` by page order."""

    def __init__(
        self, session: NotebookSession, request: CellRequest, page: NotebookPage, store: ThreadStore
    ) -> None:
        assert page.view is not None
        self._session, self._request, self._page, self._view = session, request, page, page.view
        self._memory = session.page_memory(store)
        self._cell = next(cell for cell in page.view.cells if cell.id == request.cell.id)
        running = None if request.is_chat else request.cell
        self._run = self._memory.run_of(session.kernel.execution) if running else CellRun()
        self._run.keys[request.cell.call] = request.key
        self._source = source_hash(self._cell.source, None if request.is_chat else request.prompt)
        self._threads = threads = PageThreads(session, page, store, request.workspace, running)
        self._turn = turn = PageTurn.of(request.cell, request.arguments)
        if turn.fork:
            threads.name(turn.fork)  # While the outline still says whether this cell has an answer.
        threads.stand(turn)
        self._above = threads.outline.above(turn)
        self._line = line_of(self._above)
        self._follows = [each.id for each in reversed(self._line) if each.id and each.cell.id][
            :FOLLOWED_TURNS
        ]
        self.thread = threads.name(turn.destination)
        self._head = store.head(self.thread)

    @property
    def is_repeat(self) -> bool:
        return self._request.cell in self._memory.ran and not self._view.batch

    def find(self) -> FoundRecording | None:
        """A named notebook's recording, else the cell's in its outputs, else in the store, else its code."""
        request, threads = self._request, self._threads
        held = request.stored(threads.store)
        whole = {origin.id: (origin, turn.events) for turn, origin in held[::-1] if not origin.code_only}
        here = {turn.id for turn, _ in held if threads.was_asked_at(turn, request.cell, self.thread)}
        own = [origin.id for turn, origin in held if turn.id in here and origin.cell == request.cell]
        wanted = self._in_named_notebook() or self._on_page()
        if wanted and wanted.code_only and wanted.id in whole:
            origin, events = whole[wanted.id]
        elif wanted:
            origin, events = wanted, tuple(wanted.events)
        elif unused := [id for id in own if id in whole and not self._is_used(id)]:
            origin, events = whole[unused[-1]]
        else:
            return None
        origin = origin.model_copy(update={"cell": replace(origin.cell, call=request.cell.call)})
        same = (turn for turn, each in held if each.id == origin.id or turn.id in here)
        follows, above = origin.follows, next(iter(self._follows), None)
        nearest = follows if origin.version < 3 else follows and follows[:1]
        return FoundRecording(
            origin,
            events,
            approved=[ask for turn in same for ask in approvals(turn.events)],
            agent=adopt(origin, self._turn.agent, self._turn.model, self._parent).agent,
            above=above,
            is_above_new=nearest is not None and (above not in nearest if nearest else above is not None),
            is_settled=request.has_nothing_to_fix or (self._view.batch and request.is_above_sound),
        )

    def keep(self, found: FoundRecording, replayed: Sequence[Event]) -> None:
        threads, store = self._threads, self._threads.store
        turn = self._answered(found.origin, found.events)
        *_, stored = threads.chain([*self._line, turn], self.thread, found)
        if has_new_approvals(found, replayed):
            copy = copy_turn(store.turn(stored.id), stored.parent, self.thread)
            store.commit(replace(with_decisions(copy, replayed), tag=self._request.tags[0]), None, None)
        threads.settle(*[turn.thread] * (not threads.has_others(turn.thread)))

    def predecessor(self) -> Turn | None:
        others = [each.unfinished.turn for each in self._unfinished if each.cell != self._request.cell]
        if others:
            return others[-1]
        if not self._turn.new:
            return self._parent
        before = self._threads.outline.with_turn(turn := replace(self._turn, new=False), self._turn)
        return self._last_of(line_of(before.above(turn)))

    def slot(self) -> Slot:
        turn, threads = self._turn, self._threads
        unfinished = [] if turn.new else self._unfinished
        parent = self._parent.id if self._parent else None
        standing = [each for each in unfinished if each.source in threads.sources[each.cell.id or ""]]
        told = [each.unfinished if each in standing else _steps_of(each.unfinished) for each in unfinished]
        heard = [each.source for each in standing]
        if turn.cell.call != CHAT and not is_agent_cell(self._cell.source):
            with suppress(ToolError):
                self._saved()  # For the cell's later calls, before this turn displaces any of it.

        def failed(each: UnfinishedTurn) -> None:
            if not turn.aside:
                self._memory.unfinished[turn.destination].append(
                    UnfinishedCall(turn.cell, self._source, each)
                )

        def committed(stored: Turn) -> None:
            for each in () if turn.aside else unfinished:
                with suppress(ValueError):
                    self._memory.unfinished[turn.thread].remove(each)
            origin = origin_of(stored)
            assert origin is not None
            self._answered(origin, stored.events)
            with suppress(AgentcellError):  # The turn is safe, and the next one tries again.
                threads.settle(turn.destination)

        return Slot(
            threads.store,
            self.thread,
            ExpectedHead(self._head, parent, fork_if_busy=not turn.destination),
            follows=self._follows,
            unfinished=[each for each in told if each],
            failed=failed,
            committed=committed,
            context=context_of(self._above),
            metadata={STAMP_KEY: threads.stamp.model_copy(update={"heard": heard}).model_dump()},
        )

    def notices(self) -> Iterator[Notice]:
        yield from map(Notice, dict.fromkeys(self._threads.problems))
        if self._request.cell in self._memory.ran:
            yield Notice("Asked again. Variables are not rolled back.")
        if edited := sum(turn.is_edited for turn in self._line):
            yield Notice(f"Above this cell, {plural(edited, 'prompt')} changed after the answer was given.")
        outline, noticed = self._threads.outline, self._memory.noticed
        for turn in takewhile(lambda each: each is not self._turn, outline.turns):
            if turn.dropped and turn.dropped not in noticed:
                noticed.add(turn.dropped)
                cell = outline.position(turn.cell)[0] + 1
                yield Notice(f"The agent is not told of a turn of cell {cell}, which has changed since.")

    def told(self) -> Iterator[str]:
        if self._request.cell in self._memory.ran:
            yield _AGAIN
        if any(turn.is_edited for turn in self._line):
            yield "The user has edited an earlier prompt since it was answered, so its answer may not fit it."

    @cached_property
    def _parent(self) -> Turn | None:
        return self._last_of(self._line)

    @cached_property
    def _unfinished(self) -> list[UnfinishedCall]:
        """Those of its thread that stand on the page between the conversation's start and this cell."""
        outline, here = self._threads.outline, self._request.cell
        starts = [each.cell for each in self._line[:1] if each.new]
        first = outline.position(starts[0]) if starts else (0, 0)
        return [
            each
            for each in self._memory.unfinished[self._turn.thread]
            if each.cell.id in outline.cells
            and first <= outline.position(each.cell) <= outline.position(here)
        ]

    def _last_of(self, line: Sequence[PageTurn]) -> Turn | None:
        chain = self._threads.chain(line, self.thread)
        return self._threads.store.turn(chain[-1].id) if chain else None

    def _saved(self) -> SavedCell:
        """What the cell held when its run began."""
        self._run.saved = self._run.saved or self._page.saved(self._cell.id)
        return self._run.saved

    def _in_named_notebook(self) -> Recording | None:
        matching = list(filter(self._answers, self._session.named_recordings()))
        return self._among([each for each in matching if each.cell.id == self._cell.id] or matching)

    def _on_page(self) -> Recording | None:
        request = self._request
        try:
            cell = self._saved()
            if shown := self._among([parse_recording(each, "this cell") for each in cell.recordings]):
                return shown
            turns = parse_metadata(cell.metadata, "this cell").turns
        except (ReplayError, ToolError) as error:  # It would be handed over again, so an error is no way out.
            raise DifferenceError(
                f"this notebook's cannot be read ({str(error).partition('. ')[0]})"
            ) from None
        return self._among([turn.as_recording(request.prompt) for turn in turns if turn.call != CHAT])

    def _among(self, recordings: Sequence[Recording]) -> Recording | None:
        """The recording for this call. Calls that ask the same take theirs in order."""
        request = self._request
        matching = list({each.id: each for each in recordings if self._answers(each)}.values())
        earlier = sum(key == request.key and call < request.cell.call for call, key in self._run.keys.items())
        return next((each for each in matching[earlier:] if not self._is_used(each.id)), None)

    def _is_used(self, id: str) -> bool:
        return any(turn.id == id for turn in self._run.done)

    def _answers(self, recording: Recording) -> bool:
        """Whether it answers this request. Before version 3, the key of a `--fix` had the error in it."""
        request = self._request
        if request.arguments.fix and recording.version < 3 and recording.cell.id == request.cell.id:
            started = Transcript(recording.events).started
            return started is not None and started.prompt == request.prompt
        return recording.key in request.keys

    def _answered(self, origin: Origin, events: Sequence[Event]) -> PageTurn:
        """Put a turn in the place of its call: in the outline, and in the cell's metadata."""
        threads, memory, call = self._threads, self._memory, self._turn
        turn = replace(
            call, id=origin.id, key=origin.key, context=origin.context, is_shown=not origin.code_only
        )
        threads.outline = threads.outline.with_turn(turn, call)
        saved = SavedTurn(
            id=origin.id,
            key=origin.key,
            call=call.cell.call,
            recording=origin.version,
            source=self._source,
            thread=call.thread,
            fork=call.fork,
            new=call.new,
            aside=call.aside,
            context=origin.context,
            digests=origin.digests,
            steps=self._steps_on_page(origin.id) if origin.code_only else saved_steps(origin, events),
        )
        self._page.keep([{"cell": call.cell.id, "put": saved.dump()}, *threads.marks()])
        if call.cell.call != CHAT:
            memory.ran.add(call.cell)
            self._run.done.append(turn)
        return turn

    def _steps_on_page(self, id: str) -> list[SavedStep]:
        """Those that the cell's metadata had for a turn. It has lost them if an earlier call displaced it."""
        turns = parse_metadata(self._run.saved.metadata, "this cell").turns if self._run.saved else []
        return next((turn.steps for turn in turns if turn.id == id), [])


def _steps_of(unfinished: UnfinishedTurn) -> UnfinishedTurn | None:
    """An unfinished turn whose prompt has left the page, without all that was said in it."""
    turn = unfinished.turn
    events = tuple(x for x in turn.events if not isinstance(x, TextDelta | ThinkingDelta | UserMessage))
    return (
        UnfinishedTurn(replace(turn, prompt=_DELETED, events=events), [])
        if Transcript(events).steps
        else None
    )
