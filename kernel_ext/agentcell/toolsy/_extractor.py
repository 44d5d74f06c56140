"""The extractor, which gets a schema and its validation from a type or from a JSON Schema."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, cast, overload

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from agentcell.errors import UsageError

from . import _json
from ._errors import ToolError
from ._text import truncate

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

T = TypeVar("T")

_Problem: TypeAlias = tuple[Sequence[str | int], str]
"""The path to a bad value, and what is wrong with it."""

_MAX_PROBLEMS = 10

TYPED_DICT_ADVICE = (
    "Before Python 3.12, pydantic cannot read a typing.TypedDict. "
    "Write `from typing_extensions import TypedDict` instead."
)


def is_wrong_typed_dict(error: BaseException | None) -> bool:
    """Whether pydantic refused a type only because a `typing.TypedDict` is in it."""
    return isinstance(error, PydanticUserError) and error.code == "typed-dict-version"


class Extractor(Generic[T]):
    """A JSON Schema for a model, and the way from its answer to a checked value.

    Args:
        source: Anything that pydantic validates, or a JSON Schema that refers only to itself.

    Raises:
        UsageError: The type has no JSON form, or the schema is invalid or has a remote `$ref`.
    """

    @overload
    def __init__(self, source: type[T]) -> None: ...
    @overload
    def __init__(self: "Extractor[Any]", source: Any) -> None: ...
    def __init__(self, source: Any) -> None:
        self._checker: TypeAdapter[T] | Validator
        if isinstance(source, Mapping):
            self._schema, self._checker = _compile(source)
            return
        try:
            self._checker = TypeAdapter(source)
            self._schema = schema_of(self._checker, "validation")
        except PydanticUserError as error:
            raise UsageError(f"{source!r} has no JSON Schema: {error.message}") from error

    @property
    def schema(self) -> dict[str, Any]:
        """A copy of the JSON Schema."""
        return deepcopy(self._schema)

    def parse(self, arguments: _json.Arguments) -> T:
        """Validate a mapping or JSON text.

        Raises:
            ToolError: `SCHEMA_INVALID` for JSON that is malformed, too large or too deep, and
                `VALIDATION_FAILED`, naming what to fix, for JSON that does not fit.
        """
        text = _json.dump_arguments(arguments)
        value = _json.load_arguments(text)
        if not isinstance(self._checker, TypeAdapter):
            if problems := list(islice(_problems(self._checker, value), _MAX_PROBLEMS)):
                raise _invalid(problems)
            return cast(T, value)
        try:
            # From the text, because a strict model takes a date or a tuple only in pydantic's JSON mode.
            return self._checker.validate_json(text)
        except ValidationError as error:
            details = error.errors(include_url=False, include_input=False)[:_MAX_PROBLEMS]
            raise _invalid([(detail["loc"], detail["msg"]) for detail in details]) from error


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # A title that repeats the field's name only costs tokens.


def schema_of(adapter: TypeAdapter[Any], mode: JsonSchemaMode) -> dict[str, Any]:
    schema = adapter.json_schema(mode=mode, schema_generator=_Untitled)
    if reference := schema.pop("$ref", None):  # A recursive type. Model APIs want an object at the top.
        schema = schema["$defs"][reference.rpartition("/")[2]] | schema
    return schema


def _compile(source: Mapping[str, Any]) -> "tuple[dict[str, Any], Validator]":
    import jsonschema
    import referencing.exceptions
    import referencing.jsonschema

    try:
        schema = _json.load_arguments(_json.dump_arguments(source))
        declared = {"$schema": str(schema.get("$schema"))}  # Its type has not been checked yet.
        dialect = jsonschema.validators.validator_for(declared, default=jsonschema.Draft202012Validator)
        dialect.check_schema(schema)
    except (ToolError, jsonschema.SchemaError) as error:
        raise UsageError(f"This is not a usable JSON Schema: {error.message}") from error

    nothing_remote = referencing.jsonschema.EMPTY_REGISTRY
    root = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
    try:
        _resolve_references(root, nothing_remote.resolver_with_root(root))
    except referencing.exceptions.Unresolvable as error:
        raise UsageError(f"A $ref must point inside its own schema, and {error.ref!r} does not.") from error
    return schema, dialect(schema, registry=nothing_remote)


def _resolve_references(resource: Any, resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and keyword in resource.contents:
            resolver.lookup(resource.contents[keyword])
    for child in resource.subresources():
        _resolve_references(child, resolver.in_subresource(child))


def _problems(validator: "Validator", value: Any) -> Iterator[_Problem]:
    for error in validator.iter_errors(value):
        path = list(error.absolute_path)
        rule: Any = error.schema
        found: Any = error.instance
        # These two are reported on the object, yet the model has to be told the property.
        if error.validator == "required":
            yield from (([*path, name], "Field required") for name in rule["required"] if name not in found)
        elif error.validator == "additionalProperties" and "patternProperties" not in rule:
            extras = (name for name in found if name not in rule.get("properties", ()))
            yield from (([*path, name], "Extra inputs are not permitted") for name in extras)
        else:
            # The message opens with the value, which may be long enough to push the reason out.
            yield path, error.message.replace(repr(found), truncate(repr(found), 60), 1)


def _invalid(problems: Sequence[_Problem]) -> ToolError:
    lines = _unique(f"- {'.'.join(map(str, path)) or 'arguments'}: {reason}" for path, reason in problems)
    return ToolError(
        "\n".join(["Fix these arguments and call again:", *(truncate(line, 500) for line in lines)]),
        code="VALIDATION_FAILED",
        fixable=_unique(str(path[0]) for path, _ in problems if path),
    )


def _unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
