"""The YAML at the top of a `SKILL.md`.

It is read as the most lenient client reads it, and written for the strictest, which drops a skill without a
word if it dislikes its front matter.
"""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

LONGEST_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?![\w-]+[ \t]*:|#).*)*)", re.MULTILINE)
"""A key at the top level, with all its lines."""
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_TEXTS = ("name", "description", "argument-hint", "license", "compatibility", "when_to_use")
_FLAGS = ("disable-model-invocation", "user-invocable")


def description_of(text: str) -> str:
    """Return when to use a skill. As in Claude Code, that is by default its first paragraph."""
    fields, body = _split(text)
    return " ".join((fields.get("description") or body.strip().partition("\n\n")[0].lstrip("# ")).split())


def for_providers(text: str, folder: str, taken: set[str], tell: Callable[[str], object]) -> str:
    """Return a `SKILL.md` that every provider lists. Its name is none of `taken`, and is added to them."""
    fields, body = _split(text)
    name = fields.get("name", "")
    if not _NAME.fullmatch(name) or name in taken:
        name = "-".join(re.findall("[A-Za-z0-9_]+", folder))[:60].lstrip("_-") or "skill"
    while name != folder and name in taken:
        name = f"{name[:58]}-{len(taken)}"
    taken.add(name)
    description = description_of(text) or name
    units = description.encode("utf-16-le", errors="replace")  # As JavaScript counts.
    if len(units) > 2 * LONGEST_DESCRIPTION:
        tell(f"The description of the skill {folder} is cut to {LONGEST_DESCRIPTION:,} characters.")
        description = units[: 2 * LONGEST_DESCRIPTION].decode("utf-16-le", errors="ignore")
    for key in filter(fields.get, ("disable-model-invocation", "paths")):
        tell(f"The skill {folder} has {key}, so the agent may not be offered it.")
    return written(fields | {"name": name, "description": description}, body)


def written(fields: Mapping[str, Any], body: str) -> str:
    """Return a `SKILL.md` in which each text stands on one line."""
    import yaml

    return (
        f"---\n{yaml.safe_dump(dict(fields), allow_unicode=True, sort_keys=False, width=math.inf)}---\n{body}"
    )


def _split(text: str) -> tuple[dict[str, Any], str]:
    import yaml

    if not (found := _FRONT_MATTER.match(text)):
        return {}, text
    head = (found[1] or "").replace("\N{NO-BREAK SPACE}", " ")
    fields: dict[str, Any] = {}
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        fields = whole if isinstance(whole := yaml.safe_load(head), dict) else {}
    for field in _FIELD.finditer(head):  # One bad line must not cost the others.
        key = field[1]
        if key not in fields:
            with suppress(yaml.YAMLError, ValueError, RecursionError, LookupError, TypeError):
                fields[key] = yaml.safe_load(field[0])[key]  # To YAML, a key such as `on` is no text.
        if key not in fields or (key in _TEXTS and not isinstance(fields[key], str | None)):
            fields[key] = " ".join(field[2].split())  # Such as `Use when: ...` or `[file] [format]`.
    for key in fields.keys() & _FLAGS:
        fields[key] = {"true": True, "false": False}.get(str(fields[key]).lower())
    return {key: value for key, value in fields.items() if _has_its_shape(key, value)}, text[found.end() :]


def _has_its_shape(key: object, value: object) -> bool:
    match key, value:
        case "allowed-tools", list(tools):
            return all(isinstance(tool, str) for tool in tools)
        case "metadata", dict(entries):
            return isinstance(entries.get("short-description", ""), str)
        case "metadata", _:
            return False
    if key in (*_TEXTS, "allowed-tools"):
        return isinstance(value, str)
    return isinstance(key, str) and value is not None
