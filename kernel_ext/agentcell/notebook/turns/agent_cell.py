"""One call of the magic: replay its recording if that still holds, or else ask."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from os.path import expanduser
from typing import Any

from agentcell._text import plural
from agentcell.agents.plain_text import narrate_entry
from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.driver import Event, Notice
from agentcell.errors import AgentcellError, UsageError
from agentcell.notebook.kernel.main_thread import MainThread
from agentcell.notebook.replay.lookup import RecordingLookup
from agentcell.notebook.replay.recordings import (
    Origin,
    Recording,
    ReplayError,
    output_metadata,
    parse_recording,
    read_notebook,
)
from agentcell.notebook.replay.replay_run import DifferenceError, ReplayRun
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.cursor import Move, decide, fork_point
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.start import Asking
from agentcell.notebook.turns.tracker import ThreadTracker
from agentcell.notebook.views.cell_output import CellOutput

_REWOUND = (
    "The user ran this message's cell again, so the conversation was rewound to just before it. "
    "The kernel was not: variables may still show the effects of the earlier attempt and of later turns."
)
_ALREADY_RAN = "These steps of an earlier answer have just run again in the kernel. Do not repeat them:"


class AgentCell:
    """Make it, then `run` it once."""

    def __init__(self, session: NotebookSession, arguments: Arguments) -> None:
        kernel = session.kernel
        self._session = session
        self._arguments = arguments
        # A terminal and a headless run have no place for a run to go on in, so there the cell waits for it.
        self._detached = arguments.background and kernel.has_front_end
        self._main = main = MainThread(kernel.loop if self._detached else None)
        self._until_the_end = ExitStack()
        self._request = CellRequest(session, arguments, main)
        self._greeting = session.page.greet(self._request.key)
        self._replay_mode = "never" if self._greeting and self._greeting.again else self._request.replay
        self._screen = CellOutput(session, main)
        # An Agent brings its own store and workspace, which are needed before any provider is.
        self._given = resolve.given_object(session, arguments.agent)
        self._tag = self._request.tag(self._given)
        self._source = resolve.tracker_of(session, self._given, arguments.thread)
        self._tracker = self._fork(arguments.fork) if arguments.fork else self._source

    def run(self) -> None:
        with self._until_the_end:
            try:
                stream, origin = self._answer()
            except BaseException:
                self._screen.close({})
                raise
            if origin:
                self._screen.close(self._metadata(origin))
        if name := self._arguments.output:
            self._session.namespace[name] = stream if self._arguments.background else self._value(stream)

    def _value(self, stream: Stream) -> Any:
        return stream.result().value if self._request.output else stream.result().text

    def _metadata(self, origin: Origin) -> dict[str, Any]:
        return output_metadata(origin, self._screen.events)

    def _fork(self, name: str) -> ThreadTracker:
        fork = self._session.tracker(self._source.store, name)
        if fork.refresh().head is None:
            fork.store.name(fork.thread, self._source.refresh().last)
        elif not fork.knows(self._request.cell, self._tag):
            raise UsageError(
                f"There already is a thread {fork.thread!r}. Continue it with -t, or fork to a new name."
            )
        return fork

    def _answer(self) -> tuple[Stream, Origin | None]:
        """The run, and its origin unless it goes on in the background."""
        move, mode = self._decide(), self._replay_mode
        try:
            if move.set_aside is None and mode != "never" and (replayed := self._replay(move)):
                return replayed
        except DifferenceError as difference:
            if mode == "only":
                raise
            return self._ask(
                move, [*difference.done, Notice(f"Not replayed: {difference.why}. Asking again.")]
            )
        if mode == "only":
            raise ReplayError(
                "This cell has no recording, and `--replay only` starts no provider. "
                "Run it with `--replay auto`, or set AGENTCELL_RECORDINGS to a notebook that has it."
            )
        return self._ask(move, [])

    def _decide(self) -> Move:
        arguments, mode, session = self._arguments, self._replay_mode, self._session
        # A kernel that does not know its notebook looks for recordings in the whole workspace.
        nameless = session.kernel.ipykernel and not (session.notebook or self._tracker.shared)
        place = self._tracker.refresh(self._tag if nameless else None)
        move = decide(
            place, self._request.cell, self._tag, replay=mode, new=arguments.new, aside=arguments.is_aside
        )
        rewinding = move.set_aside is not None
        if arguments.fork and move.parent and mode != "only" and (rewinding or not place.cursor):
            parent = fork_point(self._source.refresh(), place.marks[move.parent], rewinding=rewinding)
            return move if parent == move.parent else Move(parent, set_aside=move.set_aside)
        return move

    def _replay(self, move: Move) -> tuple[Stream, Origin] | None:
        request, tracker = self._request, self._tracker
        lookup = RecordingLookup(request, self._tag, tracker, move)
        if not (found := lookup.find(self._saved_recordings())):
            return None
        recorded = Transcript(found.events)
        if changed := request.variables.changed_since(found.origin.digests):
            raise DifferenceError(f"{', '.join(changed)} changed since it was recorded")
        if recorded.started and recorded.started.scripted and self._has_real_model(move):
            raise DifferenceError("it was a scripted model that answered")
        agent = self._given or resolve.named_object(found.origin.agent, self._session.namespace)
        replay = ReplayRun(
            recorded,
            thread=tracker.thread,
            toolbox=request.toolbox(agent, live=False),
            options=request.options(agent),
            output=request.output,
            approved=found.approved,
            reviewed=request.review and self._replay_mode != "only",
        )
        replay.start()
        result = self._screen.follow(stream := Stream(replay), instant=not recorded.steps)
        lookup.keep(found, result, self._screen.events)
        return stream, found.origin

    def _saved_recordings(self) -> list[Recording]:
        if file := self._session.setting("recordings"):
            return read_notebook(self._session.kernel.first_folder / expanduser(file))  # noqa: PTH111
        try:
            handed_over = self._greeting.recordings if self._greeting else ()
            return [parse_recording(data, "this notebook") for data in handed_over]
        except ReplayError:  # The page would hand it over again, so an error would leave no way out.
            raise DifferenceError("the one in this notebook cannot be read") from None

    def _has_real_model(self, move: Move) -> bool:
        """Who tried a notebook on a scripted model, and has signed in since, wants real answers."""
        try:
            return self._replay_mode == "auto" and not self._choose(move).is_scripted()
        except AgentcellError:
            return False

    def _choose(self, move: Move) -> resolve.ResolvedAgent:
        after = self._tracker.place.last if self._arguments.new else move.parent
        return resolve.choose(self._session, self._arguments, self._tracker, after)

    def _ask(self, move: Move, preface: list[Event]) -> tuple[Stream, Origin | None]:
        asking = Asking(
            self._session,
            self._request,
            self._choose(move),
            self._tracker,
            move.parent,
            tag=self._tag,
            told=self._told(move, preface),
            preface=(*self._notices(move), *preface),
        )
        self._until_the_end.enter_context(self._main.holding_interrupts())
        stream = asking.start()
        if self._detached:
            self._screen.watch(stream, lambda: self._metadata(asking.origin))
            return stream, None
        self._screen.follow(stream)
        return stream, asking.origin

    def _told(self, move: Move, preface: Sequence[Event]) -> Iterator[str]:
        """What the agent must know about the state of the kernel."""
        if move.set_aside is not None:
            yield _REWOUND
        if steps := Transcript(preface).steps:
            yield "\n\n".join([_ALREADY_RAN, *map(narrate_entry, steps)])

    def _notices(self, move: Move) -> Iterator[Notice]:
        place = self._tracker.place
        if move.set_aside:
            later = "the later turn is" if move.set_aside == 1 else f"the {move.set_aside} later turns are"
            yield Notice(f"Rewound to before this cell: {later} set aside. Variables are not rolled back.")
        elif move.set_aside == 0:
            yield Notice("Rewound to before this cell, and asked again. Variables are not rolled back.")
        elif move.parent and not place.cursor and not self._arguments.fork:
            earlier = plural(len(list(place.lineage(move.parent))), "earlier turn")
            yield Notice(f"This goes on from {earlier}. --new starts afresh.")
