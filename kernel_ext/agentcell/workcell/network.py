"""The network as a confined provider sees it: a few loopback ports, each served by the gateway."""

import importlib
import socket
from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio
import anyio.to_thread
from anyio.abc import ByteStream

from agentcell.driver import Credential, MCPServer, Route
from agentcell.errors import UsageError
from agentcell.workcell.blueprint import Blueprint
from agentcell.workcell.channels import Handler
from agentcell.workcell.environment import proxy_environment
from agentcell.workcell.hosts import LOOPBACK, Address, Rule
from agentcell.workcell.plan import Plan
from agentcell.workcell.redaction import bare_url

if TYPE_CHECKING:
    from agentcell.workcell.gateway import Gateway


class Network:
    """Says what the provider is told, and who serves each port.

    Attributes:
        credential: What the provider gets: a placeholder, if its adapter names the routes for the key.
        urls: Where each route begins, inside.
    """

    def __init__(self, plan: Plan, servers: Iterable[MCPServer], refused: Callable[[Address], None]) -> None:
        boundary, access = plan.boundary, plan.access
        routes = plan.driver.routes(access.credential, access.base_url)
        self.credential = self._real = access.credential
        if routes and access.credential:
            self.credential = Credential(access.credential.name, plan.driver.placeholder(access.credential))
        direct = [server.url for server in servers if server.url]
        direct += [access.base_url] if access.base_url and not routes else []
        self._rules = [*boundary.allow, *(Rule(*_address(url)) for url in direct)]
        self._refused = refused
        self._gateway: Gateway | None = None
        self._loaded = anyio.Event()

        self._ports: dict[int, Handler] = {}
        for rule in self._rules:
            if rule.host in LOOPBACK and rule.port and not boundary.shares_loopback:
                self._ports[rule.port] = partial(self._serve_port, Address(rule.host, rule.port))
        proxy, *spare = _spare_ports(1 + len(routes), taken=self._ports)
        self.urls: dict[str, str] = {}
        for port, (name, route) in zip(spare, routes.items(), strict=True):
            _address(route.url)
            self._ports[port] = partial(self._serve_route, route)
            self.urls[name] = f"http://127.0.0.1:{port}{urlsplit(route.url).path.rstrip('/')}"
        self._proxy = None if boundary.breakglass else proxy

    def attach(self, blueprint: Blueprint) -> Blueprint:
        if self._proxy is None:
            return replace(blueprint, ports=self._ports, open_network=True)
        env = {**blueprint.env, **proxy_environment(f"http://127.0.0.1:{self._proxy}")}
        return replace(blueprint, env=env, ports={**self._ports, self._proxy: self._serve_proxy})

    async def serve(self) -> None:
        """Run until cancelled. The gateway's libraries load while the provider starts."""
        await anyio.to_thread.run_sync(importlib.import_module, "agentcell.workcell.gateway")
        from agentcell.workcell.gateway import Gateway

        key, placeholder = (held.value if held else "" for held in (self._real, self.credential))
        self._gateway = Gateway(key, placeholder, self._rules, self._refused)
        self._loaded.set()
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await self._gateway.aclose()

    async def _ready(self) -> "Gateway":
        await self._loaded.wait()
        assert self._gateway is not None
        return self._gateway

    async def _serve_route(self, route: Route, stream: ByteStream) -> None:
        await (await self._ready()).serve_route(route, stream)

    async def _serve_proxy(self, stream: ByteStream) -> None:
        await (await self._ready()).serve_proxy(stream)

    async def _serve_port(self, address: Address, stream: ByteStream) -> None:
        await (await self._ready()).serve_port(address, stream)


def _address(url: str) -> Address:
    try:
        return Address.of(url)
    except ValueError as error:
        raise UsageError(f"Cannot use {bare_url(url)}: {error}. Correct it.") from None


def _spare_ports(count: int, taken: Container[int]) -> list[int]:
    """Ports that are free on the host too, since breakglass may share its loopback."""
    ports: list[int] = []
    with ExitStack() as held:
        while len(ports) < count:
            port = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            ports += [] if port in taken else [port]
    return ports
