"""The one background event loop, and the way to it from blocking and async callers.

A notebook's own loop is stuck under the running cell, so nothing here depends on the caller's loop.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from agentcell.errors import UsageError

T = TypeVar("T")


class _Background:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()  # A finalizer may ask for the loop while this is held.
        self._loop: asyncio.AbstractEventLoop | None = None
        self.thread: threading.Thread | None = None
        self.tasks: set[Future[Any]] = set()
        self.serve: Callable[[Future[Any]], None] = lambda _: None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                # Jupyter makes the selector loop the default on Windows, and that one has no subprocesses.
                self._loop = getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)()
                self.thread = threading.Thread(target=self._loop.run_forever, name="agentcell", daemon=True)
                self.thread.start()
            return self._loop


_background = _Background()
if hasattr(os, "register_at_fork"):  # A forked child has the loop object, but not its thread.
    os.register_at_fork(after_in_child=_background.reset)


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the background loop, from any thread. Cancelling the future cancels it."""
    future = asyncio.run_coroutine_threadsafe(coroutine, _background.loop)
    _background.tasks.add(future)  # The loop itself holds its tasks only weakly.
    future.add_done_callback(_background.tasks.discard)
    return future


def call_soon(callback: Callable[[], object]) -> None:
    """Run a quick function on the background loop, from any thread."""
    _background.loop.call_soon_threadsafe(callback)


def wait(future: Future[T]) -> T:
    """Block until the future is done. An interrupt of the wait cancels it."""
    try:
        if threading.current_thread() is _background.thread and not future.done():
            raise UsageError(
                "A blocking call inside an async tool or callback would freeze every run. "
                "Await its async form instead (arun, acall, aclose)."
            )
        return future.result()
    except BaseException:
        future.cancel()
        raise


def serve_while_waiting(serve: Callable[[Future[Any]], None]) -> None:
    """Give each later `wait_for_run` to a function, which may do other work until the future is done."""
    _background.serve = serve


def wait_for_run(future: Future[T]) -> T:
    """Block like `wait`, for an agent. A notebook meanwhile runs the steps of its other agents."""
    _background.serve(future)
    return wait(future)
