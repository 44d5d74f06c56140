"""The kernel's end of a sandbox: it starts the worker, sends it steps, and distrusts all that comes back."""

import asyncio
import json
import signal
import sys
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import BaseModel

from agentcell import _loop
from agentcell.errors import AgentcellError
from agentcell.notebook.data.sizes import describe_size
from agentcell.notebook.sandbox.loans import Loans
from agentcell.notebook.tracing.traces import Trace
from agentcell.notebook.tracing.versions import Versions
from agentcell.workcell.launch.process import Process
from agentcell.workcell.python_process import PythonPlan, PythonProcess
from agentcell.workcell.sandbox.base import last_line
from agentcell.workcell.sandbox.channels import HUNG_UP

_MAX_MESSAGE_BYTES = 32 * 2**20
_START_SECONDS = 300
"""For the imports and for reading the copies, which do not count towards a step's own time."""
_STOP_SECONDS = 1
_IMPORTS = ("numpy", "pandas", "polars", "matplotlib.pyplot")
_PROGRAM = """\
import json, os, sys
os.nice(5)
sys.path[:], *arguments = json.loads(sys.argv.pop())
from agentcell.notebook.sandbox.worker import main
main(*arguments)
"""
_AFTERWARDS = "The kernel is untouched. The variables of earlier try_python steps are gone."


class EndedError(Exception):
    """The end of a sandbox during a step. Its message is for the model."""


class Message(BaseModel):
    """A message of the worker's."""

    step: str
    kind: Literal[
        "begun", "stdout", "stderr", "note", "undrawn", "error", "display", "update", "clear", "done"
    ]
    text: str = ""
    """For a display, its id."""
    data: dict[str, Any] = {}
    wait: bool = False
    renewed: list[str] = []
    """The names whose changes by earlier steps are gone."""
    written: list[str] = []
    """The files that the step has tried to write."""
    trace: Trace = Trace()
    errors: dict[str, str] = {}
    """Why copies could not be read, by name."""


@dataclass(frozen=True)
class SandboxPlan(PythonPlan):
    """All that is fixed for one sandbox. `memory` is its limit, in bytes."""

    memory: int


class Sandbox:
    """A sandbox, which begins to start when it is made. Hold its `lock` for a step.

    Attributes:
        has_variables: Whether a step has run in it.
    """

    def __init__(self, plan: SandboxPlan, shell: Any, versions: Versions) -> None:
        self.plan = plan
        self.lock = asyncio.Lock()
        self.has_variables = False
        self._python = PythonProcess(plan)
        self.loans = Loans(shell, versions, self._python.inbox, plan.memory // 2)
        self._is_closed = False
        settings = [[str(each) for each in sys.path], plan.memory, [x for x in _IMPORTS if x in sys.modules]]
        self._started = _loop.submit(self._start(["-P", "-c", _PROGRAM, json.dumps(settings)]))

    @property
    def is_usable(self) -> bool:
        return not self._is_closed and self._python.is_usable

    async def renew(self, *, is_new_turn: bool) -> None:
        """Have the kernel's names mean the kernel's values again, whatever steps have done to the copies."""
        async with self.lock:
            if self.has_variables and self.is_usable:
                with suppress(*HUNG_UP):
                    await self._send(self.loans.renewal(is_new_turn=is_new_turn))

    async def run(
        self, request: Mapping[str, Any], show: Callable[[Message], Awaitable[None]], seconds: float
    ) -> Message | None:
        """Run a step, and return its last message. If it is cancelled, it ends the step and gives `None`.

        Raises:
            EndedError: The step passed its time, or the sandbox has crashed or could not start.
        """
        step, self.has_variables = uuid.uuid4().hex, True
        try:
            try:
                with anyio.fail_after(_START_SECONDS) as scope:
                    await self._send({"step": step, **request})
                    return await self._follow(step, show, scope, seconds)
            except asyncio.CancelledError:
                with anyio.move_on_after(_STOP_SECONDS, shield=True) as scope:
                    await self._send({"interrupt": step})
                    await self._follow(step, show, None, 0)
                if scope.cancelled_caught:
                    await self.close()
                return None
        except TimeoutError:
            cause = f"It passed its limit of {seconds:g} s. Try it on a sample, or use run_python."
        except AgentcellError as error:
            cause = f"{error} Use run_python instead."
        except (*HUNG_UP, anyio.IncompleteRead):
            cause = await self._crash()
        except (anyio.DelimiterNotFound, ValueError, RecursionError):
            cause = "It gave an output that is too large, or is none."
        await self.close()
        raise EndedError(f"try_python was ended. {cause} {_AFTERWARDS}")

    async def close(self) -> None:
        self._is_closed = True
        with anyio.CancelScope(shield=True):
            with suppress(AgentcellError):
                await self._connection()
            await self._python.close()

    async def _start(self, arguments: list[str]) -> tuple[Process, BufferedByteReceiveStream]:
        process = await self._python.start(arguments)
        return process, BufferedByteReceiveStream(process.source)

    async def _connection(self) -> tuple[Process, BufferedByteReceiveStream]:
        return await asyncio.shield(asyncio.wrap_future(self._started))

    async def _send(self, request: Mapping[str, Any]) -> None:
        process, _ = await self._connection()
        await process.sink.send(json.dumps(request).encode() + b"\n")

    async def _follow(
        self,
        step: str,
        show: Callable[[Message], Awaitable[None]],
        scope: anyio.CancelScope | None,
        seconds: float,
    ) -> Message:
        """Pass on a step's outputs until its end. Once it has begun, the scope gets its limit of time."""
        _, lines = await self._connection()
        while True:
            message = Message.model_validate(json.loads(await lines.receive_until(b"\n", _MAX_MESSAGE_BYTES)))
            if message.step == step and message.kind == "done":
                return message
            if message.step == step and message.kind == "begun" and scope:
                scope.deadline, scope = anyio.current_time() + seconds, None
            if message.step == step:
                await show(message)
            await anyio.lowlevel.checkpoint()

    async def _crash(self) -> str:
        process, _ = await self._connection()
        with anyio.move_on_after(5, shield=True):
            await process.wait()
        code, limit = process.returncode or 0, describe_size(self.plan.memory)
        if code - 128 in (signal.SIGKILL, signal.SIGABRT):
            return f"It ran out of memory, or was aborted. Its limit is {limit}: try it on a sample."
        how = signal.strsignal(code - 128) if 128 < code < 128 + signal.NSIG else f"exit code {code}"
        return f"Its Python crashed ({', '.join(filter(None, [how, last_line(process.take_stderr())]))})."
