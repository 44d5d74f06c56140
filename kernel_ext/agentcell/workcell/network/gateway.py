"""The gateway, which answers the requests from inside a boundary: to the model, and to other hosts."""

import re
from collections.abc import Mapping, Sequence
from typing import Protocol
from urllib.parse import unquote, urlsplit

from anyio.abc import ByteStream

from agentcell.driver import Message, Route
from agentcell.errors import SetupError
from agentcell.workcell.network.hosts import Address, Rule
from agentcell.workcell.network.http_client import UNREACHABLE, Headers, Upstream
from agentcell.workcell.network.http_server import Exchange, end_to_end, serve_http
from agentcell.workcell.redaction import SHORTEST_SECRET
from agentcell.workcell.sandbox.channels import splice

_KEY_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key")
_DROPPED = (b"accept-encoding", b"x-http-method-override", b"x-http-method", b"x-method-override")


class Listener(Protocol):
    """A listener hears of the connections that the gateway did not make, and tells the user."""

    def refused(self, address: Address) -> None:
        """Report that no rule allows this address."""

    def misconfigured(self, address: Address, error: SetupError) -> None:
        """Report that the address is allowed, but a proxy or certificate setting is in the way."""


class Gateway:
    """The gateway is the only way out of a boundary, and the one holder of the real key."""

    def __init__(self, key: str, placeholder: str, rules: Sequence[Rule], listener: Listener) -> None:
        self._key, self._placeholder = key.encode(), placeholder.encode()
        self._rules = rules
        self._listener = listener
        self._upstream = Upstream()

    async def fetch(self, url: str, headers: Mapping[str, str]) -> Message:
        """Get a page for the adapter. Its connection is kept, and may serve the first turn."""
        return await self._upstream.fetch(url, headers)

    async def check(self, route: Route) -> None:
        """Raise `SetupError` if a setting that this route needs is unusable. Nothing is contacted."""
        await self._upstream.prepare(route.url)

    async def serve_route(self, route: Route, stream: ByteStream) -> None:
        """Serve one connection to a route, by forwarding its listed requests with the real key."""
        await serve_http(stream, lambda exchange: self._answer_route(route, exchange))

    async def serve_proxy(self, stream: ByteStream) -> None:
        """Serve one connection as the HTTP proxy to the allowed hosts. No key is ever added here."""
        await serve_http(stream, self._answer_proxy)

    async def serve_port(self, address: Address, stream: ByteStream) -> None:
        """Forward one connection to a port of the host's own loopback."""
        async with self._upstream.tunnel(address) as outside:
            await splice(stream, outside)

    async def aclose(self) -> None:
        await self._upstream.aclose()

    async def _answer_route(self, route: Route, exchange: Exchange) -> None:
        request = exchange.request
        method, path = request.method.decode(), request.target.decode().partition("?")[0]
        if any(header == (b"upgrade", b"websocket") for header in request.headers):
            return await exchange.refuse(426, "agentcell's gateway carries no WebSocket.")
        if not _is_listed(route, method, path):
            return await exchange.refuse(404, f"agentcell's gateway does not forward {method} {path}.")
        headers = [
            (name, self._with_key(value) if name in _KEY_HEADERS else value)
            for name, value in end_to_end(request.headers)
            if name not in _DROPPED
        ]
        headers.append((b"accept-encoding", b"identity"))  # So that an error can be searched for the key.
        return await self._forward(exchange, route.url, request.target, headers, keyed=True)

    async def _answer_proxy(self, exchange: Exchange) -> None:
        target, tunnel = exchange.request.target.decode(), exchange.request.method == b"CONNECT"
        try:
            address = Address.of(f"https://{target}" if tunnel else target)
        except ValueError:
            return await exchange.refuse(400, "This is agentcell's proxy. Name a host.")
        if not any(rule.allows(address) for rule in self._rules):
            self._listener.refused(address)
            return await exchange.refuse(403, f"{address} is not allowed. Only the user can allow it.")
        if tunnel:
            return await self._tunnel(exchange, address)
        path = re.sub(r"^\w+://[^/?#]*/?", "/", target).encode()
        return await self._forward(exchange, target, path, end_to_end(exchange.request.headers), keyed=False)

    async def _tunnel(self, exchange: Exchange, address: Address) -> None:
        try:
            async with self._upstream.tunnel(address) as outside:
                inside, early = await exchange.open_tunnel()
                await outside.send(early)
                await splice(inside, outside)
        except UNREACHABLE as error:
            await self._report(exchange, address, error)

    async def _forward(
        self, exchange: Exchange, url: str, target: bytes, headers: Headers, *, keyed: bool
    ) -> None:
        method = exchange.request.method
        try:
            async with await self._upstream.request(method, url, target, headers, exchange.body) as response:
                headers = end_to_end(response.headers)
                if keyed and response.status >= 300:  # A server may quote the key that it refuses.
                    headers = [(name, self._without_key(value)) for name, value in headers]
                    await exchange.respond(
                        response.status, headers, self._without_key(await response.aread())
                    )
                else:
                    await exchange.respond(response.status, headers, response.aiter_stream())
        except UNREACHABLE as error:
            await self._report(exchange, Address.of(url), error)

    async def _report(self, exchange: Exchange, address: Address, error: Exception) -> None:
        """Answer a request that could not be forwarded with 502. An answer that has begun just breaks off."""
        if isinstance(error, SetupError):
            self._listener.misconfigured(address, error)
        if not exchange.answered:
            await exchange.refuse(502, f"Cannot reach {address}: {str(error) or type(error).__name__}")

    def _with_key(self, value: bytes) -> bytes:
        """Put the real key in a header's value, if the placeholder stands where a key belongs.

        Anywhere else, a server that cannot read the header might quote the key.
        """
        scheme, space, secret = value.rpartition(b" ")
        meant = secret == self._placeholder and scheme.lower() in (b"", b"bearer", b"token")
        return scheme + space + self._key if meant else value

    def _without_key(self, data: bytes) -> bytes:
        return data.replace(self._key, self._placeholder) if len(self._key) >= SHORTEST_SECRET else data


def _is_listed(route: Route, method: str, path: str) -> bool:
    base = urlsplit(route.url).path.rstrip("/")
    if not path.startswith(f"{base}/") or re.search(r"/\.\.?(/|;|$)|[\\#]", unquote(path)):
        return False  # The server might tidy it into another path.
    return any(re.fullmatch(request, f"{method} {path.removeprefix(base)}") for request in route.requests)
