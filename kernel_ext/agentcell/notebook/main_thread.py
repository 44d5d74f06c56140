"""Lends the main thread to the agent's tools, since users' code expects to run there."""

import _thread
import queue
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_WAKE_SECONDS = 0.2  # On Windows an interrupt does not end a wait.


class MainThread(Executor):
    """Runs what is submitted inside `serve`. Given the kernel's loop, it also does so between cells."""

    def __init__(self, kernel_loop: Any = None) -> None:
        self._kernel_loop = kernel_loop
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._busy = False
        self._interrupted = False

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
            self._run_next(_WAKE_SECONDS)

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

    def _between_cells(self) -> None:
        idle_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # Which ignores interrupts.
        try:
            with suppress(KeyboardInterrupt):
                while not self._jobs.empty():
                    self._run_next(0)
        finally:
            signal.signal(signal.SIGINT, idle_handler)

    def _run_next(self, wait: float) -> None:
        try:
            job = self._jobs.get(timeout=wait)
        except queue.Empty:
            return
        if job:
            self._run(*job)

    def _run(self, future: Future[Any], work: Callable[[], Any]) -> None:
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
        except (Exception, SystemExit) as error:
            future.set_exception(error)
        else:
            future.set_result(result)
