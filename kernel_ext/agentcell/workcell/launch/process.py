"""A supervised process, started from a `ProcessSpec` in a sandbox or on the host."""

import asyncio
import os
import shutil
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import BinaryIO, Self

import anyio
import anyio.abc

from agentcell.errors import SetupError
from agentcell.workcell.sandbox import entrypoint
from agentcell.workcell.sandbox.base import ProcessSpec, Sandbox, last_line
from agentcell.workcell.sandbox.channels import Multiplexer
from agentcell.workcell.sandbox.mounts import Mount, arrange

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_CLOSE_SECONDS = 8


class Process:
    """A running program under a supervisor, with its standard streams.

    Whoever starts it closes it. If they die first, the supervisor does.

    Attributes:
        source: The standard output of the program.
        sink: Its standard input.
    """

    def __init__(self, process: anyio.abc.Process, stderr: BinaryIO) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.source: anyio.abc.ByteReceiveStream = process.stdout
        self.sink: anyio.abc.ByteSendStream = process.stdin
        self._process = process
        self._stderr = stderr
        self._multiplexing: asyncio.Task[None] | None = None

    @classmethod
    async def start(cls, spec: ProcessSpec, sandbox: Sandbox | None, folder: Path) -> Self:
        """Start the program. `folder` takes the process's own files, and is removed when it ends.

        Raises:
            SetupError: The sandbox did not start.
        """
        if sandbox is None:
            return await cls._spawn(spec, folder, grace=0)
        script = Path(shutil.copy(entrypoint.__file__, folder))  # An engine's VM may not see this package.
        mounts = arrange([*spec.mounts, Mount(script, "read")], folder / "covers")
        command = sandbox.command(replace(spec, mounts=mounts), script)
        outer = ProcessSpec(argv=command, env=sandbox.environment(), cwd=Path(folder.anchor))
        process = await cls._spawn(outer, folder, sandbox.grace)
        try:
            await process._reach_inside(spec, sandbox)
        except BaseException:
            await process.close()
            raise
        return process

    @property
    def returncode(self) -> int | None:
        """The exit code, or `None` while it runs. A code above 128 names a signal."""
        return self._process.returncode

    async def wait(self) -> int:
        return await self._process.wait()

    def take_stderr(self) -> str:
        """Return what the process has written to stderr since the last call."""
        return self._stderr.read().decode(errors="replace")

    async def close(self) -> None:
        """End the process and all that it started. Bounded, and safe under cancellation."""
        with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
            with suppress(ProcessLookupError):
                self._process.terminate()
            await self._process.aclose()  # Kills the supervisor if the deadline passes.
            if self._multiplexing:
                await asyncio.wait([self._multiplexing])
        self._stderr.close()

    @classmethod
    async def _spawn(cls, spec: ProcessSpec, folder: Path, grace: float) -> Self:
        supervisor = [sys.executable, "-I", "-S", str(_SUPERVISOR), str(os.getpid()), str(grace), str(folder)]
        log = folder / "stderr"  # A file, not a pipe: nobody has to drain it while the process sits idle.
        with ExitStack() as undo, log.open("ab") as sink, anyio.CancelScope(shield=True):
            stderr = undo.enter_context(log.open("rb"))
            process = await anyio.open_process(
                [*supervisor, *spec.argv],
                stderr=sink,
                cwd=spec.cwd,
                env=spec.env,
                start_new_session=True,  # A kernel interrupt goes to the kernel's whole group.
            )
            undo.pop_all()
        return cls(process, stderr)

    async def _reach_inside(self, spec: ProcessSpec, sandbox: Sandbox) -> None:
        multiplexer = Multiplexer(spec.env, spec.ports)
        self._multiplexing = asyncio.create_task(multiplexer.serve(self.source, self.sink))
        self.source = self.sink = multiplexer.stdio
        if not await multiplexer.answered():
            with anyio.move_on_after(1):
                await self.wait()
            raise SetupError(
                f"The {sandbox.name} boundary did not start ({last_line(self.take_stderr())}). "
                "Correct that, or choose another boundary."
            )


async def run_to_end(spec: ProcessSpec, sandbox: Sandbox | None, folder: Path) -> CompletedProcess[str]:
    """Start a process as `Process.start` does, and collect what it writes until it ends."""
    process = await Process.start(spec, sandbox, folder)
    try:
        output = b"".join([piece async for piece in process.source]).decode(errors="replace")
        return CompletedProcess(spec.argv, await process.wait(), output, process.take_stderr())
    finally:
        await process.close()
