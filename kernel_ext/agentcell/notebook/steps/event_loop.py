"""The event loop of the steps that `await`. The kernel's own loop is stuck under the agent's cell."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

T = TypeVar("T")

_idle: list[asyncio.AbstractEventLoop] = []
"""Kept for the next step, which may use a connection that this one has opened."""


def run_on_step_loop(step: Coroutine[Any, Any, T]) -> T:
    """Run a step on this thread, where an interrupt reaches it. Its tasks end with it."""
    outer = asyncio._get_running_loop()
    with ExitStack() as back:
        if outer and (task := asyncio.current_task()):
            asyncio._leave_task(outer, task)
            back.callback(asyncio._enter_task, outer, task)
        asyncio._set_running_loop(None)
        back.callback(asyncio._set_running_loop, outer)
        loop = _idle.pop() if _idle else asyncio.new_event_loop()
        loop.set_default_executor(threads := ThreadPoolExecutor())
        back.callback(threads.shutdown, wait=False)  # Stop does not wait for `to_thread`.
        back.callback(_end_tasks, loop)
        return loop.run_until_complete(step)


def _end_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Cancel what is left. The loop is kept only if no further interrupt cuts that short."""
    if tasks := [task for task in asyncio.all_tasks(loop) if task.cancel()]:
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
    loop.call_soon(loop.stop)  # An interrupt may have left an earlier request to stop, which this uses up.
    loop.run_forever()
    _idle.append(loop)
