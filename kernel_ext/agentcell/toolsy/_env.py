"""The environment of a call: what a handler, a policy or a middleware can reach while it runs."""

from collections.abc import MutableMapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from ._call import ANONYMOUS, Call, CallContext
from ._errors import ToolError
from ._manifest import Manifest

if TYPE_CHECKING:
    from ._session import Session
    from ._tool import Tool

T = TypeVar("T")


class ActiveCall(NamedTuple):
    """A call that has passed validation."""

    session: "Session"
    tool: "Tool[..., Any]"
    call: Call
    values: Any


class RunEnv:
    """The dependencies of tools, and during a call also the call itself and its session's state.

    A handler gets one by annotating a parameter with this class; the model never sees that parameter.
    Make one yourself to give a session its dependencies, or to call a tool's function directly.

    Args:
        **dependencies: Each is `put` under its name.
    """

    __slots__ = ("_dependencies", "_running")

    def __init__(self, /, **dependencies: object) -> None:
        self._dependencies: dict[str | type, object] = dict(dependencies.items())
        self._running: ActiveCall | None = None

    def put(self, key: str | type, value: object) -> None:
        """Store a dependency under a name or a class. Every call that shares this env sees it."""
        self._dependencies[key] = value

    @overload
    def lookup(self, key: type[T]) -> T | None: ...
    @overload
    def lookup(self, key: str, kind: type[T]) -> T | None: ...
    @overload
    def lookup(self, key: str) -> Any: ...
    def lookup(self, key: str | type, kind: type = object) -> Any:
        """Give a dependency, or None if there is none of that class."""
        value = self._dependencies.get(key)
        return value if isinstance(value, kind if isinstance(key, str) else key) else None

    @overload
    def require(self, key: type[T]) -> T: ...
    @overload
    def require(self, key: str, kind: type[T]) -> T: ...
    @overload
    def require(self, key: str) -> Any: ...
    def require(self, key: str | type, kind: type = object) -> Any:
        """Give a dependency.

        Raises:
            ToolError: `DEPENDENCY_MISSING`, if it is absent, None or of another class.
        """
        expected = kind if isinstance(key, str) else key
        return _expect(self._dependencies.get(key), expected, f"The dependency {key!r}")

    def subject(self, kind: type[T]) -> T:
        """Give the context's subject, or raise `DEPENDENCY_MISSING` if it is not of this class."""
        return _expect(self.context.subject, kind, "The call's subject")

    def scope(self, kind: type[T]) -> T:
        """Give the context's scope, or raise `DEPENDENCY_MISSING` if it is not of this class."""
        return _expect(self.context.scope, kind, "The call's scope")

    @property
    def context(self) -> CallContext:
        """The context that says who is calling. Outside a call it is anonymous."""
        return self._running.call.context if self._running else ANONYMOUS

    @property
    def state(self) -> MutableMapping[str, Any]:
        """The session's state. Without a session, this raises `SESSION_MISSING`."""
        return running(self).session.state

    @property
    def call(self) -> Call:
        """The call as it was made. Without a session, this raises `SESSION_MISSING`."""
        return running(self).call

    @property
    def manifest(self) -> Manifest:
        """The manifest of the tool being called. Without a session, this raises `SESSION_MISSING`."""
        return running(self).tool.manifest

    @property
    def arguments(self) -> dict[str, Any]:
        """A copy of the validated arguments, defaults included: what the handler will get."""
        _, tool, _, values = running(self)
        return {**tool._handler.defaults, **deepcopy(values)}


def for_call(env: RunEnv, call: ActiveCall) -> RunEnv:
    """Give an env for one call, which shares the dependencies of `env`."""
    bound = RunEnv()
    bound._dependencies, bound._running = env._dependencies, call
    return bound


def running(env: RunEnv) -> ActiveCall:
    if env._running is None:
        raise ToolError("This RunEnv has no session. Call the tool through one.", code="SESSION_MISSING")
    return env._running


def _expect(value: object, kind: type[T], what: str) -> T:
    if value is None:
        raise ToolError(f"{what} is missing.", code="DEPENDENCY_MISSING")
    if not isinstance(value, kind):
        raise ToolError(f"{what} is {type(value).__name__}, not {kind.__name__}.", code="DEPENDENCY_MISSING")
    return value
