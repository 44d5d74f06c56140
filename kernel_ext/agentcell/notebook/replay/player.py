"""The player of a cell's recording: it decides whether the recording holds, and runs it under the cell."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.driver import Ask, Event
from agentcell.errors import AgentcellError
from agentcell.notebook.replay.recordings import Origin, output_metadata
from agentcell.notebook.replay.replay_run import DifferenceError, ReplayRun, refused_shares
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.handle import RunHandle
from agentcell.notebook.turns.request import CellRequest
from agentcell.workcell.redaction import MASK, Redactor


@dataclass(frozen=True)
class FoundRecording:
    """A cell's recording, and how the conversation above the cell compares with the one that it answered.

    Attributes:
        origin: Where it was asked, and on what.
        events: What happened in it.
        approved: The calls that this user has allowed for it before.
        above: The id of the turn that now stands directly above.
        is_above_new: Whether another turn stood there when it was answered.
        is_outdated: Whether any turn above has been added, removed, moved or asked again since.
        is_settled: Whether it is a `--fix` whose error is gone, so that its steps have nothing left to do.
    """

    origin: Origin
    events: Sequence[Event]
    approved: Sequence[Ask] = ()
    above: str | None = None
    is_above_new: bool = False
    is_outdated: bool = False
    is_settled: bool = False


@dataclass(frozen=True)
class Player:
    """The player for one call of the magic. `agent` looks up who would answer, which loads a provider."""

    session: NotebookSession
    request: CellRequest
    handle: RunHandle
    mode: str
    agent: Callable[[], resolve.ResolvedAgent]

    def play(self, found: FoundRecording, thread: str) -> Stream:
        """Return the replay, which has ended well. Raises `DifferenceError` if it does not hold."""
        session, request, handle = self.session, self.request, self.handle
        recorded = Transcript(found.events)
        if changed := request.variables.changed_since(found.origin.digests):
            raise DifferenceError(f"{', '.join(changed)} changed since it was recorded")
        if recorded.started and recorded.started.scripted and self._has_real_model():
            raise DifferenceError("it was a scripted model that answered")
        agent = resolve.given_agent(session, request.arguments.agent or found.origin.agent)
        handle.redactor = self._redactor(recorded)
        toolbox = request.toolbox(
            agent,
            live=False,
            wording=found.origin.wording,
            withholds=any(map(refused_shares, recorded.steps)),
        )
        replay = ReplayRun(
            recorded,
            thread=thread,
            toolbox=toolbox,
            options=resolve.rank_options(session, request.arguments, agent),
            output=request.output,
            approved=found.approved,
            reviewed=request.review and self.mode != "only",
            redactor=handle.redactor,
        )
        handle.metadata = lambda: output_metadata(found.origin, handle.events)
        (stream := session.controller.follow(handle, replay)).result()
        return stream

    def _redactor(self, recorded: Transcript) -> Redactor:
        """What masks a replay's outputs. It costs a provider's lookup, so only if a secret showed before."""
        if any(MASK in part.text for step in recorded.steps if step.result for part in step.result.parts):
            with suppress(AgentcellError):
                return self.agent().redactor()
        return Redactor([])

    def _has_real_model(self) -> bool:
        """Whether a real model is at hand. Who has signed in since a scripted run wants real answers."""
        try:
            return self.mode == "auto" and not self.agent().is_scripted()
        except AgentcellError:
            return False
