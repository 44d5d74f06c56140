"""The pipeline that takes a validated call through its policies, its middleware and its handler."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import TypeAlias

from ._chunks import Chunk
from ._env import RunEnv, running
from ._errors import ToolError, as_tool_error
from ._invoke import invoke
from ._signals import Signal

Policy: TypeAlias = Callable[[RunEnv], bool | Awaitable[bool]]
"""Allows a call by returning True. Anything else denies it; raise a `ToolError` to say why."""

Proceed: TypeAlias = Callable[[], AsyncIterator[Chunk]]
"""Runs the rest of a call, for a middleware."""

Middleware: TypeAlias = Callable[[RunEnv, Proceed], AsyncIterator[Chunk]]
"""An async generator that yields a call's chunks, usually those of `proceed()`."""


async def authorize(env: RunEnv, policies: Sequence[Policy]) -> None:
    """Raise unless the tool's requirements are met and every policy allows the call."""
    name, requirements = env.manifest.name, env.manifest.requirements
    if missing := [label for label in requirements if label not in env.context.grants]:
        needs = ", ".join(sorted(missing))
        raise ToolError(f"The tool {name!r} needs {needs}, which was not granted.", code="POLICY_DENIED")
    for policy in policies:
        verdict = policy(env)
        if (await verdict if inspect.isawaitable(verdict) else verdict) is not True:
            raise ToolError(f"A policy denied this call to {name!r}.", code="POLICY_DENIED")


async def run(env: RunEnv, middleware: Sequence[Middleware]) -> AsyncGenerator[Chunk]:
    """Run the handler inside the middleware, the first outermost.

    Every layer settles what it raises, so a middleware sees the same thing wherever it stands: signals and
    business failures as chunks, and infrastructure failures as a raised ToolError.
    """
    try:
        async with aclosing(_wrap(env, middleware) if middleware else _handle(env)) as chunks:
            async for chunk in chunks:
                if chunk.error and chunk.error.infrastructure:
                    raise chunk.error
                yield chunk
    except (Exception, SystemExit) as error:  # A tool that calls sys.exit() must not take the loop with it.
        yield settle(error, env.manifest.name)


def settle(error: BaseException, name: str) -> Chunk:
    """Turn a signal or a business failure into its chunk, and raise anything else as a ToolError."""
    while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:  # From a handler's task group.
        error = error.exceptions[0]
    if isinstance(error, Signal):
        return Chunk.of(error)
    failure = as_tool_error(error, name)
    if failure.infrastructure:
        raise failure
    return Chunk.of(failure)


def _handle(env: RunEnv) -> AsyncGenerator[Chunk]:
    _, tool, _, values = running(env)
    work = tool._handler.bind(values, env)
    return invoke(work, name=tool.manifest.name, is_async=tool._handler.is_async, executor=tool._executor)


async def _wrap(env: RunEnv, middleware: Sequence[Middleware]) -> AsyncGenerator[Chunk]:
    # Whatever a middleware starts is closed here, so that it can use a plain `async for`.
    async with AsyncExitStack() as started:

        def own(chunks: AsyncIterator[Chunk]) -> AsyncIterator[Chunk]:
            if isinstance(chunks, AsyncGenerator):
                started.push_async_callback(chunks.aclose)
            return chunks

        async for chunk in own(middleware[0](env, lambda: own(run(env, middleware[1:])))):
            yield Chunk.of(chunk)
