"""The wait for a call into an engine, which would itself take no notice of an interrupt."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1
_CANCEL_SECONDS = 3


def on_worker(work: Callable[[], T], cancel: Callable[[], object], seconds: float = float("inf")) -> T:
    """Do the work on a thread. An interrupt cancels it, and so does the end of its time.

    Work that will not end is left behind after a few seconds.

    Raises:
        TimeoutError: Its time has run out.
    """
    future, deadline = Future[T](), time.monotonic() + seconds

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    def keep_cancelling() -> None:  # One that comes between two statements has no effect.
        while not future.done():
            with suppress(Exception):
                cancel()
            wait([future], _POLL_SECONDS)

    threading.Thread(target=run, name="agentcell-query", daemon=True).start()
    try:
        while not wait([future], _POLL_SECONDS).done:
            if time.monotonic() > deadline:
                raise TimeoutError(f"There was no answer within {seconds:g} s.")
    except BaseException:
        (canceller := threading.Thread(target=keep_cancelling, name="agentcell-cancel", daemon=True)).start()
        canceller.join(_CANCEL_SECONDS)
        raise
    return future.result()
