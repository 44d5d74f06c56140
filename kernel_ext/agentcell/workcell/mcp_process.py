"""An MCP server's process, for a provider that has no CLI to start it. It is confined as a CLI is."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from agentcell.driver import Connection, Driver, Launch, MCPServer, ProviderSpec, Setup, Wire
from agentcell.workcell.credentials import Access
from agentcell.workcell.mcp_launcher import SHELL, command_words
from agentcell.workcell.plan import Plan
from agentcell.workcell.workcell import Notices, Workcell


@dataclass(frozen=True, kw_only=True)
class _ServerDriver(Driver):
    """What stands in the place of a CLI's driver, to tell the workcell what to start."""

    spec = ProviderSpec(name="mcp", title="the MCP server", command="", install="", credentials=(), codec="")

    server: MCPServer

    def launch(self, setup: Setup) -> Launch:
        server = self.server
        if os.name == "nt":
            return Launch(args=server.args, env=server.env)
        # The shell finds the folder and the command inside the boundary, as a CLI's launcher does.
        words = (str(setup.workspace / server.cwd), *command_words(server))
        return Launch(args=("-c", 'cd "$1" && shift && exec "$@"', "sh", *words), env=server.env)

    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        raise NotImplementedError("An MCP client speaks on the workcell's wire.")


def server_plan(plan: Plan) -> Plan:
    """Return a provider's plan without what its servers must not get: the credential, and the model's URL."""
    return replace(plan, access=Access(None, None, ""), skills={}, servers={})


async def start_server(plan: Plan, name: str, server: MCPServer, notices: Notices) -> Workcell:
    """Start a server's command in the plan's boundary. Raises `SetupError`."""
    program = (shutil.which(server.command) or server.command) if os.name == "nt" else SHELL
    own = replace(
        server_plan(plan),
        driver=_ServerDriver(server=server),
        executable=Path(program),
        servers={name: server},
    )
    return await Workcell.start(own, None, {}, notices)
