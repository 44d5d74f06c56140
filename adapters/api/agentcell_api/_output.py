"""The two ways to ask for a typed result: by a schema that the server enforces, or in words."""

import json
from collections.abc import Iterator, Mapping
from typing import Any


def in_words(schema: Mapping[str, Any]) -> str:
    compact = json.dumps(schema, separators=(",", ":"), ensure_ascii=False)
    return f"End with one JSON value and nothing else. It must match this schema:\n{compact}"


def can_be_enforced(schema: Mapping[str, Any]) -> bool:
    """Whether a server can hold a model to it. Some would allow only `{}` for an object with free keys."""
    return not any(
        node.get("type") == "object" and (node.get("additionalProperties") or "properties" not in node)
        for node in _nodes(schema)
    )


def has_descriptions(schema: Mapping[str, Any]) -> bool:
    """Whether it tells the model more than a shape. A local server enforces a schema without showing it."""
    return any(isinstance(node.get("description"), str) for node in _nodes(schema))


def _nodes(value: object) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, Mapping):
        yield value
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _nodes(item)
