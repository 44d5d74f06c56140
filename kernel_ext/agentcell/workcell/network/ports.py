"""The layout of a confined provider's network: a few loopback ports, each served by the gateway."""

import socket
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import anyio

from agentcell.driver import Account, Credential, MCPServer, Route
from agentcell.errors import UsageError
from agentcell.workcell.launch.environment import proxy_environment
from agentcell.workcell.network.gateway import Gateway, Listener
from agentcell.workcell.network.hosts import LOOPBACK, Address, Rule
from agentcell.workcell.plan import Plan
from agentcell.workcell.redaction import bare_url
from agentcell.workcell.sandbox.base import ProcessSpec
from agentcell.workcell.sandbox.channels import Handler

_FIRST_UNPRIVILEGED_PORT = 1024


class Network:
    """One provider's gateway, its ports, and the addresses that the provider is told.

    Attributes:
        credential: What the provider gets: a placeholder, if its adapter names the routes for the key.
        servers: The MCP servers, as they are reached from inside.
        detours: Where each route begins, inside.
        account: What the vendor says of the account. `open_routes` fills in this and `detours`.
    """

    def __init__(self, plan: Plan, servers: Mapping[str, MCPServer], listener: Listener) -> None:
        self._boundary, access = plan.boundary, plan.access
        self._driver, self._access = plan.driver, access
        self.account = Account()
        self._rules = list(plan.boundary.allow)
        self._ports: dict[int, Handler] = {}

        self._routes = routes = plan.driver.routes(access.credential, access.base_url)
        self.credential = access.credential
        if routes and access.credential:
            self.credential = Credential(access.credential.name, plan.driver.placeholder(access.credential))
        key, placeholder = (held.value if held else "" for held in (access.credential, self.credential))
        self._gateway = Gateway(key, placeholder, self._rules, listener)
        for rule in plan.boundary.allow:
            if rule.port and self._needs_forwarding(rule.host):
                self._ports[rule.port] = partial(self._gateway.serve_port, Address(rule.host, rule.port))
        if access.base_url and not routes:
            self._open(access.base_url)
        self.servers = {
            name: replace(server, url=self._open(server.url)) if server.url else server
            for name, server in servers.items()
        }
        self.detours: dict[str, str] = {}
        self._proxy = None if plan.boundary.breakglass else self._listen(self._gateway.serve_proxy)

    def attach(self, spec: ProcessSpec) -> ProcessSpec:
        env = {**spec.env, **(proxy_environment(f"http://{self._proxy}") if self._proxy else {})}
        return replace(spec, env=env, ports=self._ports, open_network=self._boundary.breakglass)

    async def open_routes(self) -> None:
        """Look the account up, and give each route a port.

        Raises:
            SetupError: A proxy or certificate setting would fail every request to the model.
        """
        for route in self._routes.values():
            _address(route.url)
            await self._gateway.check(route)
        if self._routes and (credential := self._access.credential):
            self.account = await self._driver.look_up(credential, self._access.base_url, self._gateway.fetch)
        for name, route in self._routes.items():
            self.detours[name] = self._detour(replace(route, url=self.account.urls.get(name, route.url)))

    async def aclose(self) -> None:
        """Close its connections. Bounded, and safe under cancellation."""
        with anyio.move_on_after(1, shield=True):
            await self._gateway.aclose()

    def _open(self, url: str) -> str:
        """Allow the host of a URL that the user gave. Returns the URL to use inside."""
        address = _address(url)
        self._rules.append(Rule(*address))
        if not self._needs_forwarding(address.host):
            return url
        if address.port >= _FIRST_UNPRIVILEGED_PORT:
            self._ports[address.port] = partial(self._gateway.serve_port, address)
            return url
        user, at, _ = (parts := urlsplit(url)).netloc.rpartition("@")
        inside = self._listen(partial(self._gateway.serve_port, address))
        return parts._replace(netloc=f"{user}{at}{inside}").geturl()

    def _needs_forwarding(self, host: str) -> bool:
        return host in LOOPBACK and not self._boundary.shares_loopback

    def _detour(self, route: Route) -> str:
        inside = self._listen(partial(self._gateway.serve_route, route))
        return f"http://{inside}{urlsplit(route.url).path.rstrip('/')}"

    def _listen(self, handler: Handler) -> Address:
        """Give a handler a port, and return its address.

        The port is free on the host too, since breakglass may share the host's loopback.
        """
        while True:
            with socket.create_server(("127.0.0.1", 0)) as spare:
                address = Address(*spare.getsockname())
            if address.port not in self._ports:
                self._ports[address.port] = handler
                return address


def _address(url: str) -> Address:
    try:
        return Address.of(url)
    except ValueError as error:
        raise UsageError(f"Cannot use {bare_url(url)}: {error}. Correct it.") from None
