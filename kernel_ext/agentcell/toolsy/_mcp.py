"""Proxies for the tools of an external MCP server.

The `mcp` package is imported inside functions, because loading it takes most of a second.
"""

import asyncio
import base64
import importlib
import logging
import math
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import anyio
from pydantic_core import to_json

from agentcell import _loop
from agentcell.errors import UsageError

from ._chunks import JSON, Chunk
from ._errors import ToolError
from ._signals import Progress
from ._tool import Tool

if TYPE_CHECKING:
    import mcp
    import mcp_types

_logger = logging.getLogger("agentcell.toolsy")


class MCPTools:
    """A connection to an MCP server.

    Inside `with` or `async with`, iterate over it for the server's tools.

    The server's hints become the flags `read_only`, `idempotent` and `dangerous`. As in the protocol, a
    tool is dangerous unless it says otherwise. One with an unusable name or schema is logged and left out.

    Args:
        server: A command and its arguments, to run over stdio; or a URL, or anything else that
            `mcp.Client` takes.
        env: Variables for the command, on top of a few basic ones such as PATH and HOME.
        prefix: Put before each tool's name, to keep two servers apart.
        timeout: Seconds to wait for the server to connect and list its tools.

    Raises:
        ToolError: `UNAVAILABLE` on entry, if the server cannot be reached; and from a call, once it is gone.
    """

    def __init__(
        self,
        server: Sequence[str] | str | Any,
        *,
        env: Mapping[str, str] | None = None,
        prefix: str = "",
        timeout: float = 30,
    ) -> None:
        self._server, self._env, self._prefix, self._timeout = server, env, prefix, timeout
        self._client: mcp.Client | None = None
        self._tools: list[Tool[..., Any]] = []
        self._holder: asyncio.Task[None] | None = None
        self._requests: set[Future[list[Chunk]]] = set()

    def __iter__(self) -> Iterator[Tool[..., Any]]:
        if self._holder is None:
            raise UsageError("Connect first: `with MCPTools(...) as tools:`.")
        return iter(self._tools)

    def __enter__(self) -> Self:
        _loop.wait(_loop.submit(self._open()))
        return self

    def __exit__(self, *_: object) -> None:
        _loop.wait(_loop.submit(self._close()))

    async def __aenter__(self) -> Self:
        await asyncio.wrap_future(_loop.submit(self._open()))
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(asyncio.wrap_future(_loop.submit(self._close())))

    async def _open(self) -> None:
        if self._holder:
            raise UsageError("This MCPTools is already connected.")
        await asyncio.to_thread(importlib.import_module, "mcp")  # The loop is shared: keep it running.
        ready = asyncio.get_running_loop().create_future()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + self._timeout)
        self._holder = asyncio.create_task(self._hold(ready))
        try:
            await ready
        except BaseException:
            await self._close()
            raise

    async def _close(self) -> None:
        holder, self._holder, self._client = self._holder, None, None
        for request in self._requests.copy():
            request.cancel()
        if holder:
            self._scope.cancel()
            await asyncio.wait([holder])

    async def _hold(self, ready: asyncio.Future[None]) -> None:
        """Open the connection and keep it until it is cancelled. One task has to open and close it."""
        import mcp

        failure: BaseException = TimeoutError(f"no answer in {self._timeout:g} s")
        try:
            with self._scope:
                async with mcp.Client(self._transport()) as client:
                    self._tools = [proxy async for proxy in self._proxies(client)]
                    self._client, self._scope.deadline = client, math.inf
                    ready.set_result(None)
                    await anyio.sleep_forever()
        except Exception as error:
            failure = error
        self._client = None
        if not ready.done():
            ready.set_exception(_unavailable(failure))

    def _transport(self) -> Any:
        from mcp.client.stdio import StdioServerParameters, stdio_client

        if not isinstance(self._server, list | tuple):
            return self._server
        command, *args = map(str, self._server)
        parameters = StdioServerParameters(command=command, args=args, env=dict(self._env or {}))
        # A notebook replaces sys.stderr with an object that a child process cannot write to.
        return stdio_client(parameters, errlog=sys.__stderr__ or sys.stderr)

    async def _proxies(self, client: "mcp.Client") -> AsyncIterator[Tool[..., Any]]:
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            for remote in page.tools:
                try:
                    proxy = self._proxy(remote)
                except UsageError as error:
                    _logger.warning("Left out the MCP tool %r. %s", remote.name, error)
                else:
                    yield proxy
            if not (cursor := page.next_cursor):
                return

    def _proxy(self, remote: "mcp_types.Tool") -> Tool[..., Any]:
        from mcp_types import ToolAnnotations

        hints = remote.annotations or ToolAnnotations()
        return Tool.dynamic(
            partial(self._forward, remote.name),
            remote.input_schema,
            name=self._prefix + remote.name,
            description=remote.description or "",
            output_schema=remote.output_schema,
            read_only=bool(hints.read_only_hint),
            idempotent=bool(hints.idempotent_hint),
            dangerous=not hints.read_only_hint and hints.destructive_hint is not False,
        )

    async def _forward(self, name: str, arguments: dict[str, Any]) -> AsyncIterator[Progress | Chunk]:
        """Carry a call to the background loop, where the connection lives, from whichever loop made it."""
        here, updates = asyncio.get_running_loop(), asyncio.Queue[Progress | None]()

        def send(update: Progress | None) -> None:
            with suppress(RuntimeError):  # The caller has left, and closed its loop.
                here.call_soon_threadsafe(updates.put_nowait, update)

        request = _loop.submit(self._call(name, arguments, send))
        request.add_done_callback(lambda _: send(None))
        self._requests.add(request)
        try:
            while update := await updates.get():
                yield update
        finally:
            self._requests.discard(request)
            request.cancel()
        if request.cancelled():
            raise _unavailable(ConnectionError("the connection was closed during the call"))
        for chunk in request.result():
            yield chunk

    async def _call(
        self, name: str, arguments: dict[str, Any], report: Callable[[Progress], None]
    ) -> list[Chunk]:
        import mcp
        import mcp_types

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            report(Progress(progress, total, message or ""))

        if self._client is None:
            raise _unavailable(ConnectionError("the connection is closed"))
        try:
            result = await self._client.call_tool(name, arguments, progress_callback=on_progress)
        except mcp.MCPError as error:
            match error.code:
                case mcp_types.INVALID_PARAMS:
                    raise ToolError(error.message, code="VALIDATION_FAILED") from error
                case mcp_types.CONNECTION_CLOSED:
                    raise _unavailable(error) from error
                case mcp_types.REQUEST_TIMEOUT:
                    raise TimeoutError(error.message) from error
            raise
        return _chunks(result)


