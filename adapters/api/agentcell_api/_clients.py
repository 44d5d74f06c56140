"""The clients of the vendors' APIs. Connections to one model share a client, and the last one closes it."""

import os
import ssl
from collections.abc import AsyncIterator, Hashable
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import anyio.to_thread
import httpx2
from pydantic_ai.models import Model

from agentcell.driver import InProcessSetup
from agentcell.errors import SetupError
from agentcell_api._models import make_model

_TIMEOUT = httpx2.Timeout(1200, connect=10)
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
"""None, since a batch has its own."""

_NO_PROXY = ("all://localhost", "all://127.0.0.1", "all://[::1]")


def _http_client() -> httpx2.AsyncClient:
    """Return a client with the proxy and the certificates that a CLI would get."""
    bundle = os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE")
    try:
        verify = ssl.create_default_context(cafile=bundle) if bundle else True
        return httpx2.AsyncClient(
            timeout=_TIMEOUT, limits=_LIMITS, verify=verify, mounts=dict.fromkeys(_NO_PROXY)
        )
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        # Not chained: the cause may quote a proxy's password.
        problem = f"A proxy or certificate setting cannot be used ({type(error).__name__})."
        raise SetupError(
            f"{problem} Check HTTPS_PROXY, ALL_PROXY, SSL_CERT_FILE and REQUESTS_CA_BUNDLE."
        ) from None


class _Client:
    def __init__(self) -> None:
        self.users = 0
        self.opened = AsyncExitStack()
        self._lock = anyio.Lock()
        self._model: Model | None = None

    async def model(self, setup: InProcessSetup) -> Model:
        async with self._lock:
            if self._model is None:  # In a thread, since it imports an SDK and may ask a cloud who we are.
                self._model = await anyio.to_thread.run_sync(self._make, setup, abandon_on_cancel=True)
            return self._model

    def _make(self, setup: InProcessSetup) -> Model:
        http = _http_client()
        self.opened.push_async_callback(http.aclose)
        return make_model(setup, http, self.opened)


_clients: dict[Hashable, _Client] = {}


@asynccontextmanager
async def borrow_model(setup: InProcessSetup) -> AsyncIterator[Model]:
    """Lend the model of a setup. The environment is part of its key, since it names proxies and accounts."""
    key = (os.getpid(), setup.model, setup.base_url, setup.credential, frozenset(os.environ.items()))
    client = _clients.get(key) or _clients.setdefault(key, _Client())
    client.users += 1
    try:
        yield await client.model(setup)
    finally:
        client.users -= 1
        if not client.users:
            await _clients.pop(key).opened.aclose()
