"""Registries: sets of tools, with the rules that they run under."""

import copy
import difflib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from ._call import ANONYMOUS, CallContext
from ._checks import strings
from ._env import RunEnv
from ._errors import ToolError
from ._manifest import ManifestSet
from ._pipeline import Middleware, Policy
from ._session import Session
from ._tool import Tool, tool


class Registry:
    """A set of tools, policies and middleware. It never changes, so it is safe to share.

    Args:
        tools: Tools, or plain functions to make tools of.
        policies: Asked in order before each call. All must allow it.
        middleware: Wraps each handler, the first outermost.

    Raises:
        UsageError: Two tools have the same name.
    """

    __slots__ = ("_is_view", "_manifests", "_middleware", "_policies", "_tools")

    def __init__(
        self,
        tools: Iterable[Callable[..., Any]] = (),
        *,
        policies: Iterable[Policy] = (),
        middleware: Iterable[Middleware] = (),
    ) -> None:
        made = [item if isinstance(item, Tool) else tool(item) for item in tools]
        self._manifests = ManifestSet(made)
        self._tools = {item.manifest.name: item for item in made}
        self._policies = tuple(policies)
        self._middleware = tuple(middleware)
        self._is_view = False

    @property
    def manifests(self) -> ManifestSet:
        """The manifests, by name."""
        return self._manifests

    def view(
        self,
        names: Iterable[str] | None = None,
        *,
        required: Iterable[str] = (),
        policy: Policy | None = None,
    ) -> Self:
        """Give a registry that allows no more than this one.

        Args:
            names: The tools to keep. None keeps all.
            required: Names that the view must have.
            policy: Asked after this registry's own policies.

        Raises:
            ToolError: `TOOLS_CONTRACT_MISSING`, if a name is not here or a required one was left out.
        """
        view = copy.copy(self)
        view._is_view = True
        if names is not None:
            kept = strings(names)
            self._manifests.require(kept)
            view._tools = {name: self._tools[name] for name in kept}
            view._manifests = ManifestSet(view._tools.values())
        view._manifests.require(required)
        if policy is not None:
            view._policies = (*self._policies, policy)
        return view

    def session(
        self,
        *,
        codecs: Mapping[str, Any] | None = None,
        max_steps: int | None = None,
        env: RunEnv | None = None,
        context: CallContext = ANONYMOUS,
    ) -> Session:
        """Start a session, which is what calls tools.

        Args:
            codecs: For each typed key of the state, a `StateCodec` or just a type.
            max_steps: How many calls it may make, failed ones included. None sets no limit.
            env: The dependencies of its tools.
            context: Who is calling, for calls that do not say.
        """
        return Session(self, codecs or {}, max_steps, env or RunEnv(), context)

    def __repr__(self) -> str:
        return f"Registry({list(self._manifests)})"

    def _find(self, name: str) -> Tool[..., Any]:
        if found := self._tools.get(name):
            return found
        # A view gives the same answer for a tool that it hides as for one that does not exist.
        code = "CAPABILITY_DENIED" if self._is_view else "TOOL_NOT_FOUND"
        shown = str(name)[:128]
        hint = "".join(
            f" Did you mean {near!r}?" for near in difflib.get_close_matches(shown, self._tools, 1)
        )
        raise ToolError(f"There is no tool named {shown!r} here.{hint}", code=code)


class RegistryBuilder:
    """A builder that collects the parts of a registry at set-up time.

    Each method gives the builder back.
    """

    def __init__(self) -> None:
        self._tools: list[Callable[..., Any]] = []
        self._policies: list[Policy] = []
        self._middleware: list[Middleware] = []

    def add(self, *tools: Callable[..., Any]) -> Self:
        """Add tools, or plain functions."""
        self._tools += tools
        return self

    def guard(self, *policies: Policy) -> Self:
        """Add policies."""
        self._policies += policies
        return self

    def use(self, *middleware: Middleware) -> Self:
        """Add middleware, inside what is already there."""
        self._middleware += middleware
        return self

    def build(self) -> Registry:
        """Make a registry, which later changes to the builder do not reach."""
        return Registry(self._tools, policies=self._policies, middleware=self._middleware)
