"""The start of a turn in a notebook's thread: a request, a resolved agent and a position become a run."""

import uuid
from collections.abc import Iterable
from dataclasses import replace

from agentcell._text import cut_middle
from agentcell.agents.approvals import Gate
from agentcell.agents.inputs.prompts import Attachment
from agentcell.agents.plain_text import narrate_entry
from agentcell.agents.run.config import RunConfig, make_run_config
from agentcell.agents.run.thread_writer import Position
from agentcell.agents.transcript import Entry, Message, Step, Transcript
from agentcell.driver import Event, InProcessDriver, Notice, Part, RunFinished, UserMessage
from agentcell.notebook.conversation.place import Place, UnfinishedTurn
from agentcell.notebook.replay.recordings import METADATA_KEY, WORDING, Origin, origin_of
from agentcell.notebook.replay.replay_run import refused_shares
from agentcell.notebook.tools.instructions import instructions
from agentcell.notebook.turns.context import Note
from agentcell.notebook.turns.repository_card import offer_repository, repository_to_offer, with_repository
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.resolve import ResolvedAgent
from agentcell.notebook.views.html import CHANGES, without_report
from agentcell.threads.store import Turn
from agentcell.workcell.hidden_paths import hidden_in

_ACCOUNT_CHARACTERS = 20_000


def configure_turn(
    request: CellRequest,
    agent: ResolvedAgent,
    place: Place,
    *,
    told: Iterable[str] = (),
    preface: Iterable[Event] = (),
) -> RunConfig:
    """Make the configuration that starts a turn. If its run goes well, the turn takes its place.

    Args:
        request: What is asked.
        agent: Who answers.
        place: Where in the conversation.
        told: What the agent must know besides the prompt.
        preface: What the person must know, and what has happened already.
    """
    slot, config = place.slot(), agent.config
    unfinished, id = slot.unfinished, uuid.uuid4().hex
    request.name_turn(id, slot.store, slot.thread)
    attachments = request.attachments(name for each in unfinished for name in each.shared)
    attachments += (
        Attachment((Part(text),)) for text in (*place.told(), *request.stale(slot.follows), *told)
    )
    shared = [] if request.review else request.variables.mentioned
    if unfinished:
        account = Part("\n\n".join(_account(each.turn) for each in unfinished))
        attachments.append(Attachment((account,), "the unfinished turn" if request.review else ""))
    stopped = (origin.id for each in unfinished if (origin := origin_of(each.turn)))
    attachments += (Attachment((Part(text),)) for text in request.undone(slot.follows, stopped))
    origin = Origin(
        version=3,
        id=id,
        key=request.key,
        cell=request.cell,
        agent=agent.name,
        model=agent.model,
        follows=slot.follows,
        context=slot.context,
        wording=WORDING,
    )
    # The findings grow while the turn reads variables. They are stored, as they are then, when it ends.
    record = {**origin.model_dump(), **request.findings}

    note = request.context(id, next(iter(slot.follows), None))

    def finish(turn: Turn) -> Turn:
        note.now.hidden = hidden_in(turn.events)
        request.variables.tracer.note_shell_steps(Transcript(turn.events).steps, request.workspace)
        return replace(turn, metadata={**turn.metadata, METADATA_KEY: record})

    position = Position(
        slot.store,
        slot.thread,
        resume_only=bool(config.position and config.position.resume_only),
        aside=request.arguments.is_aside,
        expected=slot.expected,
        tag=request.tags[0],
        preface=(*map(Notice, request.notices()), *place.notices(), *preface),
        failed=lambda turn: slot.failed(UnfinishedTurn(turn, shared)),
        finish=finish,
        committed=slot.committed,
    )
    toolbox = request.tools.toolbox(config, live=True)
    ours = instructions(has_sandbox="try_python" in toolbox.definitions)
    config = replace(config, toolbox=toolbox, position=position).with_options(
        {
            "instructions": f"{ours}\n\n{config.options.instructions}".strip(),
            "metadata": {METADATA_KEY: record, **slot.metadata},
        }
    )
    first = _with_note(make_run_config(config, [request.prompt, *attachments], request.type), note, request)
    if not (request.is_attended and config.has_shell and (root := repository_to_offer(first))):
        return first

    async def prelude(gate: Gate) -> RunConfig:
        await offer_repository(root, gate)
        opened = replace(config, boundary=with_repository(config.boundary, request.workspace))
        request.tools.follow_boundary(opened)
        return _with_note(
            make_run_config(opened, [request.prompt, *attachments], request.type), note, request
        )

    return replace(first, prelude=prelude)


def _with_note(config: RunConfig, note: Note, request: CellRequest) -> RunConfig:
    """Add the context. Where it would need a review that nobody can give, it is left out."""
    plan, asked = config.plan, config.request
    text = note.text(None if isinstance(plan.driver, InProcessDriver) else plan.boundary, plan.workspace)
    if not text or (request.review and not request.is_attended):
        return config
    context = Attachment((Part(text),), "the notebook's context" if request.review else "")
    return replace(config, request=replace(asked, attachments=(*asked.attachments, context)))


def _account(turn: Turn) -> str:
    """A turn that did not finish, for the next one. The provider's own conversation does not have it."""
    told = [f"User: {turn.prompt}"]
    for entry in Transcript(turn.events):
        if isinstance(entry, Message | Step | UserMessage):
            told.append(narrate_entry(_unreported(entry)))
        if isinstance(entry, Step) and not refused_shares(entry):
            told += (f"It changed: {each.payload}" for each in entry.actions if each.action == CHANGES)
    record = cut_middle("\n\n".join(filter(None, told)), _ACCOUNT_CHARACTERS)
    was_stopped = any(isinstance(event, RunFinished) and event.reason == "cancelled" for event in turn.events)
    how = "The user stopped the turn below" if was_stopped else "The turn below failed"
    return f"{how} before this message. That did not undo its steps.\n<unfinished>\n{record}\n</unfinished>"


def _unreported(entry: Entry) -> Entry:
    """A long result is cut at its end, where a step's change report stands. So that is told apart."""
    if not (isinstance(entry, Step) and entry.result):
        return entry
    return replace(entry, result=replace(entry.result, parts=without_report(entry.result.parts)))


def origin_so_far(config: RunConfig) -> Origin:
    """The origin of a turn that `configure_turn` made, with the digests as they are now."""
    return Origin.model_validate(config.options.metadata[METADATA_KEY])
