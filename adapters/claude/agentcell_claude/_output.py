"""Structured output, in the form in which Claude Code is asked for it.

The schema is an argument, so it must be short. It also goes to a strict validator, which ends the process
at a keyword that it does not know.
"""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentcell.driver.schemas import portable

_LONGEST_ARGUMENT = 4000 if os.name == "nt" else 100_000
_OF_THE_SHELL = re.compile(r"[&|<>^%!()]")
"""What Windows would act on in an argument of `claude.cmd`. In JSON these stand only within strings."""


def schema_argument(schema: Mapping[str, Any]) -> str:
    """Return the value of `--json-schema`."""
    return _argument(schema) or '{"type":"object","additionalProperties":true}'


def with_schema(text: str, schema: Mapping[str, Any] | None) -> str:
    """Return the prompt, with the schema if that was too long for an argument."""
    if not schema or _argument(schema):
        return text
    return f"{text}\n\nThe input of StructuredOutput must match this schema:\n{json.dumps(schema)}"


def unrounded(value: object, streamed: str) -> str:
    """Return the CLI's value as JSON, with the large integers that it has rounded as the model wrote them."""
    text = json.dumps(value, ensure_ascii=False)
    with suppress(ValueError, RecursionError):
        if json.loads(streamed, parse_int=float) == json.loads(text, parse_int=float):
            return json.dumps(json.loads(streamed), ensure_ascii=False)
    return text


def _argument(schema: Mapping[str, Any]) -> str | None:
    text = json.dumps(portable(schema), separators=(",", ":"))
    text = _OF_THE_SHELL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return text if len(text) <= _LONGEST_ARGUMENT else None