def _chunks(result: "mcp_types.CallToolResult") -> list[Chunk]:
    texts = [block.text for block in result.content if block.type == "text"]
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed, and its server gave no reason.")
    if result.structured_content is None:
        return [_chunk(block) for block in result.content]
    # Beside structured content, the protocol has text repeat it for older clients.
    media = [_chunk(block) for block in result.content if block.type != "text"]
    return [*media, Chunk(to_json(result.structured_content), JSON)]


def _chunk(block: "mcp_types.ContentBlock") -> Chunk:
    import mcp_types

    match block:
        case mcp_types.TextContent():
            return Chunk(block.text)
        case mcp_types.ImageContent() | mcp_types.AudioContent():
            return Chunk(base64.b64decode(block.data), block.mime_type)
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents() as text):
            return Chunk(text.text, text.mime_type)
        case mcp_types.EmbeddedResource(resource=mcp_types.BlobResourceContents() as blob):
            return Chunk(base64.b64decode(blob.blob), blob.mime_type)
    return Chunk(block.model_dump_json(by_alias=True, exclude_none=True), JSON)


def _unavailable(cause: BaseException) -> ToolError:
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    error = ToolError(f"The MCP server is not available: {cause}.", code="UNAVAILABLE", retryable=True)
    error.__cause__ = cause
    return error
