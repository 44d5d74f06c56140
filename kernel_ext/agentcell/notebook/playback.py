"""Finds a cell's recording, in the store or in a saved notebook, and has it played."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from agentcell.agents.result import Result
from agentcell.agents.transcript import for_the_record
from agentcell.driver import Ask, Event
from agentcell.notebook.cursor import Move
from agentcell.notebook.history import History
from agentcell.notebook.question import Question
from agentcell.notebook.recordings import METADATA_KEY, Origin, Recording, origin_of
from agentcell.notebook.replay import approvals
from agentcell.threads.store import Turn


@dataclass(frozen=True)
class Found:
    """A recording. `turn` is its turn in the store, unless it is known only from a notebook."""

    origin: Origin
    events: Sequence[Event]
    turn: Turn | None
    approved: Sequence[Ask]


def find_recording(
    question: Question, tag: str, history: History, move: Move, saved: Sequence[Recording]
) -> Found | None:
    """A notebook's recording comes first, since it was named. The store's copy of it is preferred."""
    wanted = _from_notebook(question, history, move, saved)
    if not wanted and not move.recording:
        return None
    held = [
        (turn, origin) for turn in history.store.tagged(tag) if not turn.error and (origin := origin_of(turn))
    ]
    cell = question.cell
    same_cell = (
        turn for turn, origin in held if not (cell.id and origin.cell.id) or origin.cell.id == cell.id
    )
    approved = [ask for turn in same_cell for ask in approvals(turn.events)]
    for turn, origin in reversed(held):
        if turn.id in history.place.marks and (
            origin.id == wanted.id if wanted else turn.id == move.recording
        ):
            return Found(origin, turn.events, turn, approved)
    if not wanted:
        return None
    return Found(_adopted(wanted, question, history, move), wanted.events, None, approved)


def _adopted(recording: Recording, question: Question, history: History, move: Move) -> Origin:
    """Only cells name an agent. A file must not pick one of the user's, with its tools and its policy."""
    arguments = question.arguments
    last = origin_of(history.store.turn(move.parent)) if move.parent else None
    if last and arguments.agent in (None, last.agent):
        agent, model = last.agent, arguments.model or last.model
    else:
        agent, model = arguments.agent, arguments.model
    fields = recording.model_dump(include=set(Origin.model_fields))
    return Origin.model_validate(fields | {"cell": question.cell, "agent": agent, "model": model})


def _from_notebook(
    question: Question, history: History, move: Move, saved: Sequence[Recording]
) -> Recording | None:
    if history.has_moved and question.replay != "only":
        return None  # They answer a conversation that this kernel has left.
    matching = [recording for recording in saved if recording.key == question.key]
    unused = [recording for recording in matching if recording.id not in history.played]
    if move.parent and (history.place.cursor or question.arguments.fork):
        here = history.origins(move.parent)[0]  # A cell above may have been asked again, and this one not.
        unused = [recording for recording in unused if recording.follows is None or here in recording.follows]
    candidates = unused or (matching if question.replay == "only" else [])
    own = [recording for recording in candidates if question.cell.id and recording.cell == question.cell]
    return next(iter(own or candidates), None)


def keep(
    found: Found,
    question: Question,
    tag: str,
    history: History,
    move: Move,
    result: Result,
    events: Sequence[Event],
) -> None:
    """Move the cursor past a replay. One from a notebook becomes a turn, for later cells to go on from."""
    turn = found.turn
    if turn is None:
        turn = Turn(
            id=result.id,
            parent=move.parent,
            thread=history.thread,
            created=datetime.now(UTC),
            prompt=question.prompt,
            provider=result.provider,
            model=None,
            fingerprint="",
            events=tuple(for_the_record(events)),  # With the decisions that were made here.
            metadata={METADATA_KEY: found.origin.model_dump()},
            tag=tag,
        )
        history.store.commit(turn, None, None)
    history.replayed(turn, found.origin.id, aside=question.arguments.is_aside)
