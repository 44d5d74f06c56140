"""One call of the magic: replay its recording if that still holds, or else ask."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentcell.agents.agent import Agent, Thread, belongings, hosted
from agentcell.agents.ledger import Cursor, Position
from agentcell.agents.narration import narrate_entry
from agentcell.agents.prompts import Attachment
from agentcell.agents.result import Result
from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.driver import Event, Notice, Part
from agentcell.errors import UsageError
from agentcell.notebook import choices
from agentcell.notebook.arguments import Arguments
from agentcell.notebook.cursor import Move, decide
from agentcell.notebook.history import History
from agentcell.notebook.main_thread import MainThread
from agentcell.notebook.playback import find_recording, keep
from agentcell.notebook.question import Question
from agentcell.notebook.recordings import (
    METADATA_KEY,
    Origin,
    ReplayError,
    output_metadata,
    read_notebook,
)
from agentcell.notebook.replay import DifferenceError, Replay
from agentcell.notebook.screen import Screen
from agentcell.notebook.session import Session
from agentcell.notebook.tools import INSTRUCTIONS

_REWOUND = (
    "The user ran this message's cell again, so the conversation was rewound to just before it. "
    "The kernel was not: variables may still show the effects of the earlier attempt and of later turns."
)
_ALREADY_RAN = "These steps of an earlier answer have just run again in the kernel. Do not repeat them:"


class Cell:
    """Make it, then `run` it once."""

    def __init__(self, session: Session, arguments: Arguments) -> None:
        self._session = session
        self._arguments = arguments
        self._namespace = session.kernel.shell.user_ns
        main = MainThread()
        self._question = Question(session, arguments, main)
        self._screen = Screen(session, main)
        # An Agent brings its own store and workspace, which are needed before any provider is.
        self._given = choices.named_object(arguments.agent or session.setting("agent"), self._namespace)
        self._tag = self._question.tag(self._given)
        self._history = self._find_history()

    def run(self) -> None:
        metadata: dict[str, Any] = {}
        try:
            result, origin = self._answer()
            metadata = output_metadata(origin, self._screen.events)
        finally:
            self._screen.close(metadata)
        if self._arguments.output:
            self._namespace[self._arguments.output] = result.value if self._question.output else result.text

    def _find_history(self) -> History:
        arguments, session = self._arguments, self._session
        store = belongings(self._given).store if isinstance(self._given, Agent) else None
        source = session.history(store, arguments.thread)
        if not arguments.fork:
            return source
        fork = session.history(store, arguments.fork)
        if fork.refresh(None).head is None:
            place = source.refresh(None)
            fork.store.name(fork.thread, place.cursor or place.head)
        elif not fork.knows(self._question.cell, self._tag):
            raise UsageError(
                f"There already is a thread {fork.thread!r}. Continue it with -t, or fork to a new name."
            )
        return fork

    def _answer(self) -> tuple[Result, Origin]:
        question, arguments, kernel = self._question, self._arguments, self._session.kernel
        # A kernel that does not know its notebook looks for recordings in the whole workspace.
        nameless = kernel.ipykernel and not (kernel.notebook or self._history.shared)
        place = self._history.refresh(self._tag if nameless else None)
        move = decide(
            place, question.cell, self._tag, replay=question.replay, new=arguments.new, aside=arguments.aside
        )
        try:
            if replayed := self._replay(move):
                return replayed
        except DifferenceError as difference:
            if question.replay == "only":
                raise
            return self._ask(
                move, [*difference.done, Notice(f"Not replayed: {difference.why}. Asking again.")]
            )
        if question.replay == "only":
            raise ReplayError(
                "This cell has no recording, and `--replay only` starts no provider. "
                "Run it with `--replay auto`, or set AGENTCELL_RECORDINGS to a notebook that has it."
            )
        return self._ask(move, [])

    def _replay(self, move: Move) -> tuple[Result, Origin] | None:
        question, history = self._question, self._history
        if move.set_aside is not None or question.replay == "never":
            return None
        file = self._session.setting("recordings")
        saved = read_notebook(Path(file).expanduser()) if file else []
        if not (found := find_recording(question, self._tag, history, move, saved)):
            return None
        if changed := question.variables.changed_since(found.origin.digests):
            raise DifferenceError(f"{', '.join(changed)} changed since it was recorded")
        agent = self._given or choices.named_object(found.origin.agent, self._namespace)
        replay = Replay(
            Transcript(found.events),
            thread=history.thread,
            toolbox=question.toolbox(agent, live=False),
            options=question.options(agent),
            output=question.output,
            approved=found.approved,
        )
        replay.start()
        result = self._screen.follow(Stream(replay))
        keep(found, question, self._tag, history, move, result, self._screen.events)
        return result, found.origin

    def _ask(self, move: Move, preface: list[Event]) -> tuple[Result, Origin]:
        question, arguments, history = self._question, self._arguments, self._history
        before = (history.place.cursor or history.place.head) if arguments.new else move.parent
        choice = choices.choose(self._session, arguments, history.store.turn(before) if before else None)
        options = question.options(choice.agent)
        prompt: list[str | Attachment] = [question.prompt, *question.attachments()]
        prompt += (Attachment((Part(text),)) for text in self._told(move, preface))
        # The digests grow while the turn reads variables. They are stored, as they are then, when it ends.
        origin = Origin(
            id=uuid.uuid4().hex, key=question.key, cell=question.cell, agent=choice.name, model=choice.model
        )
        record = {**origin.model_dump(), "digests": question.variables.digests}
        position = Position(
            history.store,
            history.thread,
            aside=arguments.aside,
            cursor=Cursor(move.parent, history.place.head, fork_if_busy=not history.shared),
            tag=self._tag,
            preface=(*self._notices(move), *preface),
        )
        options = replace(
            options,
            model=choice.model or options.model,
            instructions=f"{INSTRUCTIONS}\n\n{options.instructions}".strip(),
            metadata={**options.metadata, METADATA_KEY: record},
        )
        agent = choice.agent
        if not isinstance(agent, Agent):
            agent = Agent(agent, boundary=self._session.setting("boundary") or "auto")
        agent = hosted(agent, question.toolbox(choice.agent, live=True), self._session.runs, options)
        result = self._screen.follow(Thread(agent, position).stream(prompt, output=question.type))
        history.asked(history.store.turn(result.id), aside=arguments.aside)
        return result, Origin.model_validate(record)

    def _told(self, move: Move, preface: Sequence[Event]) -> Iterator[str]:
        """What the agent must know about the state of the kernel."""
        if move.set_aside is not None:
            yield _REWOUND
        if steps := Transcript(preface).steps:
            yield "\n\n".join([_ALREADY_RAN, *map(narrate_entry, steps)])

    def _notices(self, move: Move) -> Iterator[Notice]:
        place = self._history.place
        if move.set_aside:
            later = "the later turn is" if move.set_aside == 1 else f"the {move.set_aside} later turns are"
            yield Notice(f"Rewound to before this cell: {later} set aside. Variables are not rolled back.")
        elif move.set_aside == 0:
            yield Notice("Rewound to before this cell, and asked again. Variables are not rolled back.")
        elif move.parent and not place.cursor and not self._arguments.fork:
            earlier = len(list(place.lineage(move.parent)))
            yield Notice(
                f"This goes on from {earlier} earlier turn{'s' * (earlier > 1)}. --new starts afresh."
            )
