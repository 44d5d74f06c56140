"""The workcell: one provider process in its private home and boundary, with its notices.

The notices tell the user of a weak boundary, and of connections that the gateway did not make.
"""

import errno
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Self

import anyio

from agentcell.driver import Account, Checkpoint, Connection, MCPServer, Notice, Setup, Wire
from agentcell.errors import SetupError
from agentcell.workcell.launch.cli_cache import cache_folder, fill_cache
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import Process
from agentcell.workcell.mcp_launcher import server_output, with_launchers
from agentcell.workcell.mcp_paths import hidden_from
from agentcell.workcell.network.hosts import Address
from agentcell.workcell.network.ports import Network
from agentcell.workcell.plan import Plan
from agentcell.workcell.redaction import Redactor, secrets_of
from agentcell.workcell.sandbox.mount_rules import process_spec, replaceable_paths
from agentcell.workcell.sandbox.mounts import Mount, show
from agentcell.workcell.watched_paths import WatchedPaths

MAX_REFUSALS = 8
"""Of one turn: a command that tries every port must not bury the answer."""


class Notices:
    """The notices of one process, passed to the current turn.

    What comes up between turns is told at the start of the next.
    """

    def __init__(self, plan: Plan) -> None:
        self._setting = plan.boundary.text
        self._waiting = list(map(Notice, (*_weaknesses(plan), *plan.notices)))
        self._publish: Callable[[Notice], None] = self._waiting.append
        self._told: set[Address] = set()

    @contextmanager
    def told_to(self, publish: Callable[[Notice], None]) -> Iterator[None]:
        """Send the waiting notices, and all that come up during the block, to `publish`."""
        while self._waiting:
            publish(self._waiting.pop(0))
        self._publish = publish
        try:
            yield
        finally:
            self._publish = self._waiting.append
            self._told.clear()

    def tell(self, text: str) -> None:
        self._publish(Notice(text))

    def refused(self, address: Address) -> None:
        setting = f"{self._setting} allow={address.rule}".strip()
        self._tell_once(
            address, f"The boundary refused a connection to {address}. To allow it, set boundary={setting!r}."
        )

    def misconfigured(self, address: Address, error: SetupError) -> None:
        self._tell_once(address, f"A connection to {address} failed. {error}")

    def _tell_once(self, address: Address, text: str) -> None:
        if address not in self._told and len(self._told) < MAX_REFUSALS:
            self._told.add(address)
            self.tell(text)


