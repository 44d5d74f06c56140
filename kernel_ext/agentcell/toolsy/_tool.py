"""A tool, and the ways to make one."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor
from functools import partial, update_wrapper
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    NamedTuple,
    ParamSpec,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from pydantic_core import to_json

from agentcell.errors import UsageError

from . import _json
from ._env import RunEnv
from ._extractor import Extractor
from ._manifest import Completion, Manifest
from ._signature import Signature

if TYPE_CHECKING:
    from ._background import BackgroundRunner

P = ParamSpec("P")
R = TypeVar("R")


class ToolOptions(TypedDict, total=False):
    """The manifest fields that any tool may set, and the executor of its sync code."""

    name: str
    description: str
    output_schema: dict[str, Any] | None
    read_only: bool
    requires_confirmation: bool
    dangerous: bool
    idempotent: bool
    completion: Completion
    requirements: Collection[str]
    executor: Executor | None


class Handler(NamedTuple):
    """The part of a tool that no change to its manifest touches."""

    function: Callable[..., Any]
    extractor: Extractor[Any]
    bind: Callable[[Any, RunEnv], Callable[[], Any]]
    defaults: Mapping[str, Any]
    takes_env: bool
    is_async: bool


class Tool(Generic[P, R]):
    """A function and its manifest. Calling it calls the function, with no validation or policy.

    Make one with `tool`, `Tool.dynamic` or `Tool.proxy`.
    """

    def __init__(self, handler: Handler, manifest: Manifest) -> None:
        update_wrapper(self, handler.function, updated=())
        self._handler = handler
        self._manifest = manifest
        self._executor: Executor | None = None
        self._narrowing: Extractor[Any] | None = None
        self._background: BackgroundRunner | None = None

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._handler.function(*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<Tool {self.manifest.name}>"

    def replace(self, *, input_schema: dict[str, Any] | None = None, **changes: Unpack[ToolOptions]) -> Self:
        """Give a copy with other manifest fields, or another executor.

        Args:
            input_schema: The schema to show. Arguments must then fit it as well as the handler's own.
            **changes: Other fields of the manifest, and `executor`: where a sync function, or each step
                of a sync generator, runs. With None, each call gets a thread, and 32 run at once.

        Raises:
            UsageError: A field is unknown, or its value is not allowed.
        """
        if unknown := changes.keys() - ToolOptions.__optional_keys__:
            raise UsageError(f"A tool has no option {min(unknown)!r}.")
        changed = copy.copy(self)
        fields: dict[str, Any] = dict(changes)
        changed._executor = fields.pop("executor", self._executor)
        if input_schema is not None:
            changed._narrowing = Extractor(input_schema)
            fields["input_schema"] = input_schema
        if fields:
            changed._manifest = dataclasses.replace(self.manifest, **fields)
        return changed

    @staticmethod
    def dynamic(
        handler: Callable[..., R], input_schema: Mapping[str, Any], **options: Unpack[ToolOptions]
    ) -> "Tool[..., R]":
        """Make a tool from a JSON Schema that is known only at run time.

        Args:
            handler: Gets the validated arguments as a dict, and a `RunEnv` if it asks for one.
            input_schema: It is copied, and may refer only to itself.
            **options: As for `tool`.

        Raises:
            UsageError: The schema is invalid, or has a remote `$ref`.
        """
        return _from_schema(handler, input_schema, lambda values: values, options)

    @staticmethod
    def proxy(
        handler: Callable[..., R], input_schema: Mapping[str, Any], **options: Unpack[ToolOptions]
    ) -> "Tool[..., R]":
        """Make a tool as `dynamic` does, but give its handler the validated arguments as JSON text."""
        # Written anew, so that a key sent twice cannot mean one thing here and another over there.
        return _from_schema(handler, input_schema, lambda values: to_json(values).decode(), options)

    def _validate(self, arguments: _json.Arguments) -> Any:
        if self._narrowing:
            self._narrowing.parse(arguments)
        values = self._handler.extractor.parse(arguments)
        if not isinstance(values, dict):
            raise _json.malformed("it is not an object")
        return values


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of a function or a generator, sync or async. Use it bare, or with options.

    The hints give the schemas, and the docstring describes the tool and its parameters. A parameter
    annotated `RunEnv` is filled in by the runtime.

    Args:
        function: The handler. Given a tool, this gives a copy of it.
        **options: Fields of the `Manifest`, and `executor` (see `Tool.replace`).

    Raises:
        UsageError: A parameter without a default has a type that JSON cannot express.
    """
    if function is None:
        return partial(tool, **options)
    if isinstance(function, Tool):
        return function.replace(**options)
    signature = Signature(function)
    extractor = signature.extractor()
    handler = Handler(
        function,
        extractor,
        signature.bind,
        signature.defaults,
        bool(signature.env_names),
        _is_async(function),
    )
    manifest = Manifest(
        options.get("name", signature.name),
        signature.description,
        signature.input_schema(extractor),
        signature.output_schema(),
    )
    return Tool(handler, manifest).replace(**options)


def _from_schema(
    function: Callable[..., R], schema: Mapping[str, Any], present: Callable[[Any], Any], options: ToolOptions
) -> Tool[..., R]:
    signature = Signature(function)
    extractor = Extractor(dict(schema))

    def bind(values: Any, env: RunEnv) -> Callable[[], R]:
        return partial(function, present(values), **dict.fromkeys(signature.env_names, env))

    handler = Handler(function, extractor, bind, {}, bool(signature.env_names), _is_async(function))
    manifest = Manifest(options.get("name", signature.name), signature.description, extractor.schema)
    return Tool[..., R](handler, manifest).replace(**options)


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
