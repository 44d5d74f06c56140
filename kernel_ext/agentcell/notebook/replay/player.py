"""The player of a cell's recording: it decides whether the recording holds, and runs it under the cell."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from subprocess import CompletedProcess

import anyio.to_thread

from agentcell.agents.run.config import AgentConfig
from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.driver import Event, Notice
from agentcell.errors import AgentcellError, ReplayError
from agentcell.notebook.data.text import listing
from agentcell.notebook.replay.recordings import REPLAY_KEY, FoundRecording, output_metadata
from agentcell.notebook.replay.replay_run import Checks, ReplayRun, refused_shares
from agentcell.notebook.replay.verdict import DifferenceError, Verdict
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.handle import RunHandle
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.undo.undone import was_undone
from agentcell.notebook.views.marks import Mark
from agentcell.workcell.redaction import MASK, Redactor
from agentcell.workcell.sandbox.boundary import choose_boundary
from agentcell.workcell.shell import run_shell
from agentcell.workcell.workspace import choose_workspace


@dataclass
class Player:
    """The player for one call of the magic. `agent` looks up who would answer, which loads a provider.

    Attributes:
        done: The events of the steps that ran, if the recording then turned out not to hold.
    """

    session: NotebookSession
    request: CellRequest
    handle: RunHandle
    agent: Callable[[], resolve.ResolvedAgent]
    done: Sequence[Event] = ()
    _unfit: str = ""

    @property
    def mode(self) -> str:
        return self.request.replay

    def play(self, found: FoundRecording, thread: str) -> Stream:
        """Return the replay, which has ended well. Raises `DifferenceError` if it does not hold."""
        session, request, handle, origin = self.session, self.request, self.handle, found.origin
        recorded, verdict, tracer = Transcript(found.events), Verdict(self.mode), request.variables.tracer
        agent = resolve.given_agent(session, request.arguments.agent or found.agent)
        store = session.store(resolve.store_of(agent))
        origin = origin.model_copy(update={"undone": was_undone(origin, store, handle.page)})
        request.name_turn(origin.id, store, thread)
        notices = self._note_undone() if origin.undone else list(self._judge_prompt(found, recorded, verdict))
        handle.redactor = self._redactor(recorded)
        withholds = any(map(refused_shares, recorded.steps))
        tries = not origin.undone and any(step.call.name == "try_python" for step in recorded.steps)
        replay = ReplayRun(
            recorded,
            Checks(
                verdict,
                tracer,
                handle.executor,
                notices,
                not origin.code_only,
                found.is_settled or origin.undone,
            ),
            thread=thread,
            toolbox=request.tools.toolbox(
                agent, live=False, tries=tries, wording=origin.wording, withholds=withholds
            ),
            options=resolve.rank_options(session, request.arguments, agent),
            output=request.output,
            approved=found.approved,
            reviewed=request.review and self.mode == "auto",
            redactor=handle.redactor,
            shell=partial(self._run_shell, agent),
        )
        handle.metadata = lambda: {
            **output_metadata(origin, found.events),
            REPLAY_KEY: {"stale": bool(verdict.stale), "differs": verdict.has_differed},
        }
        tracer.recorded, self.done = origin.traces, replay.done
        try:
            (stream := session.controller.follow(handle, replay)).result()
        finally:
            tracer.recorded = {}
        session.stale.pop(origin.id, None)
        if verdict.stale:
            session.stale[origin.id] = verdict.stale[0]
            self._unfit = f"it is stale: {verdict.stale[0]}"
        elif origin.code_only:
            self._unfit = "the notebook has only this turn's code"
        return stream

    def check_binding(self) -> None:
        """Raise if `-o` would bind an answer that the replay has not vouched for."""
        if (name := self.request.arguments.output) and self._unfit:
            raise ReplayError(
                f"The code has run, but {name} is not set to the answer, since {self._unfit}. "
                "`--replay auto` asks again."
            )

    async def _run_shell(self, agent: AgentConfig | None, command: str) -> CompletedProcess[str]:
        setting = resolve.boundary_in(self.request.workspace, self.session, agent)
        boundary = await anyio.to_thread.run_sync(choose_boundary, setting)
        store = getattr(resolve.store_of(agent), "path", None)
        workspace = choose_workspace(self.request.workspace)
        if workspace is None:
            raise ReplayError(
                "A recorded command needs a workspace. Move the notebook into a folder of its own."
            )
        return await run_shell(command, boundary, workspace, (store,) if store else ())

    def _note_undone(self) -> list[Notice]:
        self.request.note_inputs()
        self.session.undo_history.note_replayed(self.request.undoable)
        return [Mark("This turn was undone, so its steps do not run. Ask again to redo it.", label="undone")]

    def _judge_prompt(
        self, found: FoundRecording, recorded: Transcript, verdict: Verdict
    ) -> Iterator[Notice]:
        """Judge what can be judged before any step runs, and give what the person must be told of it."""
        request, origin = self.request, found.origin
        if found.is_settled:
            yield Notice("The error is gone, so there is nothing to fix. This is how it was fixed.")
            made = (name for trace in origin.traces.values() for name in trace.made)
            if unset := sorted({name for name in made if name not in request.variables.namespace}):
                yield Notice(
                    f"Its steps do not run, and so do not set {listing(unset, 200)}. Keep as code does."
                )
            return
        request.note_inputs()
        yield from verdict.on_inputs(request.variables.compare(origin.digests, origin.version))
        if origin.version < 3:
            verdict.unknown.append("what an earlier agentcell did not record")
        if recorded.started and recorded.started.scripted and self._has_real_model():
            raise DifferenceError("it was a scripted model that answered")
        if origin.code_only:
            yield from self._judge_code_alone(recorded)
        elif not (recorded.steps or request.variables.mentioned):
            yield from self._follow_above(found, verdict)
        if found.is_outdated:
            yield Notice("The conversation above has changed since this was answered.")

    def _judge_code_alone(self, recorded: Transcript) -> Iterator[Notice]:
        if self.request.arguments.output and self.mode == "auto":
            raise DifferenceError("the notebook has only the code, and -o needs the answer")
        if not recorded.steps and self.mode == "auto" and self.is_ready():
            raise DifferenceError("the notebook does not have the answer")
        ran = "Its code has run again." if recorded.steps else "It had no code."
        yield Mark(f"This turn's answer was cleared from the notebook. {ran}", label="code only")

    def _follow_above(self, found: FoundRecording, verdict: Verdict) -> Iterator[Notice]:
        """Judge a turn with no input of its own, which rests on the conversation alone."""
        why = "it has no step and no mention, so it follows the turn above"
        if found.above in self.session.stale:
            yield from verdict.overtaken(f"{why}, which is stale")
        elif found.is_above_new and self.mode == "auto" and self.is_ready():
            raise DifferenceError(f"{why}, which is new")

    def is_ready(self) -> bool:
        """Whether a provider could be asked."""
        return not self.problem()

    def problem(self) -> str:
        """Why no provider can be asked, if none can."""
        try:
            self.agent().is_scripted()
        except AgentcellError as error:
            return str(error)
        return ""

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
