"""JSON Schemas, made fit for a provider. Values are always checked against the user's own type, not these."""

import json
from collections.abc import Callable, Mapping
from typing import Any

Schema = dict[str, Any]

_SCHEMA = (Mapping, bool)
_ONE = ("items", "additionalProperties", "propertyNames", "contains", "contentSchema", "not")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_NUMBERS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_SHAPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(_ONE, _SCHEMA),
    **dict.fromkeys((*_LISTED, "required", "enum", "examples"), list),
    **dict.fromkeys(_NAMED, Mapping),
    **dict.fromkeys(("title", "description", "$ref", "format", "pattern"), str),
    **dict.fromkeys(("$id", "$schema"), ()),  # They would change what references and keywords mean.
    "items": (*_SCHEMA, list),
}
_PORTABLE = frozenset(
    {
        *("type", "enum", "const", "properties", "required", "additionalProperties", "items", *_NUMBERS),
        *("anyOf", "allOf", "$ref", "$defs", "definitions"),
        *("title", "description", "default", "examples", "contentMediaType"),
    }
)
"""The keywords that every provider knows, and that none checks more strictly than pydantic."""


def well_formed(schema: Mapping[str, Any]) -> Schema:
    """Return it without what is no JSON Schema, such as an infinite default or `"required": true`.

    pydantic lets those through, and one of them can cost a provider all its tools.
    """
    return _rewrite(schema, lambda node: node)


def portable(schema: Mapping[str, Any]) -> Schema:
    """Return a schema of plain keywords that takes every value that this one takes.

    The rules that it cannot keep, such as a pattern or a tuple's order, are told in descriptions.
    """
    return _rewrite(schema, _with_plain_keywords)


def _rewrite(schema: Mapping[str, Any], change: Callable[[Schema], Schema]) -> Schema:
    def within(value: object) -> object:
        if isinstance(value, list):
            return list(map(within, value))
        return _rewrite(value, change) if isinstance(value, Mapping) else value

    node: Schema = {}
    for keyword, value in schema.items():
        if not _has_its_shape(keyword, value):
            continue
        if keyword in _NAMED:
            node[keyword] = {name: within(member) for name, member in value.items()}
        elif keyword in _ONE or keyword in _LISTED:
            node[keyword] = within(value)
        elif _is_json(value):
            node[keyword] = value
    return change(node)


def _has_its_shape(keyword: str, value: object) -> bool:
    if keyword == "type":
        return all(each in _TYPES for each in (value if isinstance(value, list) else [value]))
    if keyword in _NUMBERS:
        return type(value) in (int, float)
    return isinstance(value, _SHAPES.get(keyword, object))


def _is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _with_plain_keywords(node: Schema) -> Schema:
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
        node.pop("discriminator", None)  # Each option has its own constant.
    if isinstance(node.get("items"), list):  # A tuple, in the older spelling.
        node["prefixItems"] = node.pop("items")
    plain = {keyword: value for keyword, value in node.items() if keyword in _PORTABLE}
    if members := node.get("prefixItems"):
        is_closed = node.get("maxItems") == len(members)
        options = members if is_closed else [*members, node.get("items", {})]
        distinct = [each for index, each in enumerate(options) if each not in options[:index]]
        plain["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
    elif node.get("type") == "array":
        plain.setdefault("items", {})  # Without it, some take an array for one of strings.
    if "patternProperties" in node:
        plain["additionalProperties"] = True
    if rest := {keyword: value for keyword, value in node.items() if keyword not in _PORTABLE}:
        rules = f"Its schema also has {json.dumps(rest, ensure_ascii=False)}"
        plain["description"] = "\n".join(filter(None, [node.get("description"), rules]))
    return plain
