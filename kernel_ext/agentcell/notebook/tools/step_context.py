"""What the tools that run code need of their turn."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import anyio
import anyio.to_thread
from pydantic import Field

from agentcell.notebook.kernel.main_thread import MainThreadExecutor
from agentcell.notebook.steps.capture import Capture
from agentcell.notebook.tools.variables import Variables
from agentcell.notebook.undo.history import UndoableTurn, UndoHistory

T = TypeVar("T")

Code = Annotated[str, Field(json_schema_extra={"contentMediaType": "text/x-python"})]


@dataclass(frozen=True, kw_only=True)
class StepContext:
    """The context of one turn's steps.

    Attributes:
        capture: Makes that of a call.
        is_live: Whether there is a model, for which charts are drawn. A replay has none.
        is_held: Whether outputs wait for the person's review, so that no report may quote a value.
        tells_changes: Whether a result has its change report. Those of the first wording had none.
        after_step: Called when code has run in the kernel, with the variables whose values it spells out.
        one_at_a_time: Keeps the outputs of parallel calls apart.
    """

    variables: Variables
    executor: MainThreadExecutor
    capture: Callable[[str], Capture]
    history: UndoHistory
    undoable: UndoableTurn
    is_live: bool
    is_held: bool
    tells_changes: bool
    after_step: Callable[[list[str]], None]
    one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)


async def on_main_thread(executor: MainThreadExecutor, work: Callable[..., T], *arguments: Any) -> T:
    """Run a job. If it is cancelled once it has begun, it is interrupted, and its result still counts."""
    job = executor.submit(work, *arguments)
    try:
        await asyncio.shield(asyncio.wrap_future(job))
    except asyncio.CancelledError:
        if job.cancel():
            raise
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(executor.end)
        if not job.done():  # It runs on a thread that no interrupt reaches.
            raise
    return job.result()
