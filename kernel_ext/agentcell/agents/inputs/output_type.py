"""The type of a structured output: its schema, and the validation that no provider is trusted with."""

import json
import re
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from agentcell._text import cut_middle
from agentcell.driver.schemas import well_formed
from agentcell.errors import UsageError
from agentcell.toolsy._extractor import TYPED_DICT_ADVICE, is_wrong_typed_dict

REPAIRS = 2
"""How often the agent may correct an invalid value."""

_FENCE = re.compile(r"^```\w*\n(.*?)^```\s*$", re.DOTALL | re.MULTILINE)


class InvalidOutputError(Exception):
    """The error for an answer that is not of the requested type. Its message is written for the agent."""


def _unfenced(text: str) -> str:
    fenced = _FENCE.findall(text)
    return fenced[0] if len(fenced) == 1 else text


class OutputType:
    """A type that the answer must have."""

    def __init__(self, annotation: Any, schema: dict[str, Any] | None = None) -> None:
        if isinstance(annotation, dict):  # pydantic would take it for one of its internal schemas.
            raise UsageError("output takes a type, not a JSON Schema. Write it as a pydantic model.")
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self.schema = schema or well_formed(self._adapter.json_schema())
        except (PydanticUserError, TypeError, KeyError, SyntaxError, NameError) as error:
            if is_wrong_typed_dict(error):
                raise UsageError(f"{annotation!r} cannot be an output. {TYPED_DICT_ADVICE}") from None
            raise UsageError(
                f"{annotation!r} is not a type that JSON can hold. "
                "Use a pydantic model, a dataclass, or a hint such as list[str]."
            ) from None
        self._wrapped = "properties" not in self.schema

    @property
    def object_schema(self) -> dict[str, Any]:
        """The schema for providers, which take only objects."""
        if not self._wrapped:
            return self.schema
        inner = dict(self.schema)
        definitions = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
        outer = {"type": "object", "properties": {"result": inner}, "required": ["result"]}
        return {**outer, "additionalProperties": False, **definitions}

    @property
    def instruction(self) -> str:
        """The text that asks for the type, for a provider with no structured output of its own."""
        schema = json.dumps(self.schema)
        return f"End with one JSON value and nothing else. It must match this schema:\n{schema}"

    def unwrap(self, text: str) -> str:
        """Take a provider's value out of the object that `object_schema` put around it."""
        try:
            value = json.loads(_unfenced(text))
        except (ValueError, RecursionError):
            return text
        if self._wrapped and isinstance(value, dict) and list(value) == ["result"]:
            return json.dumps(value["result"], ensure_ascii=False)
        return text

    def validate(self, text: str) -> Any:
        """Return the value in an answer, which may stand in a code fence."""
        try:
            return self._adapter.validate_json(_unfenced(text))
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, e['loc'])) or 'the value'}: {cut_middle(e['msg'], 500)}"
                for e in error.errors()[:10]
            )
            raise InvalidOutputError("; ".join(problems)) from None
        except Exception as error:  # pydantic passes on all but a validator's ValueError.
            raise InvalidOutputError(f"its validator raised {error!r}") from error
