"""An MCP server's process, for a provider that has no CLI to start it. It is confined as a CLI is."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from agentcell.driver import Connection, Driver, Launch, MCPServer, ProviderSpec, Setup, Wire
from agentcell.errors import NotInstalledError
from agentcell.workcell.credentials import Access
from agentcell.workcell.launch.environment import search_path
from agentcell.workcell.plan import Plan
from agentcell.workcell.workcell import Notices, Workcell


@dataclass(frozen=True, kw_only=True)
class _ServerDriver(Driver):
    """What stands in the place of a CLI's driver, to tell the workcell what to start."""

    spec = ProviderSpec(name="mcp", title="the MCP server", command="", install="", credentials=(), codec="")

    server: MCPServer

    def launch(self, setup: Setup) -> Launch:
        return Launch(args=self.server.args, env=self.server.env, cwd=setup.workspace / self.server.cwd)

    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        raise NotImplementedError("An MCP client speaks on the workcell's wire.")


def server_plan(plan: Plan) -> Plan:
    """Return a provider's plan without what its servers must not get: the credential, and the model's URL."""
    return replace(plan, access=Access(None, None, ""), skills={}, servers={})


async def start_server(plan: Plan, name: str, server: MCPServer, notices: Notices) -> Workcell:
    """Start a server's command in the plan's boundary. Raises `SetupError`."""
    program = Path(server.command)
    if not plan.boundary.image_id and program.name == server.command:
        if not (found := shutil.which(server.command, path=search_path())):
            raise NotInstalledError(f"there is no `{server.command}` on PATH")
        program = Path(found)
    elif program.name != server.command:
        program = (plan.workspace or Path()) / server.cwd / program
    own = replace(
        server_plan(plan), driver=_ServerDriver(server=server), executable=program, servers={name: server}
    )
    return await Workcell.start(own, None, {}, notices)
