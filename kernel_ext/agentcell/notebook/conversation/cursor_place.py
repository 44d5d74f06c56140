"""The place of a prompt where the page is unknown: a cursor follows the order in which cells have run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from agentcell._text import plural
from agentcell.agents.run.thread_writer import ExpectedHead
from agentcell.driver import Ask, Event, Notice
from agentcell.errors import UsageError
from agentcell.notebook.conversation.copies import (
    adopt,
    as_turn,
    copy_turn,
    has_new_approvals,
    with_decisions,
)
from agentcell.notebook.conversation.cursor import Move, decide, fork_point
from agentcell.notebook.conversation.place import Slot
from agentcell.notebook.conversation.tracker import ThreadTracker
from agentcell.notebook.replay.recordings import FoundRecording, Origin, Recording
from agentcell.notebook.replay.replay_run import approvals
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.turns.request import CellRequest
from agentcell.threads.store import Turn

_REWOUND = (
    "The user ran this message's cell again, so the conversation was rewound to just before it. "
    "The kernel was not: variables may still show the effects of the earlier attempt and of later turns."
)


class CursorPlace:
    """A `Place` by this kernel's cursor in a thread, whose tracker is `source`."""

    def __init__(self, session: NotebookSession, request: CellRequest, source: ThreadTracker) -> None:
        self._session = session
        self._request = request
        self._arguments = arguments = request.arguments
        self._source = source
        self._tracker = self._fork(arguments.fork) if arguments.fork else source
        self._move = self._decide()
        self._stored: Turn | None = None

    @property
    def thread(self) -> str:
        return self._tracker.thread

    @property
    def is_repeat(self) -> bool:
        return self._move.set_aside is not None

    def find(self) -> FoundRecording | None:
        """A notebook's recording comes first, since it was named, but in the store's copy."""
        request, tracker, move = self._request, self._tracker, self._move
        wanted = self._among(self._session.named_recordings())
        if not wanted and not move.recording:
            return None
        held = request.stored(tracker.store)
        cell, marks = request.cell.lasting_id, tracker.place.marks
        # Another notebook may have a cell of the same id. The tracker has only what this one may replay.
        own = [each for each in held if each[0].id in marks or (wanted and each[1].id == wanted.id)]
        same_cell = (turn for turn, origin in own if not cell or origin.cell.lasting_id in (None, cell))
        approved = [ask for turn in same_cell for ask in approvals(turn.events)]
        for turn, origin in sorted(held, key=lambda each: each[0].parent != move.parent):
            is_it = origin.id == wanted.id if wanted else turn.id == move.recording
            if is_it and turn.id in marks and (not origin.code_only or not wanted or wanted.code_only):
                self._stored = turn
                return self._found(origin, turn.events, approved, origin.agent)
        if not wanted:
            return None
        return self._found(wanted, wanted.events, approved, self._adopted(wanted).agent)

    def keep(self, found: FoundRecording, replayed: Sequence[Event]) -> None:
        """Move the cursor past a replay. One that lies off the cursor's way is copied to the cursor."""
        request, tracker, turn = self._request, self._tracker, self._stored
        if turn is None or not self._is_on_the_way(turn):
            turn = turn or as_turn(self._adopted(found.origin), found.events, request.prompt, request.tags[0])
            turn = with_decisions(copy_turn(turn, self._move.parent, self.thread), replayed)
            tracker.store.commit(turn, None, None)
        elif has_new_approvals(found, replayed):
            tracker.store.commit(
                with_decisions(copy_turn(turn, turn.parent, self.thread), replayed), None, None
            )
        tracker.replayed(turn, found.origin.id, aside=self._arguments.is_aside)
        if not (self._arguments.is_aside or self._session.kernel.headless):
            tracker.advance_head()

    def predecessor(self) -> Turn | None:
        after = self._tracker.place.last if self._arguments.new else self._move.parent
        return self._tracker.predecessor(after, self._request.cell)

    def slot(self) -> Slot:
        tracker, parent, aside = self._tracker, self._move.parent, self._arguments.is_aside
        return Slot(
            tracker.store,
            tracker.thread,
            ExpectedHead(tracker.place.head, parent, fork_if_busy=not tracker.shared),
            follows=tracker.origins(parent),
            unfinished=[] if self._arguments.new else tracker.unfinished_before(parent),
            failed=lambda turn: None if aside else tracker.unfinished.append(turn),
            committed=partial(tracker.asked, aside=aside),
        )

    def notices(self) -> Iterator[Notice]:
        place, move = self._tracker.place, self._move
        if move.set_aside:
            later = "the later turn is" if move.set_aside == 1 else f"the {move.set_aside} later turns are"
            yield Notice(f"Rewound to before this cell: {later} set aside. Variables are not rolled back.")
        elif move.set_aside == 0:
            yield Notice("Rewound to before this cell, and asked again. Variables are not rolled back.")
        elif move.parent and not place.cursor and not self._arguments.fork and not self._request.is_chat:
            earlier = plural(len(list(place.lineage(move.parent))), "earlier turn")
            yield Notice(f"This goes on from {earlier}. --new starts afresh.")

    def told(self) -> Iterator[str]:
        if self.is_repeat:
            yield _REWOUND

    def _fork(self, name: str) -> ThreadTracker:
        fork = self._session.tracker(self._source.store, name)
        if fork.refresh().head is None:
            fork.store.name(fork.thread, self._source.refresh().last)
        elif not fork.knows(self._request.cell, self._request.tags):
            raise UsageError(
                f"There already is a thread {fork.thread!r}. Continue it with -t, or fork to a new name."
            )
        return fork

    def _decide(self) -> Move:
        request, arguments, session = self._request, self._arguments, self._session
        if request.is_chat:
            return Move(self._tracker.refresh().last)
        # A kernel that does not know its notebook looks for recordings in the whole workspace.
        nameless = session.kernel.ipykernel and not (session.notebook or self._tracker.shared)
        place = self._tracker.refresh(request.tags if nameless else ())
        move = decide(
            place,
            request.cell,
            request.tags,
            replay=request.replay,
            new=arguments.new,
            aside=arguments.is_aside,
        )
        rewinding = move.set_aside is not None
        if arguments.fork and move.parent and request.may_ask and (rewinding or not place.cursor):
            parent = fork_point(self._source.refresh(), place.marks[move.parent], rewinding=rewinding)
            return replace(move, parent=parent)
        return move

    def _among(self, saved: Sequence[Recording]) -> Recording | None:
        request = self._request
        matching = [recording for recording in saved if recording.key in request.keys]
        unused = [recording for recording in matching if recording.id not in self._tracker.played]
        candidates = unused or ([] if request.may_ask else matching)
        own = [recording for recording in candidates if request.cell.id and recording.cell == request.cell]
        return next(iter(own or candidates), None)

    def _adopted(self, origin: Origin) -> Origin:
        adopted = adopt(
            origin, self._arguments.agent, self._arguments.model, self._tracker.turn(self._move.parent)
        )
        return adopted.model_copy(update={"cell": self._request.cell})

    def _is_on_the_way(self, turn: Turn) -> bool:
        """Whether a stored turn lies before the cursor, or further along the cursor's line."""
        place, parent = self._tracker.place, self._move.parent
        if self._arguments.is_aside or self._is_behind(turn):
            return True
        return place.leads_to(parent, turn.parent) if place.cursor or self._arguments.fork else True

    def _is_behind(self, turn: Turn) -> bool:
        place = self._tracker.place
        return any(mark.id == turn.id for mark in place.lineage(place.cursor))

    def _found(
        self, origin: Origin, events: Sequence[Event], approved: Sequence[Ask], agent: str | None
    ) -> FoundRecording:
        tracker, parent = self._tracker, self._move.parent
        is_known = parent and (tracker.place.cursor or self._arguments.fork) and origin.follows is not None
        above = tracker.origins(parent)[0] if parent else None
        is_new = bool(is_known) and not (self._stored and self._is_on_the_way(self._stored))
        is_new = is_new and above not in (origin.follows or ())
        is_settled = self._request.has_nothing_to_fix
        # A cell that has run before this one was answered after it, so it may stand above it now.
        is_passed = (
            self._stored is not None and self._is_behind(self._stored) and origin.id not in tracker.played
        )
        is_outdated = is_new or (is_passed and not self._arguments.new)
        return FoundRecording(origin, events, approved, agent, above, is_new, is_settled, is_outdated)
