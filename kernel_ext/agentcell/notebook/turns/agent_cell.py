"""An `%%agent` cell: it waits for its turn, and then replays its recording or asks a provider."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from agentcell.agents.plain_text import narrate_entry
from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.cli.terminal import say
from agentcell.driver import Event, Notice
from agentcell.errors import ReplayError
from agentcell.notebook.conversation.place import Place
from agentcell.notebook.conversation.places import place_of
from agentcell.notebook.replay.player import Player
from agentcell.notebook.replay.recordings import output_metadata
from agentcell.notebook.replay.verdict import DifferenceError
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.handle import RunHandle
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.start import configure_turn, origin_so_far

_ALREADY_RAN = "These steps of an earlier answer have just run again in the kernel. Do not repeat them:"


def run_cell(session: NotebookSession, arguments: Arguments) -> None:
    """Run one call of the magic, once the earlier turns of its thread have ended."""
    controller, call, page = session.controller, session.kernel.next_call(), session.page
    page.greet()
    controller.stop_replaced()
    with controller.in_cell(page) as handle:
        store = resolve.store_of(resolve.given_agent(session, arguments.agent))
        threads = {arguments.thread, arguments.fork or arguments.thread}
        keys = [session.queue_key(store, thread) for thread in threads]
        # One in the background returns at once, and so knows only the turns that have ended.
        if not arguments.background and controller.wait_for_turn(handle, *keys):
            page.greet()
        request = CellRequest(session, arguments, handle, call)
        place = place_of(session, request, page, store)
        if request.has_nothing_to_fix and session.is_run_all(page) and not (arguments.output or place.find()):
            return say("No cell has raised an error, so --fix has nothing to do.")
        answer: Any = AgentCell(session, request, handle, place).answer()
        if not arguments.background:
            answer = answer.result().value if request.output else answer.result().text
    if arguments.output:
        session.namespace[arguments.output] = answer
    return None


class AgentCell:
    """One call of the magic whose turn has come. `answer` replays its recording, or asks a provider."""

    def __init__(
        self, session: NotebookSession, request: CellRequest, handle: RunHandle, place: Place
    ) -> None:
        self._session = session
        self._request = request
        self._handle = handle
        self._place = place
        self._player = Player(session, request, handle, lambda: self._agent)

    def answer(self) -> Stream:
        """Return the run, which has ended well unless it goes on in the background."""
        request, place, player = self._request, self._place, self._player
        if request.replay == "never" or (request.may_ask and place.is_repeat and player.is_ready()):
            return self._ask([])
        try:
            if found := place.find():
                stream = player.play(found, place.thread)
                place.keep(found, self._handle.events)
                player.check_binding()
                return stream
        except DifferenceError as difference:
            if not request.may_ask:
                raise
            if problem := player.problem():
                raise difference.without_provider(problem) from None
            notice = f"Not replayed: {difference.why}. Asking again.\n{difference.lines}".strip()
            return self._ask([*player.done, Notice(notice)])
        if not request.may_ask:
            raise ReplayError(
                f"This cell has no recording, and `--replay {request.replay}` starts no provider. "
                "Run it with `--replay auto`, or set AGENTCELL_RECORDINGS to a notebook that has it."
            )
        return self._ask([])

    @cached_property
    def _agent(self) -> resolve.ResolvedAgent:
        return resolve.resolve_agent(self._session, self._request.arguments, self._place.predecessor())

    def _ask(self, preface: list[Event]) -> Stream:
        controller, handle, place = self._session.controller, self._handle, self._place
        config = configure_turn(
            self._request, self._agent, place, told=_already_ran(preface), preface=preface
        )
        handle.metadata = lambda: output_metadata(origin_so_far(config), handle.events)
        run = controller.runs.prepare(config)
        handle.redactor = run.redactor
        # A terminal and a headless run have no place for a run to go on in, so there the cell waits for it.
        if self._request.arguments.background and self._session.kernel.has_front_end:
            handle.cells = self._session.kernel.execution
            return controller.detach(handle, run)
        (stream := controller.follow(handle, run)).result()
        return stream


def _already_ran(preface: Sequence[Event]) -> Iterator[str]:
    if steps := Transcript(preface).steps:
        yield "\n\n".join([_ALREADY_RAN, *map(narrate_entry, steps)])
