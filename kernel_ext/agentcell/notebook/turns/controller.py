"""The one owner of a kernel's runs: those of cells, chats, the background, `--each` and shown streams."""

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from agentcell import _loop
from agentcell.agents.agent import KEEP_ALIVE_SECONDS
from agentcell.agents.grants import Grants, Scope
from agentcell.agents.run.base import BaseRun
from agentcell.agents.run.manager import RunManager
from agentcell.agents.stream import Stream, run_of
from agentcell.errors import UsageError
from agentcell.notebook.kernel.comm_tap import CommTap
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.kernel.main_thread import MainThreadQueue, on_main_thread
from agentcell.notebook.steps.areas import CellArea, EarlierCellArea
from agentcell.notebook.steps.pieces import Pieces
from agentcell.notebook.turns.handle import RunHandle
from agentcell.notebook.turns.queue import TurnQueue
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.cell_output import EventReader
from agentcell.notebook.views.terminal import TerminalView

if TYPE_CHECKING:
    from agentcell.notebook.views.live import LiveView

_POLL_SECONDS = 0.02
_HELD_UP_SECONDS = 0.5
_HELD_UP = (
    "An agent's step cannot begin until this cell ends, and another thread waits for that agent. If the cell "
    "waits for that thread, interrupt it, and call result() in the cell itself.\n"
)
PATIENCE_SECONDS = {True: 30, None: 15, False: 1}
"""How long a widget may take to answer before `input()` asks as well, by whether the last one did."""


