"""Copies of turns. A stored turn never changes, so one that gets another parent is stored again.

A copy has no checkpoint, and no fingerprint. It cost nothing, and grants nothing that its original did not.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from agentcell.agents.transcript import Transcript, for_the_record
from agentcell.driver import ApprovalResolved, Ask, Event, Part, ToolResult, UsageReported
from agentcell.notebook.replay.recordings import METADATA_KEY, FoundRecording, Origin, origin_of
from agentcell.notebook.replay.replay_run import approvals
from agentcell.threads.store import Turn


def copy_turn(turn: Turn, parent: str | None, thread: str) -> Turn:
    events = tuple(_quoted(turn.events))
    return replace(
        turn, id=uuid.uuid4().hex[:16], parent=parent, thread=thread, fingerprint="", events=events
    )


def as_turn(origin: Origin, events: Sequence[Event], prompt: str, tag: str) -> Turn:
    """A recording as a turn, which has no place in a store until it is copied."""
    started = Transcript(events).started
    return Turn(
        id=origin.id,
        parent=None,
        thread="",
        created=datetime.now(UTC),
        prompt=prompt,
        provider=started.provider if started and not origin.code_only else "",
        model=None,
        fingerprint="",
        events=tuple(for_the_record(events)),
        metadata={METADATA_KEY: origin.model_dump(include=set(Origin.model_fields))},
        tag=tag,
    )


def adopt(origin: Origin, agent: str | None, model: str | None, parent: Turn | None) -> Origin:
    """A file's recording with the agent that cells have named. The file must not pick one of the user's."""
    last = origin_of(parent) if parent else None
    if last and agent in (None, last.agent):
        agent, model = last.agent, model or last.model
    return origin.model_copy(update={"agent": agent, "model": model})


def has_new_approvals(found: FoundRecording, replayed: Iterable[Event]) -> bool:
    return any(ask not in found.approved for ask in approvals(replayed))


def with_decisions(turn: Turn, replayed: Iterable[Event]) -> Turn:
    """A copy with what was allowed in its replay, so that the next replay need not ask."""
    decisions = (event for event in replayed if isinstance(event, ApprovalResolved))
    fresh = {event.ask.call_id: event for event in decisions if approvals([event])}
    events: list[Event] = []
    for event in turn.events:
        if isinstance(event, ToolResult) and event.call_id in fresh:
            events.append(fresh[event.call_id])
        if not (isinstance(event, ApprovalResolved) and _is_replaced(event.ask, fresh)):
            events.append(event)
    return replace(turn, events=tuple(events))


def _is_replaced(ask: Ask, calls: Iterable[str]) -> bool:
    return ask.type == "permission" and ask.call_id in calls


def _quoted(events: Iterable[Event]) -> Iterator[Event]:
    for event in events:
        if isinstance(event, ApprovalResolved):
            yield replace(event, by="record")
        elif isinstance(event, ToolResult):
            yield replace(event, parts=tuple(Part(part.text, part.mime) for part in event.parts))
        elif not isinstance(event, UsageReported):
            yield event
