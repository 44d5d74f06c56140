"""The gateway's outgoing connections, with the user's proxy and certificate settings."""

import json
import os
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cache
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

import anyio
import anyio.to_thread
import httpcore2
from anyio.abc import ByteStream

from agentcell.driver import Message, ProviderError
from agentcell.errors import SetupError
from agentcell.workcell.launch.environment import CERTIFICATE_FILES
from agentcell.workcell.network.hosts import LOOPBACK, Address

Headers = Sequence[tuple[bytes, bytes]]

UNREACHABLE = (
    OSError,
    SetupError,
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpcore2.TimeoutException,
    httpcore2.UnsupportedProtocol,
)
_CONNECT_SECONDS = 30
_FETCH_SECONDS = 10
_IDLE_SECONDS = 60
_FETCH_HEADERS = {"accept": "application/json", "user-agent": "agentcell"}
_TIMEOUT = {"timeout": {"connect": _CONNECT_SECONDS}}  # A model may think for as long as it likes.


class Upstream:
    """The gateway's HTTP client.

    It keeps connections between requests, and its owner closes it.
    """

    def __init__(self) -> None:
        self._pools: dict[tuple[str, Address], httpcore2.AsyncConnectionPool] = {}

    async def prepare(self, url: str) -> None:
        """Read the proxy and certificate settings for a URL. Raises `SetupError` if one is unusable."""
        await self._pool(urlsplit(url).scheme, Address.of(url))

    async def request(
        self, method: bytes, url: str, target: bytes, headers: Headers, body: bytes
    ) -> AbstractAsyncContextManager[httpcore2.Response]:
        """Ask the server of `url` for `target`, which is sent as it is. A redirect is not followed."""
        scheme, address = urlsplit(url).scheme, Address.of(url)
        pool = await self._pool(scheme, address)
        location = httpcore2.URL(
            scheme=scheme, host=address.host.strip("[]"), port=address.port, target=target
        )
        host = str(address).removesuffix(":443" if scheme == "https" else ":80")
        headers = [(b"host", host.encode()), *headers]
        return pool.stream(method, location, headers=headers, content=body or None, extensions=_TIMEOUT)

    async def fetch(self, url: str, headers: Mapping[str, str]) -> Message:
        """The `Fetch` that adapters get. No error quotes the answer, which might quote the key."""
        sent = [(name.encode(), value.encode()) for name, value in _FETCH_HEADERS.items() | headers.items()]
        try:
            with anyio.fail_after(_FETCH_SECONDS):
                async with await self.request(b"GET", url, urlsplit(url).path.encode(), sent, b"") as reply:
                    body = await reply.aread()
        except UNREACHABLE as error:
            problem = f"Cannot reach {Address.of(url)}: {str(error) or type(error).__name__}"
            raise ProviderError(problem, "model_unavailable") from None
        if reply.status in (204, 404):
            return {}
        with suppress(ValueError):
            if reply.status == 200 and isinstance(page := json.loads(body), dict):
                return page
        raise ProviderError.from_status(reply.status, f"{Address.of(url).host} gave no usable answer")

    @asynccontextmanager
    async def tunnel(self, address: Address) -> AsyncIterator[ByteStream]:
        """Open a raw connection to an address, directly or through the user's proxy."""
        if (proxy := _proxy("https", address)) is None:
            with anyio.fail_after(_CONNECT_SECONDS):
                direct = await anyio.connect_tcp(address.host.strip("[]"), address.port)
            async with direct:
                yield direct
            return
        headers = [(b"host", str(address).encode()), *proxy.headers]
        extensions = {**_TIMEOUT, "target": str(address).encode()}
        async with (
            httpcore2.AsyncConnectionPool(proxy.ssl_context) as pool,
            pool.stream("CONNECT", proxy.url, headers=headers, extensions=extensions) as response,
        ):
            if response.status != 200:
                raise httpcore2.ProxyError(f"the proxy answered {response.status}")
            yield _Tunnel(response.extensions["network_stream"])

    async def aclose(self) -> None:
        for pool in list(self._pools.values()):
            await pool.aclose()

    async def _pool(self, scheme: str, address: Address) -> httpcore2.AsyncConnectionPool:
        if (scheme, address) not in self._pools:
            trust = await anyio.to_thread.run_sync(trusted_certificates) if scheme == "https" else None
            pool = httpcore2.AsyncConnectionPool(
                trust, _proxy(scheme, address), max_connections=None, keepalive_expiry=_IDLE_SECONDS
            )
            self._pools.setdefault((scheme, address), pool)
        return self._pools[scheme, address]


class _Tunnel(ByteStream):
    def __init__(self, stream: httpcore2.AsyncNetworkStream) -> None:
        self._stream = stream

    async def receive(self, max_bytes: int = 2**16) -> bytes:
        if data := await self._stream.read(max_bytes):
            return data
        raise anyio.EndOfStream

    async def send(self, item: bytes) -> None:
        await self._stream.write(item)

    async def send_eof(self) -> None:
        await self.aclose()  # A proxy's tunnel cannot be half closed.

    async def aclose(self) -> None:
        await self._stream.aclose()


def _proxy(scheme: str, address: Address) -> httpcore2.Proxy | None:
    url = getproxies().get(scheme)
    if not url or address.host in LOOPBACK or proxy_bypass(str(address)):
        return None
    return parse_proxy(url, f"{scheme.upper()}_PROXY")


def parse_proxy(url: str, variable: str) -> httpcore2.Proxy:
    """Read the proxy setting that `variable` holds. Raises `SetupError` if the gateway cannot use it."""
    url = url if "://" in url else f"http://{url}"
    try:
        address = Address.of(url)
    except ValueError:  # Neither quoted nor chained: the URL may hold a password.
        problem = "a SOCKS proxy, which is not supported" if url.startswith("socks") else "no valid URL"
        raise SetupError(
            f"The gateway cannot use {variable}: it names {problem}. Set it to http://HOST:PORT or "
            "http://USER:PASSWORD@HOST:PORT, with any symbol in the password percent-encoded, or unset it."
        ) from None
    parts = urlsplit(url)
    user, password = (unquote_to_bytes(text or "") for text in (parts.username, parts.password))
    trust = trusted_certificates() if parts.scheme == "https" else None
    return httpcore2.Proxy(
        f"{parts.scheme}://{address}", (user, password) if user else None, ssl_context=trust
    )


def trusted_certificates() -> ssl.SSLContext:
    """Return a context that trusts the system's certificates, and those that the environment names.

    Raises:
        SetupError: A named file holds no certificate that can be read.
    """
    return _context(*((name, os.environ[name]) for name in CERTIFICATE_FILES if os.environ.get(name)))


@cache
def _context(*bundles: tuple[str, str]) -> ssl.SSLContext:
    if not bundles:
        return httpcore2.default_ssl_context()
    context = ssl.create_default_context()
    for variable, file in bundles:
        try:
            context.load_verify_locations(file)
        except OSError as error:
            raise SetupError(
                f"The gateway cannot read the certificates in {file} ({error.strerror or error}). "
                f"Set {variable} to a PEM file, or unset it."
            ) from None
    return context
