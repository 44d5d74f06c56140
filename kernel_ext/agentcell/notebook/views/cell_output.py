"""Shows a run under its cell, gets its requests answered, and leaves the saved output."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from itertools import count, islice
from typing import TYPE_CHECKING, Any

from agentcell import _loop
from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.result import Result
from agentcell.agents.stream import Stream, run_of
from agentcell.agents.transcript import Transcript
from agentcell.driver import Event, ModelChosen, RunFinished, RunStarted
from agentcell.notebook.kernel.main_thread import MainThread, interruptible
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.cards import typed_prompt
from agentcell.notebook.views.saved import bundle
from agentcell.notebook.views.terminal import TerminalView

if TYPE_CHECKING:
    from agentcell.notebook.views.live import LiveView

_WIDGET = "application/vnd.jupyter.widget-view+json"
_PATIENCE_SECONDS = {True: 30, None: 15, False: 1}
"""How long a widget may take to answer before `input()` asks instead, by whether the last one did."""
_HEAD_START_SECONDS = 0.1


class EventReader:
    """Starts at once. `finished` is done when `show` has had the last event.

    Args:
        stream: The run.
        desk: It answers what is always allowed, and `show` never sees those requests.
        show: Called with each event.
        attended: Whether a person can answer. If not, the run deals with a request instead of waiting.
    """

    def __init__(
        self, stream: Stream, desk: ApprovalAnswers, show: Callable[[Event], None], *, attended: bool
    ) -> None:
        self.events: list[Event] = []
        self.finished: Future[None] = Future()
        self._stream = stream
        self._desk = desk
        self._show = show
        self._attended = attended
        self._reader = iter(stream)  # Made here, so that the run has a reader before anyone waits for it.
        threading.Thread(target=self._read, name="agentcell-events", daemon=True).start()

    @property
    def error(self) -> str:
        """Why the run failed, once it has."""
        return next((event.error for event in self.events[-1:] if isinstance(event, RunFinished)), "")

    def _read(self) -> None:
        try:
            for event in self._reader:
                self._take(event)
                if isinstance(event, ApprovalRequest) and not self._attended:
                    break
            del self._reader
            with suppress(Exception):  # It is in the last event too.
                self._stream.result()
            for event in islice(self._stream, len(self.events), None):
                self._take(event)
        except Exception as error:
            self.finished.set_exception(error)
        else:
            self.finished.set_result(None)

    def _take(self, event: Event) -> None:
        self.events.append(event)
        if not isinstance(event, ApprovalRequest) or self._desk.admit(event):
            self._show(event)


class CellOutput:
    """One cell's output: a widget, a terminal, or nothing until `close` leaves the saved output."""

    def __init__(self, session: NotebookSession, main: MainThread) -> None:
        self._session = session
        self._main = main
        self._desk = ApprovalAnswers(session.always_allowed)
        self._headless = session.kernel.headless
        self._terminal = TerminalView() if session.kernel.ipykernel is None else None
        self._publisher = session.kernel.shell.display_pub  # Taken now: `run_python` swaps it while it runs.
        self._display = {"display_id": uuid.uuid4().hex}
        self._live: LiveView | None = None
        self._stream: Stream | None = None
        self._follower: EventReader | None = None
        self._started: RunStarted | None = None
        self._deadline = 0.0

    @property
    def events(self) -> list[Event]:
        """Of the last run that was shown."""
        return self._follower.events if self._follower else []

    def follow(self, stream: Stream, *, instant: bool = False) -> Result:
        """Block until the run ends, lending this thread to its tools. An interrupt cancels it.

        An `instant` run has nothing to wait for or to ask, so it gets no widget.
        """
        follower = None
        try:
            with stream:
                if self._needs_widget:
                    _give_head_start(stream)
                follower = self._begin(stream, self._show_and_ask, instant=instant)
                self._serve(follower.finished)
        finally:
            wait([follower.finished] if follower else [])
        return stream.result()

    def watch(self, stream: Stream, metadata: Callable[[], Mapping[str, Any]] = dict) -> None:
        """Show the run without blocking. At its end the screen closes, with the metadata if it went well."""
        run_of(stream).wait = self._wait  # A cell that waits for the run must not starve its tools.
        follower = self._begin(stream, self._show)
        follower.finished.add_done_callback(
            lambda _: self.close({} if follower.error else metadata(), error=follower.error)
        )

    def close(self, metadata: Mapping[str, Any], *, error: str = "") -> None:
        """Pass an `error` that no exception will report."""
        if self._terminal or not self.events:
            return
        saved = bundle(Transcript(self.events), error)
        self._publisher.publish(saved, dict(metadata), transient=self._display, update=bool(self._live))
        if self._live:
            if self._live.connected.is_set() or time.monotonic() > self._deadline:
                self._session.widgets_show = self._live.connected.is_set()
            self._live.retire(saved, metadata)

    @property
    def _needs_widget(self) -> bool:
        return not (self._headless or self._terminal or self._live)

    def _begin(self, stream: Stream, show: Callable[[Event], None], *, instant: bool = False) -> EventReader:
        self._stream = stream
        if self._needs_widget and not instant:
            self._open_widget()
        self._follower = EventReader(stream, self._desk, show, attended=not self._headless)
        self._follower.finished.add_done_callback(lambda _: self._main.interrupt())
        return self._follower

    def _wait(self, future: Future[Any]) -> Any:
        with interruptible():
            return self._serve(future) if self._session.kernel.is_current_thread else _loop.wait(future)

    def _serve(self, future: Future[Any]) -> Any:
        tap = self._session.tap if self._live and self._session.kernel.is_current_thread else None
        with tap.blocking() if tap else nullcontext():
            self._main.serve(until=future)
        return _loop.wait(future)

    def _open_widget(self) -> None:
        from agentcell.notebook.views.live import LiveView

        tap = self._session.tap
        self._live = LiveView(self._desk, self._stop, tap, self._session.kernel.cell_id)
        view = {"version_major": 2, "version_minor": 0, "model_id": self._live.model_id}
        placeholder = "The agent is working… If this stays, `%agentcell show` has the run."
        self._publisher.publish({_WIDGET: view, "text/plain": placeholder}, transient=self._display)
        self._deadline = time.monotonic() + (_PATIENCE_SECONDS[self._session.widgets_show] if tap else 0)

    def _stop(self) -> None:
        if self._stream:
            self._stream.cancel()

    def _show(self, event: Event) -> None:
        if view := self._live or self._terminal:
            view.add(event)
        if isinstance(event, RunStarted):
            self._started = event
            # Not for a replay: Run All has just cleared the recordings of the cells below.
            if self._live and not event.replayed:
                self._session.page.save()

    def _show_and_ask(self, event: Event) -> None:
        self._show(event)
        if isinstance(event, ApprovalRequest) and not self._headless:
            self._main.submit(self._ask_by_typing, event)

    def _ask_by_typing(self, request: ApprovalRequest) -> None:
        """Unless a browser shows the buttons."""
        assert self._started is not None
        if self._live:
            if self._live.connected.wait(max(0, self._deadline - time.monotonic())):
                return
            self._live.take_buttons_off(request)
        try:
            while request.is_open:
                self._desk.answer_typed(request, input(typed_prompt(request.ask, self._started.boundary)))
        except (EOFError, NotImplementedError):  # The second: the cell that could be asked has ended.
            self._stop()


def _give_head_start(stream: Stream) -> None:
    """Wait a moment, or until there is something to show. Making a widget would hold up the prompt."""
    log, deadline = run_of(stream).log, time.monotonic() + _HEAD_START_SECONDS
    for seen in count():
        if not wait([log.grown_past(seen)], deadline - time.monotonic()).done:
            return
        if not isinstance(log.events[seen], RunStarted | ModelChosen):
            return
