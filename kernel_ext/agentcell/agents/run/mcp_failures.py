"""The causes for which the user's MCP servers are not available. Providers say at most that they failed."""

import re
from functools import reduce
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio

from agentcell._text import EXCEPTION_LINE, cut_middle, encodable
from agentcell.driver import MCPServer
from agentcell.workcell.hidden_paths import with_read
from agentcell.workcell.network.hosts import LOOPBACK
from agentcell.workcell.redaction import bare_url, masked
from agentcell.workcell.workcell import Workcell

if TYPE_CHECKING:
    import httpx2

_PATIENCE_SECONDS = 3
_LAST_LINES = 4
_LIKE_A_VARIABLE = re.compile(r"\$[{A-Za-z_]")
_MAY_BE_CHANGED = (
    "A header of the MCP server {} has a $ in its value, which some CLIs take for a variable. "
    "If the server refuses it, use a value without one."
)
_HIDDEN = " The boundary hides {} from it. To show that read-only, to the agent too, set boundary={!r}."
_GREETING = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "agentcell", "version": "1"},
    },
}
_ADVICE = {
    401: "it needs a valid token in its headers, since agentcell does no OAuth sign-in",
    404: "check its URL",
    405: "check its URL, and whether its type is http or sse",
}


class ServerFailures:
    """The reporter of one workcell's failed servers. It tells of each once."""

    def __init__(self, workcell: Workcell) -> None:
        self._workcell = workcell
        self._servers = workcell.plan.servers
        self._told: set[str] = set()

    async def check_addresses(self) -> None:
        """Tell of the servers that do not answer at their URLs, or whose headers a CLI may change."""

        async def check(name: str, server: MCPServer) -> None:
            if cause := await address_problem(server):
                self._tell(name, cause)

        async with anyio.create_task_group() as tasks:
            for name, server in self._servers.items():
                if any(map(_LIKE_A_VARIABLE.search, server.headers.values())):
                    self._workcell.notices.tell(_MAY_BE_CHANGED.format(name))
                if server.url:
                    tasks.start_soon(check, name, server)

    def check_commands(self) -> None:
        """Tell of the servers that have ended with an error."""
        for name in self._servers:
            code, stderr = self._workcell.server_output(name)
            if code:
                self._tell(name, _exit_cause(code, stderr))

    def reported(self, name: str, status: str) -> None:
        """Tell of a server that the provider has given up."""
        code, stderr = self._workcell.server_output(name) if name in self._servers else (None, "")
        self._tell(name, _exit_cause(code, stderr, status))

    async def ended(self, name: str, status: str) -> None:
        """Tell of a server that is itself the workcell's process."""
        code = await self._workcell.exit_code()
        self._tell(name, _exit_cause(code, self._workcell.take_output()[1], status))

    def _tell(self, name: str, cause: str) -> None:
        if name not in self._told:
            self._told.add(name)
            notice = failure_notice(name, server := self._servers.get(name, MCPServer()), cause)
            if server.command and (hidden := self._workcell.hidden_from(server)):
                setting = reduce(with_read, hidden, self._workcell.plan.boundary.text)
                notice += _HIDDEN.format(", ".join(map(str, hidden)), setting)
            self._workcell.notices.tell(self._workcell.redactor.text(notice))


def _exit_cause(code: int | None, stderr: str, status: str = "") -> str:
    """Return how a server's process ended, or else its `status`, with its last words."""
    lines = EXCEPTION_LINE.findall(stderr)[-1:] or stderr.strip().splitlines()[-_LAST_LINES:]
    how = status if code is None else f"exit code {code}"
    return ": ".join(filter(None, [how, " ".join(map(str.strip, lines))]))


def failure_notice(name: str, server: MCPServer, cause: str) -> str:
    """Return the notice for a failed server."""
    if server.url:
        cause = cause.replace(server.url, bare_url(server.url))
    return encodable(f"The MCP server {name} is not available ({cut_middle(masked(cause, server), 600)}).")


def http_client(server: MCPServer) -> "httpx2.AsyncClient":
    """Return a client for a server's URL. As for a provider, no proxy stands before this machine."""
    import httpx2

    direct: dict[str, None] = dict.fromkeys(["all://*"] * (urlsplit(server.url).hostname in LOOPBACK))
    return httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(30, read=None), mounts=direct)


async def address_problem(server: MCPServer) -> str:
    """Greet a server, and return what went wrong. One that is only slow is left to the provider."""
    import httpx2

    method, body = ("GET", None) if server.sse else ("POST", _GREETING)
    accept = {"Accept": "application/json, text/event-stream"}
    with anyio.move_on_after(_PATIENCE_SECONDS):
        try:
            async with http_client(server) as client:
                async with client.stream(method, server.url, json=body, headers=accept) as response:
                    session = response.headers.get("mcp-session-id")
                if session:
                    await client.delete(server.url, headers={"mcp-session-id": session})
        except httpx2.LocalProtocolError:  # Its words would quote the header.
            return "one of its headers holds a character that HTTP does not allow"
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            return f"cannot reach {bare_url(server.url)}: {str(error) or type(error).__name__}"
        # A server that speaks only a newer MCP finds this greeting a bad request.
        if response.is_error and response.status_code != HTTPStatus.BAD_REQUEST:
            answer = f"HTTP {response.status_code} from {bare_url(server.url)}"
            return ": ".join(filter(None, [answer, _ADVICE.get(response.status_code)]))
    return ""