class Workcell:
    """A running provider with its home and its network. Whoever starts it closes it."""

    def __init__(
        self,
        plan: Plan,
        setup: Setup,
        home: Home,
        process: Process,
        network: Network | None,
        notices: Notices,
        watched: WatchedPaths,
        mounts: Collection[Mount],
    ) -> None:
        self.plan = plan
        # A placeholder is masked too, so that nobody takes it for a key that has leaked.
        self.redactor = Redactor(
            [
                *secrets_of(plan.access.credential, plan.servers.values()),
                *secrets_of(setup.credential, setup.servers.values()),
            ]
        )
        self._setup = setup
        self._home = home
        self._process = process
        self.notices = notices
        self._watched = watched
        self._mounts = mounts
        self._network = network
        self._stdout: list[str] = []
        self.wire = Wire(process.source, process.sink, plan.driver.spec.framing, self._observe)

    @classmethod
    async def start(
        cls,
        plan: Plan,
        resume: Checkpoint | None,
        own: Mapping[str, MCPServer],
        notices: Notices | None = None,
    ) -> Self:
        """Build a home and start the provider in it. `own` are the host's MCP servers."""
        spec, servers, notices = plan.driver.spec, {**plan.servers, **own}, notices or Notices(plan)
        try:
            async with AsyncExitStack() as undo:
                network = Network(plan, servers, notices) if plan.boundary.sandbox else None
                if network:
                    undo.push_async_callback(network.aclose)
                    await network.open_routes()
                    for text in network.account.notices:
                        notices.tell(text)
                home = Home(spec.baseline)
                undo.callback(home.remove)
                workspace = plan.workspace or home.scratch
                setup = Setup(
                    home=home.path,
                    workspace=workspace,
                    cache=cache_folder(plan),
                    credential=network.credential if network else plan.access.credential,
                    base_url=plan.access.base_url,
                    detours=network.detours if network else {},
                    model=plan.model,
                    effort=plan.effort,
                    instructions=plan.instructions,
                    servers=with_launchers(network.servers if network else servers, home, workspace),
                    output_schema=plan.output_schema,
                    resume=resume,
                    bare=plan.bare,
                    account=network.account if network else Account(),
                )
                launch = plan.driver.launch(setup)
                home.write(launch.files)
                home.write({f"{spec.skills}/{name}": content for name, content in plan.skills.items()})
                await fill_cache(plan, launch, home, setup.cache)
                command = process_spec(plan, launch, home, setup.workspace, show(setup.cache))
                command = network.attach(command) if network else command
                watched = WatchedPaths(
                    replaceable_paths(plan.boundary, plan.secrets, plan.workspace, setup.cache)
                )
                undo.callback(watched.close)
                process = await Process.start(command, plan.boundary.sandbox, home.root)
                undo.pop_all()
        except OSError as error:
            hint = "Check that the temporary folder (TMPDIR) exists and has room."
            if error.errno == errno.E2BIG:
                hint = "Shorten its arguments. Some providers have the output type's schema among them."
            raise SetupError(f"Cannot start {spec.title}: {error}. {hint}") from error
        return cls(plan, setup, home, process, network, notices, watched, command.mounts)

    @property
    def alive(self) -> bool:
        """Whether it can take another turn: it runs, and its folders and protections are still in place."""
        return self._process.returncode is None and self._watched.unchanged and self._home.intact

    async def connect(self) -> Connection:
        return await self.plan.driver.connect(self.wire, self._setup)

    def checkpoint(self, connection: Connection) -> Checkpoint:
        """Capture the conversation, without the secrets that a shell command may have printed into it."""
        return self.redactor.checkpoint(connection.checkpoint(self._home.read))

    def take_output(self) -> tuple[str, str]:
        """Return what the process wrote to stdout and to stderr since the last call."""
        frames, self._stdout = self._stdout, []
        return "".join(f"{frame}\n" for frame in frames), self.redactor.text(self._process.take_stderr())

    def server_output(self, name: str) -> tuple[int | None, str]:
        """Return the exit code of one of its MCP servers, if that has ended, and its last lines on stderr."""
        return server_output(name, self._home)

    def hidden_from(self, server: MCPServer) -> list[Path]:
        """Return the paths in the settings of one of its MCP servers that its boundary hides."""
        return hidden_from(server, self._setup.workspace, self._mounts) if self.plan.boundary.sandbox else []

    async def exit_code(self) -> int | None:
        """Return the exit code of a process that has just hung up, if it ends soon.

        A code above 128 names a signal.
        """
        sandbox = self.plan.boundary.sandbox
        with anyio.move_on_after(1 + (sandbox.grace if sandbox else 0)):
            await self._process.wait()
        return self._process.returncode

    async def close(self) -> None:
        """End the process and all that it started. Bounded, and safe under cancellation."""
        await self._process.close()
        if self._network:
            await self._network.aclose()
        self._watched.close()
        self._home.remove()

    def _observe(self, frame: str) -> str:
        self._stdout.append(frame := self.redactor.text(frame))
        return frame


def _weaknesses(plan: Plan) -> Iterator[str]:
    boundary, access = plan.boundary, plan.access
    if boundary.fallback and boundary.sandbox:
        yield f"The agent runs in a container instead of bubblewrap. {boundary.fallback}"
    elif boundary.fallback:
        yield (
            f"The agent runs with no isolation. {boundary.fallback} Then restart the kernel. "
            "To accept no isolation and silence this, set boundary='host'."
        )
    if boundary.sandbox and access.credential and not plan.driver.routes(access.credential, access.base_url):
        yield (
            f"{access.credential.name} itself is inside the boundary, where a command can read it: "
            f"agentcell does not know where {plan.driver.spec.title} sends it."
        )
