"""The session, through which tools are called."""

import math
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, MutableMapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from agentcell import _loop

from . import _pipeline
from ._call import Call, CallContext, new_id
from ._checks import at_least
from ._chunks import Chunk, Outcome, fold
from ._env import ActiveCall, RunEnv, for_call
from ._errors import ToolError, as_tool_error
from ._json import Arguments
from ._manifest import ManifestSet
from ._state import State
from ._stream import ChunkStream

if TYPE_CHECKING:
    from ._registry import Registry


class Session:
    """A series of tool calls that share state and a step limit. Get one from `Registry.session`.

    Calls may overlap, and may come from any thread or event loop. There is nothing to close.
    """

    def __init__(
        self,
        registry: "Registry",
        codecs: Mapping[str, Any],
        max_steps: int | None,
        env: RunEnv,
        context: CallContext,
    ) -> None:
        self._registry = registry
        self._state = State(codecs)
        self._max_steps = math.inf if max_steps is None else at_least(0, max_steps, "max_steps")
        self._env = env
        self._context = context
        self._steps = 0
        self._lock = threading.Lock()

    @property
    def manifests(self) -> ManifestSet:
        """The manifests of the tools that it can call, by name."""
        return self._registry.manifests

    @property
    def state(self) -> MutableMapping[str, Any]:
        """What its tools remember. Setting a value that does not fit its codec raises `STATE_INVALID`."""
        return self._state

    @property
    def steps(self) -> int:
        """How many calls it has made."""
        return self._steps

    def check(self, name: str, arguments: Arguments = "{}") -> None:
        """Validate a call without making it. No policy is asked and no step is used.

        Raises:
            ToolError: The tool is unknown, or the arguments are bad.
        """
        tool = self._registry._find(name)
        try:
            tool._validate(arguments)
        except ToolError:
            raise
        except Exception as error:  # A model's own validator crashed.
            raise as_tool_error(error, name) from error

    def call(
        self,
        name: str,
        arguments: Arguments = "{}",
        *,
        id: str | None = None,
        attachments: Iterable[Chunk] = (),
        context: CallContext | None = None,
        on_chunk: Callable[[Chunk], object] | None = None,
    ) -> Outcome:
        """Call a tool and block until it is done. An interrupt cancels it. See `acall`."""
        call = self.acall(name, arguments, id=id, attachments=attachments, context=context, on_chunk=on_chunk)
        return _loop.wait(_loop.submit(call))

    async def acall(
        self,
        name: str,
        arguments: Arguments = "{}",
        *,
        id: str | None = None,
        attachments: Iterable[Chunk] = (),
        context: CallContext | None = None,
        on_chunk: Callable[[Chunk], object] | None = None,
    ) -> Outcome:
        """Call a tool. Cancelling returns at once, even while a sync handler still runs.

        Args:
            name: The tool.
            arguments: A mapping, or JSON text.
            id: The id of the call. By default, a random one.
            attachments: Data for the handler, as `env.call.attachments`.
            context: Who is calling. By default, the session's context.
            on_chunk: Gets each chunk as it is made, on the event loop. If it raises, the call stops.

        Returns:
            The outcome, which holds any business failure, bad arguments included.

        Raises:
            ToolError: An infrastructure failure, such as an unknown tool, a denial or a crash.
        """
        id = id or new_id()
        collected = []
        async with aclosing(self._run(name, arguments, id, attachments, context)) as chunks:
            async for chunk in chunks:
                collected.append(chunk)
                if on_chunk:
                    on_chunk(chunk)
        return fold(name, id, collected, self.manifests[name].completion)

    def execute(
        self,
        name: str,
        arguments: Arguments = "{}",
        *,
        id: str | None = None,
        attachments: Iterable[Chunk] = (),
        context: CallContext | None = None,
    ) -> ChunkStream:
        """Call a tool and stream its chunks. Reading them raises what `acall` would."""
        return ChunkStream(self._run(name, arguments, id, attachments, context))

    def export_snapshot(self) -> str:
        """Save the state as JSON text. Dependencies and the step count are left out.

        Raises:
            ToolError: `STATE_CODEC_MISSING` or `STATE_INVALID`, if a value would not come back.
        """
        return self._state.dump(self.manifests)

    def import_snapshot(self, snapshot: str | bytes) -> None:
        """Replace all of the state with a snapshot's, or change nothing.

        Raises:
            ToolError: `SNAPSHOT_INVALID`, `STATE_CODEC_MISSING`, or `TOOLS_CONTRACT_MISSING` if the
                snapshot is of a session whose tools have other names.
        """
        self._state.load(snapshot, self.manifests)

    async def _run(
        self,
        name: str,
        arguments: Arguments,
        id: str | None,
        attachments: Iterable[Chunk],
        context: CallContext | None,
    ) -> AsyncGenerator[Chunk]:
        self._take_step()
        registry = self._registry
        tool = registry._find(name)
        try:
            call = Call(name, arguments, id=id, attachments=attachments, context=context or self._context)
            # Validation comes first, so that a policy judges the values that the handler will get.
            env = for_call(self._env, ActiveCall(self, tool, call, tool._validate(call.arguments)))
            await _pipeline.authorize(env, registry._policies)
        except (Exception, SystemExit) as error:
            yield _pipeline.settle(error, name)
            return
        chunks = _pipeline.run(env, registry._middleware)
        if tool._background:
            yield tool._background.start(call, chunks)
            return
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk

    def _take_step(self) -> None:
        with self._lock:
            if self._steps >= self._max_steps:
                raise ToolError(
                    f"The limit of {self._steps} tool calls is used up.", code="MAX_STEPS_EXCEEDED"
                )
            self._steps += 1


def workings_of(session: Session) -> tuple[dict[str, Callable[..., Any]], object]:
    """Give what decides a session's results: each tool's function by name, and all that they are handed."""
    functions = {name: each._handler.function for name, each in session._registry._tools.items()}
    return functions, (session._env._dependencies, dict(session.state), session._context)
