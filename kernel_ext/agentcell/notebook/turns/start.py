"""The start of a turn in a notebook's thread: a request, a resolved agent and a position become a run."""

import uuid
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from agentcell.agents.inputs.prompts import Attachment
from agentcell.agents.run.config import RunConfig, make_run_config
from agentcell.agents.run.thread_writer import ExpectedHead, Position
from agentcell.driver import Event, Part
from agentcell.notebook.replay.recordings import METADATA_KEY, Origin
from agentcell.notebook.tools.kernel_tools import INSTRUCTIONS
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.resolve import ResolvedAgent
from agentcell.notebook.turns.tracker import ThreadTracker


def configure_turn(
    request: CellRequest,
    agent: ResolvedAgent,
    tracker: ThreadTracker,
    parent: str | None,
    *,
    tag: str = "",
    told: Iterable[str] = (),
    preface: Iterable[Event] = (),
) -> RunConfig:
    """Make the configuration that starts a turn. If its run goes well, the kernel's cursor moves past it.

    Args:
        request: What is asked.
        agent: Who answers.
        tracker: The thread.
        parent: The turn that it follows.
        tag: What its recording is found by, if the cell has looked for one.
        told: What the agent must know besides the prompt.
        preface: What the person must know, and what has happened already.
    """
    aside, config = request.arguments.is_aside, agent.config
    attachments = [*request.attachments(), *(Attachment((Part(text),)) for text in told)]
    origin = Origin(
        id=uuid.uuid4().hex,
        key=request.key,
        cell=request.cell,
        agent=agent.name,
        model=agent.model,
        follows=tracker.origins(parent),
    )
    position = Position(
        tracker.store,
        tracker.thread,
        resume_only=bool(config.position and config.position.resume_only),
        aside=aside,
        expected=ExpectedHead(tracker.place.head, parent, fork_if_busy=not tracker.shared),
        tag=tag or request.tag(config),
        preface=tuple(preface),
        committed=partial(tracker.asked, origin=origin.id, aside=aside),
    )
    # The digests grow while the turn reads variables. They are stored, as they are then, when it ends.
    record = {**origin.model_dump(), "digests": request.variables.digests}
    instructions = f"{INSTRUCTIONS}\n\n{config.options.instructions}".strip()
    config = replace(config, toolbox=request.toolbox(config, live=True), position=position)
    config = config.with_options({"instructions": instructions, "metadata": {METADATA_KEY: record}})
    return make_run_config(config, [request.prompt, *attachments], request.type)


def origin_so_far(config: RunConfig) -> Origin:
    """The origin of a turn that `configure_turn` made, with the digests as they are now."""
    return Origin.model_validate(config.options.metadata[METADATA_KEY])
