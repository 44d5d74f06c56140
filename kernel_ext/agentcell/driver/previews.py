"""Previews that every adapter needs, so that all providers' cards look alike."""

import difflib
import json
from collections.abc import Mapping
from typing import Any

from agentcell.driver.events import Part


def command_preview(command: str) -> Part:
    """A shell command."""
    return Part(command, "text/x-shellscript")


def diff_preview(path: str, old: str, new: str) -> Part:
    """A change to a file, as a unified diff."""
    lines = difflib.unified_diff(_lines(old), _lines(new), path, path, lineterm="")
    return Part("\n".join(lines), "text/x-diff")


def arguments_preview(arguments: Mapping[str, Any]) -> Part:
    """The arguments of any other tool."""
    if not arguments:
        return Part()
    return Part(json.dumps(dict(arguments), indent=2, ensure_ascii=False), "application/json")


def _lines(text: str) -> list[str]:
    # Not splitlines(): it would swallow the control characters that a reviewer needs to see.
    return text.removesuffix("\n").split("\n") if text else []
