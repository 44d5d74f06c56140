"""The schemas of a tool, read from its function's hints and docstring."""

import inspect
import warnings
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, with_config
from pydantic.fields import FieldInfo
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12.

from agentcell.errors import UsageError

from ._chunks import Chunk
from ._env import RunEnv
from ._extractor import TYPED_DICT_ADVICE, Extractor, is_wrong_typed_dict, schema_of
from ._signals import Progress, UIAction

_STREAMS = {abc.Iterator, abc.Generator, abc.AsyncIterator, abc.AsyncGenerator}
_ITERABLES = {abc.Iterable, abc.AsyncIterable}


class Signature:
    """The description of a function as a tool.

    It knows what the model passes, what the runtime passes, and what comes back.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._target = _underlying(function)
        try:
            self._signature = inspect.signature(function)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{function!r} has no signature to read. Wrap it in a function.") from error
        self.name: str = getattr(self._target, "__name__", type(self._target).__name__)
        self._doc = _parse_docstring(inspect.getdoc(self._target) or "")
        # What a partial has fixed is not the model's to change.
        fixed = function.keywords if isinstance(function, partial) else {}
        parameters = [p for p in self._signature.parameters.values() if p.name not in fixed]
        self.env_names = [p.name for p in parameters if RunEnv in _members(self._hint(p.annotation))]
        self._parameters = [
            p for p in parameters if p.name not in self.env_names and p.kind is not p.VAR_POSITIONAL
        ]
        self._fixed = dict(fixed)
        self._positional = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        self.defaults = {
            p.name: p.default
            for p in self._parameters
            if p.default is not p.empty and not isinstance(p.default, FieldInfo)
        }

    @property
    def description(self) -> str:
        parts = (self._doc.short_description, self._doc.long_description)
        return ("\n\n" if self._doc.blank_after_short_description else "\n").join(filter(None, parts))

    def extractor(self) -> Extractor[dict[str, Any]]:
        """Build the validation of the arguments.

        A TypedDict, unlike a model, has no attributes for a parameter's name to collide with.
        """
        fields, options = {}, {}
        for parameter in self._parameters:
            hint = self._field(parameter)
            if parameter.kind is parameter.VAR_KEYWORD:
                options["extra_items"] = hint
            elif hint is not None:
                fields[parameter.name] = NotRequired[hint] if parameter.name in self.defaults else hint
            else:
                self._fixed[parameter.name] = parameter.default
        make_typed_dict: Any = TypedDict
        arguments = make_typed_dict("Arguments", fields, **options)
        return Extractor(arguments if options else with_config(ConfigDict(extra="forbid"))(arguments))

    def input_schema(self, extractor: Extractor[Any]) -> dict[str, Any]:
        """Add what only the function knows, descriptions and defaults, to the extractor's schema."""
        schema = extractor.schema
        del schema["title"]
        descriptions = {param.arg_name: param.description for param in self._doc.params}
        for name, field in schema["properties"].items():
            if descriptions.get(name):
                field.setdefault("description", descriptions[name])
            if isinstance(self.defaults.get(name, ...), abc.Iterator):
                continue  # Showing it would use it up.
            with suppress(KeyError, TypeError, ValueError):  # No default, or none that JSON can show.
                field["default"] = from_json(to_json(self.defaults[name]), allow_inf_nan=False)
        return schema

    def output_schema(self) -> dict[str, Any] | None:
        hint = self._hint(self._signature.return_annotation)
        is_generator = inspect.isgeneratorfunction(self._target) or inspect.isasyncgenfunction(self._target)
        if is_generator or get_origin(hint) in _STREAMS:
            hint = get_args(hint)[0] if get_origin(hint) in _STREAMS | _ITERABLES and get_args(hint) else Any
        results = tuple(member for member in _members(hint) if member not in (Progress, UIAction))
        if not results or any(member in (Any, Chunk, bytes, _Unresolved) for member in results):
            return None
        union: Any = Union[results]  # noqa: UP007
        try:
            schema = schema_of(TypeAdapter(union), "serialization")
        except PydanticUserError:
            return None
        if self._doc.returns and self._doc.returns.description:
            schema["description"] = self._doc.returns.description
        return schema

    def bind(self, values: dict[str, Any], env: RunEnv) -> Callable[[], Any]:
        """Make the call to the function, ready to run."""
        keywords = self.defaults | values | self._fixed | dict.fromkeys(self.env_names, env)
        positional = [keywords.pop(name) for name in self._positional]
        return partial(self.function, *positional, **keywords)

    def _field(self, parameter: Parameter) -> Any:
        """Give the type that validates a parameter, or None for one that must keep its default."""
        hint = self._hint(parameter.annotation)
        if error := _schema_error(hint):
            if is_wrong_typed_dict(error.__cause__):
                message = f"No model can pass {parameter.name!r} of {self.name}. {TYPED_DICT_ADVICE}"
                if parameter.name not in self.defaults:
                    raise UsageError(message)
                warnings.warn(message, stacklevel=1)
            if parameter.name in self.defaults:
                return None
            problem = "cannot be resolved" if hint is _Unresolved else "has no JSON form"
            raise UsageError(
                f"The type of the parameter {parameter.name!r} of {self.name}, {parameter.annotation!r}, "
                f"{problem}. Use a type that a model can write, or give the parameter a default."
            )
        if isinstance(parameter.default, FieldInfo):
            return Annotated[hint, parameter.default]
        return hint | None if parameter.default is None and hint is not Any else hint

    def _hint(self, annotation: Any) -> Any:
        """Resolve one annotation, so that one which exists only for type checkers spoils no other."""
        if annotation is Parameter.empty:
            return Any
        owner = self._target if inspect.isroutine(self._target) else type(self._target).__call__
        holder = SimpleNamespace(__annotations__={"hint": annotation})
        try:
            return get_type_hints(holder, getattr(owner, "__globals__", {}), include_extras=True)["hint"]
        except (AttributeError, NameError, SyntaxError, TypeError):
            return _Unresolved


class _Unresolved:
    """A placeholder for an annotation that names something out of reach."""


def _parse_docstring(text: str) -> docstring_parser.Docstring:
    try:
        return docstring_parser.parse(text)
    except (docstring_parser.ParseError, IndexError):  # The second is how it fails on stray colons.
        whole = docstring_parser.Docstring()
        whole.short_description = text
        return whole


def _underlying(function: Callable[..., Any]) -> Any:
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function


def _members(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _schema_error(hint: Any) -> UsageError | None:
    if hint not in (Any, NoneType, bool, float, int, str):  # Most parameters, and asking is slow.
        try:
            Extractor(hint)
        except UsageError as error:
            return error
    return None