class Controller:
    """The controller of one kernel. Each run has a `RunHandle`, from `open` until `close`.

    Attributes:
        runs: The runs and their provider processes.
        main_thread: The queue in which all runs' tools wait for the main thread.
        grants: What the person always allows.
        until_restart: The scope of the grants that last as long as the kernel.
        listeners: Called on the main thread after a cell, a turn or a change of the grants.
    """

    def __init__(self, kernel: Kernel, tap: Callable[[], CommTap | None]) -> None:
        self.runs = RunManager(KEEP_ALIVE_SECONDS)
        self.main_thread = MainThreadQueue(kernel.loop, self._hearing_clicks)
        self.grants = Grants(self._show_grants)
        self.listeners: list[Callable[[], None]] = []
        self._kernel = kernel
        self._tap = tap
        self._turns = TurnQueue()
        self.until_restart = Scope("until restart")
        self._handles: list[RunHandle] = []
        self._widgets_show: bool | None = None
        kernel.after_cell.append(self._after_cell)
        _loop.serve_while_waiting(self._serve_others)

    # What every kind of run goes through

    def open(self, page: NotebookPage, scope: Scope, *, attended: bool) -> RunHandle:
        """Make a handle. `scope` is what Always allow covers, short of the whole kernel."""
        answers = ApprovalAnswers(self.grants, {"cell": scope, "kernel": self.until_restart})
        self._handles.append(handle := RunHandle(page, answers, self.main_thread, attended=attended))
        return handle

    def open_widget(self, handle: RunHandle, holder: str | None = None) -> "LiveView":
        from agentcell.notebook.views.live import LiveView

        patience = PATIENCE_SECONDS[self._widgets_show]
        handle.live = LiveView(
            handle.answers, handle.stop, self._tap(), cell=handle.page.cell, holder=holder, patience=patience
        )
        return handle.live

    def enqueue(self, handle: RunHandle, *threads: Hashable) -> Future[None]:
        """Put it in line in those threads. The future is done when its turn has come, or it is stopped."""
        handle.ticket = self._turns.join(threads)
        return handle.ticket

    def start(self, run: BaseRun | Stream) -> Stream:
        """Start a run. A stream's has started already, and is left to its own Agent."""
        if isinstance(run, Stream):
            return run
        self.runs.launch(run)
        return Stream(run)

    def attach(self, handle: RunHandle, stream: Stream) -> Future[None]:
        """Show a run that has started. Whoever waits for it from now on serves the main thread meanwhile."""
        run = run_of(stream)
        run.wait, run.poll = partial(self._wait, handle.executor), partial(self._poll, handle.executor)
        return handle.attach(stream)

    def close(self, handle: RunHandle, error: str = "") -> None:
        """Leave a handle's saved output, and let the next turn of its thread begin."""
        try:
            if (live := handle.live) and (live.pages or live.is_unseen):
                self._widgets_show = bool(live.pages)
            handle.leave_saved_output(error)
        finally:
            self._handles.remove(handle)
            handle.answers.attach(None)
            for callback in handle.on_close:
                callback()
            if handle.ticket:
                self._turns.leave(handle.ticket)
            self._notify()

    def withdraw(self, scope: Scope) -> None:
        """Take back the grants of a scope that has ended."""
        self.grants.withdraw([grant for grant in self.grants if grant.scope is scope])

    # Runs under a cell

    @contextmanager
    def in_cell(self, page: NotebookPage) -> Iterator[RunHandle]:
        """Give the running cell a handle, which is closed with the block unless its run is detached."""
        self.main_thread.run_pending()  # A chat's prompt that was sent before this cell goes before it.
        handle = self.open(page, Scope("in this cell"), attended=not self._kernel.headless)
        handle.pieces = Pieces(partial(CellArea, self._kernel.shell))
        try:
            yield handle
        finally:
            if not handle.is_detached:
                with self.main_thread.holding_interrupts():
                    self._close_cell(handle)

    def stop_replaced(self) -> None:
        """Stop the runs that only an earlier execution of the running cell has shown."""
        for cell, number in self._kernel.execution.items():
            for handle in [each for each in self._handles if each.cells.get(cell, number) < number]:
                handle.cells.pop(cell, None)
                if not handle.cells:
                    handle.stop()

    def wait_for_turn(self, handle: RunHandle, *threads: Hashable) -> bool:
        """Block the cell until the earlier turns of those threads have ended. Returns whether it waited."""
        if waits := not (ticket := self.enqueue(handle, *threads)).done():
            self._show_in_cell(handle)
            if handle.live:
                handle.live.show_queued()
            self._serve(ticket, handle)
        if handle.is_stopped:
            raise KeyboardInterrupt("Stopped before its turn came. Nothing was asked.")
        return waits

    def follow(self, handle: RunHandle, run: BaseRun) -> Stream:
        """Start a run, and block the cell until it has ended. An interrupt cancels it."""
        with self.main_thread.holding_interrupts():
            stream = self.start(run)
            self._show_in_cell(handle)
            finished = self.attach(handle, stream)
            try:
                self._serve(finished, handle)
            finally:
                stream.cancel()
                wait([finished])
        return stream

    def detach(self, handle: RunHandle, run: BaseRun | Stream) -> Stream:
        """Start a run, or take one that is going, and let it go on under the cell after its end."""
        with self.main_thread.holding_interrupts():
            stream = self.start(run)
            self._show_in_cell(handle)
            assert handle.pieces is not None
            area = EarlierCellArea(self._kernel.ipykernel, self._kernel.request)
            handle.is_detached, handle.pieces.area = True, lambda: area
            self.attach(handle, stream).add_done_callback(lambda _: self._close_cell(handle, handle.error))
        return stream

    def show(self, stream: Stream, page: NotebookPage, *threads: Hashable) -> None:
        """Show a running stream under the cell. One that is shown already keeps its widget and its grants."""
        for handle in list(self._handles):
            is_it = handle.stream and run_of(handle.stream) is run_of(stream)
            if is_it and handle.show_again(self._kernel.shell, self._kernel.execution):
                return
        page.greet()
        with self.in_cell(page) as handle:
            self.enqueue(handle, *threads)  # It has begun already, but later turns wait for it.
            self.detach(handle, stream)

    def _close_cell(self, handle: RunHandle, error: str = "") -> None:
        self.withdraw(handle.answers.scopes["cell"])
        self.close(handle, error)

    def _show_in_cell(self, handle: RunHandle) -> None:
        """Give a cell's handle the best view that this front end has, unless it has one."""
        assert handle.pieces is not None
        output = handle.pieces.last
        if self._kernel.ipykernel is None:
            handle.terminal = handle.terminal or TerminalView()
        elif handle.attended and not (handle.live or output.is_shown):
            try:
                output.show_widget(self.open_widget(handle).model_id)
            except Exception as error:  # Say, a broken installation of ipywidgets.
                handle.live = None
                output.show({"text/plain": f"The live view failed ({error!a}). Questions come as text."}, {})

    # Waiting, with no run left unseen

    def _wait(self, executor: Executor, future: Future[Any]) -> Any:
        """Wait for a run's next event or its end, as `Stream` does."""
        if on_main_thread() and not future.done():
            if self.main_thread.begun(executor):
                raise UsageError("A step cannot wait for its own run. Use the result in a later cell.")
            self._serve(future, None)
        elif not isinstance(threading.current_thread(), EventReader):
            self._wait_on_worker(executor, future)
        return _loop.wait(future)

    def _serve_others(self, future: Future[Any]) -> None:
        """Wait for a run that no cell shows, as `Agent.run` does."""
        if on_main_thread() and self._handles and not future.done():
            self._serve(future, None)

    def _wait_on_worker(self, executor: Executor, future: Future[Any]) -> None:
        """Wait on a thread of the user's, and say so if the cell, which may wait for it, holds up the run."""
        was_waiting = False
        while not wait([future], _HELD_UP_SECONDS).done:
            is_waiting = self._kernel.is_busy and self.main_thread.is_kept_waiting(executor)
            if was_waiting and is_waiting:
                area = EarlierCellArea(self._kernel.ipykernel, self._kernel.request)
                return area.write("stderr", _HELD_UP)
            was_waiting = is_waiting
        return None

    def _poll(self, executor: Executor) -> None:
        """Serve for a moment, in a cell that waits by asking again and again whether a run is done."""
        if on_main_thread() and self._kernel.is_busy and not self.main_thread.begun(executor):
            threading.Timer(_POLL_SECONDS, (moment := Future[None]()).set_result, [None]).start()
            self._serve(moment, None)

    def _serve(self, until: Future[Any], own: RunHandle | None) -> None:
        """Block, and meanwhile run the tools of all runs, and ask the requests that no widget can."""

        def ask_unseen() -> None:
            if self._kernel.is_busy and (unseen := self._unseen(own, hears_clicks=bool(self._tap()))):
                unseen.ask_by_typing(is_elsewhere=unseen is not own)

        with self._hearing_clicks():
            self.main_thread.serve(until, owner=own.executor if own else None, meanwhile=ask_unseen)

    def _unseen(self, own: RunHandle | None, *, hears_clicks: bool) -> RunHandle | None:
        """A handle with a request that the running cell could ask, and that no working card shows."""
        handles = list(self._handles) if on_main_thread() else [own]
        for handle in () if self._kernel.headless else handles:
            if handle and handle.request and not (hears_clicks and handle.live and not handle.live.is_unseen):
                return handle
        return None

    def _hearing_clicks(self) -> AbstractContextManager[None]:
        tap = self._tap() if on_main_thread() and self._kernel.has_front_end else None
        return tap.blocking() if tap else nullcontext()

    def _after_cell(self, result: Any) -> None:
        """Stop the runs whose output the cell has just replaced, and ask what would else wait unseen."""
        self.stop_replaced()
        # Not after an error, nor after code that a front end ran by itself: nobody would see the prompt.
        is_persons = result and result.success and result.info.store_history
        while is_persons and (unseen := self._unseen(None, hears_clicks=True)):
            try:
                with self._hearing_clicks():
                    unseen.ask_by_typing(is_elsewhere=True)
            except KeyboardInterrupt:
                unseen.stop()
        self._notify()

    def _show_grants(self) -> None:
        for handle in list(self._handles):
            if handle.live:
                handle.live.redraw()
        self._notify()

    def _notify(self) -> None:
        for listener in list(self.listeners):
            self.main_thread.call_soon(listener)
