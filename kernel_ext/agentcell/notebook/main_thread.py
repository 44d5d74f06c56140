"""Lends the thread of a blocked cell to the agent's tools, since users' code expects to run there."""

import _thread
import queue
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_WAKE_SECONDS = 0.2  # On Windows an interrupt does not end a wait.


class MainThread(Executor):
    """Runs what is submitted inside `serve`."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._busy = False
        self._interrupted = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        return future

    def serve(self, until: Future[Any]) -> None:
        """Run jobs until the future is done. One that outlasts it is interrupted, which is how Stop works."""
        on_main = threading.current_thread() is threading.main_thread()
        self._interrupted = False
        until.add_done_callback(lambda _: self._end(interrupt=on_main))
        try:
            while not until.done():
                self._run_next(until)
        except KeyboardInterrupt:
            if not self._interrupted:
                raise

    def _run_next(self, until: Future[Any]) -> None:
        try:
            job = self._jobs.get(timeout=_WAKE_SECONDS)
        except queue.Empty:
            return
        if job is None or not job[0].set_running_or_notify_cancel():
            return
        future, work = job
        try:
            self._busy = True
            try:
                result = None if until.done() else work()
            finally:
                with self._lock:
                    self._busy = False
        except (Exception, SystemExit) as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    def _end(self, *, interrupt: bool) -> None:
        with self._lock:
            if self._busy and interrupt:
                self._interrupted = True
                _interrupt_main()
        self._jobs.put(None)


def _interrupt_main() -> None:
    if hasattr(signal, "pthread_kill"):  # A real signal also ends a sleep or a blocking read.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()
