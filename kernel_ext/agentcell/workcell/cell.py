"""One provider process in its private home."""

import errno
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Self

import anyio
from anyio.abc import Process
from platformdirs import user_cache_path

from agentcell.driver import Checkpoint, Connection, MCPServer, Setup, Wire
from agentcell.errors import SetupError
from agentcell.workcell.environment import base_environment
from agentcell.workcell.home import Home
from agentcell.workcell.plan import Plan
from agentcell.workcell.redaction import Redactor, secrets_of

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_CLOSE_SECONDS = 5


class Workcell:
    """A running provider. Whoever starts it closes it; if they die first, its supervisor does."""

    def __init__(self, plan: Plan, setup: Setup, home: Home, process: Process, stderr: BinaryIO) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.plan = plan
        self.redactor = Redactor(secrets_of(setup.credential, setup.servers.values()))
        self._setup = setup
        self._home = home
        self._process = process
        self._stdout: list[str] = []
        self._stderr = stderr
        self._wire = Wire(process.stdout, process.stdin, plan.driver.spec.framing, self._observe)

    @classmethod
    async def start(cls, plan: Plan, resume: Checkpoint | None, own: Mapping[str, MCPServer]) -> Self:
        """Build a home and start the provider in it. `own` are the host's MCP servers."""
        spec = plan.driver.spec
        try:
            with ExitStack() as undo:
                home = Home(spec.baseline)
                undo.callback(home.remove)
                setup = Setup(
                    home=home.path,
                    workspace=plan.workspace or home.scratch,
                    cache=user_cache_path("agentcell", appauthor=False) / spec.name,
                    credential=plan.access.credential,
                    base_url=plan.access.base_url,
                    model=plan.model,
                    instructions=plan.instructions,
                    servers={**plan.servers, **own},
                    output_schema=plan.output_schema,
                    resume=resume,
                    bare=plan.bare,
                )
                launch = plan.driver.launch(setup)
                home.write(launch.files)
                home.write({f"{spec.skills}/{name}": content for name, content in plan.skills.items()})
                supervisor = [sys.executable, "-I", "-S", str(_SUPERVISOR), str(os.getpid()), str(home.root)]
                # A file, not a pipe: nobody has to drain it while the process sits idle.
                log = home.root / "stderr"
                with log.open("ab") as sink, anyio.CancelScope(shield=True):
                    stderr = undo.enter_context(log.open("rb"))
                    process = await anyio.open_process(
                        [*supervisor, str(plan.executable), *launch.args, *plan.driver.args],
                        stderr=sink,
                        cwd=launch.cwd or setup.workspace,
                        env=base_environment(home.path, home.temporary) | dict(launch.env),
                        start_new_session=True,  # A kernel interrupt goes to the kernel's whole group.
                    )
                undo.pop_all()
        except OSError as error:
            hint = "Check that the temporary folder (TMPDIR) exists and has room."
            if error.errno == errno.E2BIG:
                hint = "Its arguments hold the output type's schema: use a smaller type."
            raise SetupError(f"Cannot start {spec.title}: {error}. {hint}") from error
        return cls(plan, setup, home, process, stderr)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def connect(self) -> Connection:
        return await self.plan.driver.connect(self._wire, self._setup)

    def checkpoint(self, connection: Connection) -> Checkpoint:
        """Capture the conversation, without the secrets that a shell command may have printed into it."""
        captured = connection.checkpoint(self._home.read)
        return replace(
            captured, files={name: self.redactor.data(data) for name, data in captured.files.items()}
        )

    def take_output(self) -> tuple[str, str]:
        """What the process wrote to stdout and to stderr since the last call."""
        frames, self._stdout = self._stdout, []
        stderr = self._stderr.read().decode(errors="replace")
        return "".join(f"{frame}\n" for frame in frames), self.redactor.text(stderr)

    async def exit_code(self) -> int | None:
        """The code of a process that has just hung up, if it ends soon. Above 128 it names a signal."""
        with anyio.move_on_after(1):
            await self._process.wait()
        return self._process.returncode

    async def close(self) -> None:
        """End the process and all that it started. Bounded, and safe under cancellation."""
        with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
            with suppress(ProcessLookupError):
                self._process.terminate()
            await self._process.aclose()  # Kills the supervisor if the deadline passes.
        self._stderr.close()
        self._home.remove()

    def _observe(self, frame: str) -> str:
        self._stdout.append(frame := self.redactor.text(frame))
        return frame
