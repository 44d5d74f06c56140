"""The lookup of a cell's recording, in the store or in a saved notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from agentcell.agents.result import Result
from agentcell.agents.transcript import for_the_record
from agentcell.driver import Ask, Event
from agentcell.notebook.replay.recordings import METADATA_KEY, Origin, Recording, origin_of
from agentcell.notebook.replay.replay_run import approvals
from agentcell.notebook.turns.cursor import Move
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.tracker import ThreadTracker
from agentcell.threads.store import Turn


@dataclass(frozen=True)
class FoundRecording:
    """A recording. `turn` is its turn in the store, unless it is known only from a notebook."""

    origin: Origin
    events: Sequence[Event]
    turn: Turn | None
    approved: Sequence[Ask]


@dataclass(frozen=True)
class RecordingLookup:
    """One cell's search for a recording, at the place that `move` gives it in the thread."""

    request: CellRequest
    tag: str
    tracker: ThreadTracker
    move: Move

    def find(self, saved: Sequence[Recording]) -> FoundRecording | None:
        """Find the recording. A notebook's comes first, since it was named, but in the store's copy."""
        wanted = self._among(saved)
        if not wanted and not self.move.recording:
            return None
        tagged = self.tracker.store.tagged(self.tag)
        held = [(turn, origin) for turn in tagged if not turn.error and (origin := origin_of(turn))]
        cell = self.request.cell.id
        same_cell = (turn for turn, origin in held if not cell or origin.cell.id in (None, cell))
        approved = [ask for turn in same_cell for ask in approvals(turn.events)]
        for turn, origin in reversed(held):
            is_it = origin.id == wanted.id if wanted else turn.id == self.move.recording
            if is_it and turn.id in self.tracker.place.marks:
                return FoundRecording(origin, turn.events, turn, approved)
        return FoundRecording(self._adopted(wanted), wanted.events, None, approved) if wanted else None

    def keep(self, found: FoundRecording, result: Result, events: Sequence[Event]) -> None:
        """Move the cursor past a replay. One from a notebook becomes a turn, for later cells to follow."""
        turn = found.turn
        if turn is None:
            turn = Turn(
                id=result.id,
                parent=self.move.parent,
                thread=self.tracker.thread,
                created=datetime.now(UTC),
                prompt=self.request.prompt,
                provider=result.provider,
                model=None,
                fingerprint="",
                events=tuple(for_the_record(events)),  # With the decisions that were made here.
                metadata={METADATA_KEY: found.origin.model_dump()},
                tag=self.tag,
            )
            self.tracker.store.commit(turn, None, None)
        self.tracker.replayed(turn, found.origin.id, aside=self.request.arguments.is_aside)

    def _among(self, saved: Sequence[Recording]) -> Recording | None:
        request, tracker, parent = self.request, self.tracker, self.move.parent
        if tracker.has_moved and request.replay != "only":
            return None  # They answer a conversation that this kernel has left.
        matching = [recording for recording in saved if recording.key == request.key]
        unused = [recording for recording in matching if recording.id not in tracker.played]
        if parent and (tracker.place.cursor or request.arguments.fork):
            here = tracker.origins(parent)[0]  # A cell above may have been asked again, and this one not.
            unused = [each for each in unused if each.follows is None or here in each.follows]
        candidates = unused or (matching if request.replay == "only" else [])
        own = [recording for recording in candidates if request.cell.id and recording.cell == request.cell]
        return next(iter(own or candidates), None)

    def _adopted(self, recording: Recording) -> Origin:
        """Make a file's recording this cell's. The file must not pick one of the user's Agents."""
        arguments, parent = self.request.arguments, self.move.parent
        last = origin_of(self.tracker.store.turn(parent)) if parent else None
        if last and arguments.agent in (None, last.agent):
            agent, model = last.agent, arguments.model or last.model
        else:
            agent, model = arguments.agent, arguments.model
        fields = recording.model_dump(include=set(Origin.model_fields) - {"version"})
        return Origin.model_validate(fields | {"cell": self.request.cell, "agent": agent, "model": model})
