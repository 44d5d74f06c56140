"""Lends the main thread to the agent's tools, since users' code expects to run there."""

import _thread
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_WAKE_SECONDS = 0.2  # On Windows an interrupt does not end a wait.
_CLEAN_UP_SECONDS = 3

IN_TOOL = ContextVar("IN_TOOL", default=False)
"""Whether the code that asks is part of an agent's step."""


@contextmanager
def interruptible(handler: Callable[[int, Any], object] = signal.default_int_handler) -> Iterator[None]:
    """Let an interrupt raise. ipykernel ignores one between cells, and defers one in a cell with `await`."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


class MainThread(Executor):
    """Runs what is submitted inside `serve`. Given the kernel's loop, it also does so between cells."""

    def __init__(self, kernel_loop: Any = None) -> None:
        self._kernel_loop = kernel_loop
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._busy = False
        self._interrupted = False
        self._held = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        if self._kernel_loop:
            self._kernel_loop.add_callback(self._between_cells)
        return future

    def serve(self, until: Future[Any]) -> None:
        """Run jobs until the future is done."""
        until.add_done_callback(lambda _: self._jobs.put(None))
        while not until.done():
            self._raise_held()
            self._run_next(_WAKE_SECONDS)

    @contextmanager
    def holding_interrupts(self) -> Iterator[None]:
        """An interrupt hits a job at once, but our own code only in `serve` or at the end of this block.

        Anywhere else it could leave a run going that nobody follows. One that is repeated after some
        seconds gets through all the same.
        """
        times: list[float] = []

        def hold(*_: object) -> None:
            times.append(time.monotonic())
            if self._busy or times[-1] - times[0] > _CLEAN_UP_SECONDS:
                raise KeyboardInterrupt
            self._held = True
            self._jobs.put(None)

        with interruptible(hold):
            yield
        self._raise_held()

    def interrupt(self) -> None:
        """End the job that is running, if one is. The user's own code is never hit."""
        with self._lock:
            if not self._busy:
                return
            self._interrupted = True
            if hasattr(signal, "pthread_kill"):  # A real signal also ends a sleep or a blocking read.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                _thread.interrupt_main()

    def _raise_held(self) -> None:
        if self._held:
            self._held = False
            raise KeyboardInterrupt

    def _between_cells(self) -> None:
        with interruptible(), suppress(KeyboardInterrupt):
            while not self._jobs.empty():
                self._run_next(0)

    def _run_next(self, wait: float) -> None:
        try:
            job = self._jobs.get(timeout=wait)
        except queue.Empty:
            return
        if job:
            self._run(*job)

    def _run(self, future: Future[Any], work: Callable[[], Any]) -> None:
        outside = IN_TOOL.set(True)
        try:
            with self._lock:
                if not future.set_running_or_notify_cancel():
                    return
                self._busy, self._interrupted = threading.current_thread() is threading.main_thread(), False
            try:
                result = work()
            finally:
                with self._lock:
                    self._busy = False
        except KeyboardInterrupt:
            self._busy = False
            future.set_exception(InterruptedError("The user interrupted it."))
            if not self._interrupted:
                raise
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)
        finally:
            IN_TOOL.reset(outside)
