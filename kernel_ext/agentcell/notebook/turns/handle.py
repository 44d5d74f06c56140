"""The controller's handle on one cell's or chat prompt's work, from its place in the queue to its end."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.run.provider_run import ProviderRun
from agentcell.agents.stream import Stream, run_of
from agentcell.agents.transcript import Transcript
from agentcell.driver import (
    Answer,
    ApprovalResolved,
    Ask,
    Event,
    RunFinished,
    RunStarted,
    TextDelta,
    ThinkingDelta,
    ToolResult,
)
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.kernel.main_thread import MainThreadExecutor, MainThreadQueue, on_main_thread
from agentcell.notebook.steps.areas import CellArea, HeldArea
from agentcell.notebook.steps.capture import Capture
from agentcell.notebook.steps.pieces import Pieces
from agentcell.notebook.steps.step_output import StepOutput
from agentcell.notebook.views import saved
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.cards import typed_prompt
from agentcell.notebook.views.cell_output import CellOutput, EventReader
from agentcell.notebook.views.terminal import TerminalView
from agentcell.workcell.redaction import Redactor

if TYPE_CHECKING:
    from agentcell.notebook.views.live import LiveView

_NEVER_ASKED = {"text/plain": "Nothing was asked."}


class RunHandle:
    """A run as a notebook holds it. It may have none yet, or a second: a replay that fails is asked again.

    Attributes:
        page: The page that began it.
        answers: What decides its requests.
        executor: What its tools run on.
        attended: Whether a person can answer at all.
        live: Its widget, if it has one.
        terminal: Its view in a terminal.
        pieces: Its outputs, under its own cell or in its chat.
        redactor: What masks its secrets in its steps' outputs.
        cells: The cells that show it, each with the number of that execution. It stops when the last of them
            has been run again. This is empty for a run that the notebook did not start.
        metadata: Gives its recording, once it has ended well.
        ticket: Its place in the queue of turns.
        on_close: Called on any thread, once it has left its saved output.
        is_stopped: Whether the person has clicked Stop.
        is_detached: Whether it outlasts its cell.
    """

    def __init__(
        self, page: NotebookPage, answers: ApprovalAnswers, main_thread: MainThreadQueue, *, attended: bool
    ) -> None:
        self.page = page
        self.answers = answers
        self.executor = MainThreadExecutor(main_thread, self.stop)
        self.attended = attended
        self.live: LiveView | None = None
        self.terminal: TerminalView | None = None
        self.pieces: Pieces | None = None
        self.redactor = Redactor([])
        self.cells: dict[str, int] = {}
        self.metadata: Callable[[], Mapping[str, Any]] = dict
        self.ticket: Future[None] | None = None
        self.on_close: list[Callable[[], None]] = []
        self.is_stopped = self.is_detached = False
        self.stream: Stream | None = None
        self.reader: EventReader | None = None
        self._main_thread = main_thread
        self._copies: list[CellOutput] = []
        self._held: dict[str, HeldArea] = {}
        self._keyboard = MainThreadExecutor(main_thread)
        self._abandoned = 0
        self._typing: ApprovalRequest | None = None
        self._requests: dict[str, ApprovalRequest] = {}
        self._started: RunStarted | None = None
        self._is_in_file = self._is_saved = False
        self._output_lock = threading.Lock()

    @property
    def events(self) -> list[Event]:
        """Those of its latest run, so far."""
        return self.reader.events if self.reader else []

    @property
    def error(self) -> str:
        """Why its latest run failed, once it has."""
        return next((event.error for event in self.events[-1:] if isinstance(event, RunFinished)), "")

    @property
    def request(self) -> ApprovalRequest | None:
        """The oldest request that waits for the person."""
        waiting = list(self._requests.values()) if self.attended and not self.is_stopped else []
        return next((request for request in waiting if request.is_open), None)

    def attach(self, stream: Stream) -> Future[None]:
        """Show a run. The future is done once its last event has been shown."""
        self.stream = stream
        self.answers.attach(gate := run_of(stream).gate)
        gate.has_person = self.attended
        if self.pieces:
            self.pieces.follow(run_of(stream).log.events)
        if self.live and isinstance(run_of(stream), ProviderRun):
            self.live.show_message_box(stream.send)
        self.reader = EventReader(stream, self._show, attended=self.attended)
        if self.is_stopped:
            stream.cancel()
        return self.reader.finished

    def stop(self) -> None:
        """End the run, or its wait in the queue. It is safe from any thread."""
        if self.is_stopped:  # The step has swallowed the first interrupt.
            self.executor.interrupt()
        self.is_stopped = True
        if self.live:
            self.live.show_stopping()
        if self.ticket:
            self.ticket.cancel()
        if self.stream:
            self.stream.cancel()

    def capture(self, shell: Any, call_id: str, *, wording: int, hold: bool) -> Capture:
        """Make the capture for a step. `hold` keeps its outputs off the page until the person has decided."""
        preview = partial(self._preview, call_id)
        if not self.pieces or self.terminal or not on_main_thread():
            return Capture(shell, None, preview, wording)
        if hold:
            self._held[call_id] = held = HeldArea()
            return Capture(shell, StepOutput(shell, held, self.redactor), preview, wording)
        output = StepOutput(shell, self.pieces.area(), self.redactor, self._between_pieces(call_id))
        return Capture(shell, output, None, wording)

    @contextmanager
    def _between_pieces(self, call_id: str) -> Iterator[None]:
        """Wrap a step's outputs. A cell's widget stays above them while they come, so that its Stop does."""
        pieces, live = self.pieces, self.live
        assert pieces is not None
        widget = live.model_id if live and pieces.last.is_shown else None

        @self._main_thread.uninterrupted()
        def cut() -> None:
            if live:
                live.show_only_below((*pieces.cuts, call_id))
            pieces.cut(call_id, widget)

        if not widget:
            cut()
        yield
        if widget:
            cut()

    def _release(self, event: Event) -> None:
        """Show the held outputs of the steps that have ended, and drop those that were not shared."""
        match event:
            case ApprovalResolved(ask=Ask(type="share"), answer=Answer(allowed=False)):
                self._held.pop(event.ask.call_id, None)
            case ToolResult() | RunFinished():
                for id in [event.call_id] if isinstance(event, ToolResult) else list(self._held):
                    if self.pieces and (held := self._held.pop(id, None)):
                        with self._between_pieces(id):
                            held.send_to(self.pieces.area())

    def _preview(self, call_id: str, printed: Callable[[], str]) -> None:
        """Show in its card what a running step has printed."""
        if self.live:
            self.live.show_printed(call_id, lambda: self.redactor.text(printed()))

    def show_again(self, shell: Any, execution: Mapping[str, int]) -> bool:
        """Show its widget under the running cell too. Returns whether it had one to show."""
        with self._output_lock:
            if not self.live or self._is_saved:
                return False
            self._copies.append(output := CellOutput(CellArea(shell)))
            output.show_widget(self.live.model_id)
            if self.cells:
                self.cells.update(execution)
        return True

    def ask_by_typing(self, *, is_elsewhere: bool) -> None:
        """Ask its request through `input()`. If a button answers it meanwhile, the prompt ends."""
        if not ((request := self.request) and self._started):
            return
        span = next(iter(self.answers.scopes.values())).span
        code = f"#{self._abandoned}" if self._abandoned else ""  # The kernel cannot tell which box answered.
        lines = [
            self.live and self.live.failure and f"The live view failed ({self.live.failure}).",
            is_elsewhere and f"The agent that was asked {self._started.prompt[:60]!r} waits for you.",
            self.page.lacks_extension and "For buttons, install agentcell in JupyterLab's environment too.",
            code and f"An earlier box may still be open, so begin this answer with {code}.",
            typed_prompt(request.ask, self._started.boundary, span),
        ]
        prompt, self._typing = "\n".join(line for line in lines if line), request
        try:
            line = self._main_thread.call_now(
                lambda: input(prompt) if request.is_open else "", self._keyboard
            )
        except InterruptedError:
            self._abandoned += 1
        except (EOFError, NotImplementedError):  # The second is what a kernel with no stdin raises.
            self.stop()
        else:
            if line.startswith(code):
                self.answers.answer_typed(request, line.removeprefix(code))

    def leave_saved_output(self, error: str) -> None:
        """Replace the widget for good. Pass an `error` that no exception will report."""
        with self._output_lock:
            self._is_saved = True
        pieces, grants = self.pieces, self.answers.grants
        if self.terminal or not (pieces or self._copies):
            return
        metadata = self.metadata() if self.events and not self.error else {}
        if pieces and self.events:
            pieces.finish(error, grants, metadata)
        elif pieces and pieces.last.is_shown:
            pieces.last.show(_NEVER_ASKED, {})
        if self.live:
            whole = saved.bundle(Transcript(self.events), error, grants) if self.events else _NEVER_ASKED
            for output in self._copies:
                output.show(whole, {})
            self.live.retire(whole, metadata)
        if self._is_in_file:  # Or the file would keep a widget that no later kernel knows.
            self.page.save()

    def _show(self, event: Event) -> None:
        if isinstance(event, RunFinished):  # No view says that it has ended while a tool of it still runs.
            self.executor.end()
        self._draw(event)
        self._note(event)

    def _draw(self, event: Event) -> None:
        view = self.live or self.terminal
        try:
            if view:
                view.add(event)
            self._release(event)
            if self.pieces and not isinstance(event, TextDelta | ThinkingDelta):
                self.pieces.redraw()
        except Exception as error:
            with suppress(Exception):  # The run's requests must get through all the same.
                if view:
                    view.fail(error)

    def _note(self, event: Event) -> None:
        match event:
            case RunStarted():
                self._started = event
                # A reload finds the widget in the file. Not for a replay: Run All has just cleared the
                # recordings of the cells below.
                if self.live and not event.replayed:
                    self._is_in_file = True
                    self.page.save()
            case ApprovalRequest():
                self._requests[event.id] = event
                self._main_thread.wake()
            case ApprovalResolved():
                if (request := self._requests.pop(event.id, None)) and request is self._typing:
                    self._keyboard.interrupt()
