"""An `%%agent` cell: it waits for its turn, and then replays its recording or asks a provider."""

from collections.abc import Iterator, Sequence
from os.path import expanduser
from typing import Any

from agentcell._text import plural
from agentcell.agents.plain_text import narrate_entry
from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.driver import Event, Notice
from agentcell.errors import UsageError
from agentcell.notebook.replay.lookup import RecordingLookup
from agentcell.notebook.replay.notebook_file import read_recordings
from agentcell.notebook.replay.player import FoundRecording, Player
from agentcell.notebook.replay.recordings import (
    Recording,
    ReplayError,
    output_metadata,
    parse_recording,
)
from agentcell.notebook.replay.replay_run import DifferenceError
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.cursor import Move, decide, fork_point
from agentcell.notebook.turns.handle import RunHandle
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.start import configure_turn, origin_so_far
from agentcell.notebook.turns.tracker import ThreadTracker
from agentcell.toolsy import ToolError

_REWOUND = (
    "The user ran this message's cell again, so the conversation was rewound to just before it. "
    "The kernel was not: variables may still show the effects of the earlier attempt and of later turns."
)
_ALREADY_RAN = "These steps of an earlier answer have just run again in the kernel. Do not repeat them:"


def run_cell(session: NotebookSession, arguments: Arguments) -> None:
    """Run one call of the magic, once the earlier turns of its thread have ended."""
    controller, call, page = session.controller, session.kernel.next_call(), session.page
    page.greet()
    controller.stop_replaced()
    with controller.in_cell(page) as handle:
        if not arguments.background:  # That one returns at once, and so knows only the turns that have ended.
            store = resolve.store_of(resolve.given_agent(session, arguments.agent))
            threads = {arguments.thread, arguments.fork or arguments.thread}
            controller.wait_for_turn(handle, *(session.queue_key(store, thread) for thread in threads))
        request = CellRequest(session, arguments, handle, call)
        answer: Any = AgentCell(session, request, handle).answer()
        if not arguments.background:
            answer = answer.result().value if request.output else answer.result().text
    if arguments.output:
        session.namespace[arguments.output] = answer


class AgentCell:
    """One call of the magic whose turn has come. `answer` replays its recording, or asks a provider."""

    def __init__(self, session: NotebookSession, request: CellRequest, handle: RunHandle) -> None:
        self._session = session
        self._request = request
        self._handle = handle
        self._arguments = arguments = request.arguments
        self._replay_mode = "never" if handle.page.asked_again else request.replay
        # An Agent brings its own store and workspace, which are needed before any provider is.
        given = resolve.given_agent(session, arguments.agent)
        self._tag = request.tag(given)
        self._source = session.tracker(resolve.store_of(given), arguments.thread)
        self._tracker = self._fork(arguments.fork) if arguments.fork else self._source

    def _fork(self, name: str) -> ThreadTracker:
        fork = self._session.tracker(self._source.store, name)
        if fork.refresh().head is None:
            fork.store.name(fork.thread, self._source.refresh().last)
        elif not fork.knows(self._request.cell, self._tag):
            raise UsageError(
                f"There already is a thread {fork.thread!r}. Continue it with -t, or fork to a new name."
            )
        return fork

    def answer(self) -> Stream:
        """Return the run, which has ended well unless it goes on in the background."""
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

    def _replay(self, move: Move) -> Stream | None:
        session, request, tracker, handle = self._session, self._request, self._tracker, self._handle
        lookup = RecordingLookup(request, self._tag, tracker, move)
        if not (found := lookup.find(self._saved_recordings())):
            return None
        player = Player(session, request, handle, self._replay_mode, lambda: self._resolve(move))
        stream = player.play(FoundRecording(found.origin, found.events, found.approved), tracker.thread)
        lookup.keep(found, stream.result(), handle.events)
        return stream

    def _saved_recordings(self) -> list[Recording]:
        if file := self._session.setting("recordings"):
            return read_recordings(self._session.kernel.first_folder / expanduser(file))  # noqa: PTH111
        page = self._handle.page
        try:
            handed_over = page.recordings(self._request.key) if page.is_open else ()
            return [parse_recording(data, "this notebook") for data in handed_over]
        except (
            ReplayError,
            ToolError,
        ):  # It would be handed over again, so an error is no way out.
            raise DifferenceError("the one in this notebook cannot be read") from None

    def _resolve(self, move: Move) -> resolve.ResolvedAgent:
        after = self._tracker.place.last if self._arguments.new else move.parent
        last = self._tracker.predecessor(after, self._request.cell)
        return resolve.resolve_agent(self._session, self._arguments, last)

    def _ask(self, move: Move, preface: list[Event]) -> Stream:
        controller, handle = self._session.controller, self._handle
        config = configure_turn(
            self._request,
            self._resolve(move),
            self._tracker,
            move.parent,
            tag=self._tag,
            told=self._told(move, preface),
            preface=(*self._notices(move), *preface),
        )
        handle.metadata = lambda: output_metadata(origin_so_far(config), handle.events)
        run = controller.runs.prepare(config)
        handle.redactor = run.redactor
        # A terminal and a headless run have no place for a run to go on in, so there the cell waits for it.
        if self._arguments.background and self._session.kernel.has_front_end:
            handle.cells = self._session.kernel.execution
            return controller.detach(handle, run)
        (stream := controller.follow(handle, run)).result()
        return stream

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
