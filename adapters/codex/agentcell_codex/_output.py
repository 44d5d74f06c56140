"""Structured output, in the form in which Codex is asked for it.

Codex always uses OpenAI's strict mode, which takes only part of JSON Schema.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

_LONGEST_SCHEMA = 15_000
"""In characters. Strict mode also limits how many choices and fields a schema has, and how long they are."""
_MOST_CHOICES = 250
_HUGE_NUMBER = re.compile(r"\d{19}")
"""Codex refuses a request with an integer beyond 64 bits."""
_DROPPED = frozenset({"default", "examples", "title"})
_KEPT = frozenset(
    {
        *("type", "description", "enum", "const", "$ref", "required", "additionalProperties"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"),
    }
)


class _NotStrictError(Exception):
    """The error for a schema that strict mode cannot express, such as that of a mapping with free keys."""


def ask_for(text: str, schema: Mapping[str, Any] | None) -> tuple[str, dict[str, Any] | None]:
    """Return the prompt and the `outputSchema` to send.

    A schema that the API might refuse goes in the prompt.
    """
    if not schema:
        return text, None
    written = json.dumps(schema)
    try:
        if len(written) > _LONGEST_SCHEMA or _HUGE_NUMBER.search(written):
            raise _NotStrictError
        return text, _strict(schema)
    except _NotStrictError:
        return f"{text}\n\nReply with JSON alone, valid under this schema:\n{written}", None


def _strict(schema: object) -> dict[str, Any]:
    """Close every object and require all its fields. What matches the result matches the original."""
    if not isinstance(schema, Mapping) or not schema.keys() & {"type", "anyOf", "$ref"}:
        raise _NotStrictError
    if len(schema.get("enum", ())) > _MOST_CHOICES:
        raise _NotStrictError
    strict: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):
            strict[keyword] = {name: _strict(member) for name, member in value.items()}
        elif keyword == "anyOf":
            strict[keyword] = [_strict(option) for option in value]
        elif keyword == "items":
            strict[keyword] = _strict(value)
        elif keyword in _KEPT:
            strict[keyword] = value
        elif keyword not in _DROPPED:
            raise _NotStrictError
    if "$ref" in strict and len(strict) > 1:  # A reference has to stand alone.
        strict["anyOf"] = [{"$ref": strict.pop("$ref")}]
    return _closed(strict) if strict.get("type") == "object" else strict


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    if "properties" not in schema or schema.get("additionalProperties"):
        raise _NotStrictError
    return {**schema, "required": list(schema["properties"]), "additionalProperties": False}
