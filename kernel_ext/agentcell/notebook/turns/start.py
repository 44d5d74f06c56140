"""Puts a question to a provider, as a turn of a notebook's thread."""

import uuid
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from agentcell.agents.agent import Thread, hosted
from agentcell.agents.inputs.prompts import Attachment
from agentcell.agents.run.thread_writer import ExpectedHead, Position
from agentcell.driver import Event, Part
from agentcell.notebook.replay.recordings import METADATA_KEY, Origin
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.tools.kernel_tools import INSTRUCTIONS
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.resolve import ResolvedAgent
from agentcell.notebook.turns.tracker import ThreadTracker


class Asking:
    """Call `start` once. If the run goes well, the kernel's cursor moves past it.

    Args:
        session: The kernel's.
        request: What is asked.
        choice: Who answers.
        tracker: The thread.
        parent: The turn that it follows.
        tag: What its recording is found by, if the cell has looked for one.
        told: What the agent must know besides the prompt.
        preface: What the person must know, and what has happened already.
    """

    def __init__(
        self,
        session: NotebookSession,
        request: CellRequest,
        choice: ResolvedAgent,
        tracker: ThreadTracker,
        parent: str | None,
        *,
        tag: str = "",
        told: Iterable[str] = (),
        preface: Iterable[Event] = (),
    ) -> None:
        aside = request.arguments.is_aside
        attachments = [*request.attachments(), *(Attachment((Part(text),)) for text in told)]
        origin = Origin(
            id=uuid.uuid4().hex,
            key=request.key,
            cell=request.cell,
            agent=choice.name,
            model=choice.model,
            follows=tracker.origins(parent),
        )
        # The digests grow while the turn reads variables. They are stored, as they are then, when it ends.
        self._record = {**origin.model_dump(), "digests": request.variables.digests}
        position = Position(
            tracker.store,
            tracker.thread,
            resume_only=tracker.resume_only,
            aside=aside,
            cursor=ExpectedHead(parent, tracker.place.head, fork_if_busy=not tracker.shared),
            tag=tag or request.tag(choice.agent),
            preface=tuple(preface),
            committed=partial(tracker.asked, origin=origin.id, aside=aside),
        )
        options = request.options(choice.agent)
        options = replace(
            options,
            model=choice.model or options.model,
            instructions=f"{INSTRUCTIONS}\n\n{options.instructions}".strip(),
            metadata={**options.metadata, METADATA_KEY: self._record},
        )
        agent = hosted(
            choice.as_agent(session), request.toolbox(choice.agent, live=True), session.runs, options
        )
        self.start = partial(
            Thread(agent, position).stream, [request.prompt, *attachments], output=request.type
        )

    @property
    def origin(self) -> Origin:
        """With the digests as they are now."""
        return Origin.model_validate(self._record)
