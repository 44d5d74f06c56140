"""Builders of requests and previews for adapters, so that all providers' cards look alike."""

import base64
import difflib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentcell.driver.events import Ask, Part, ToolCall

_TITLES = {"shell": "Run this command", "edit": "Change {title}", "read": "Read {title}"}


def permission_ask(call: ToolCall, folder: str = "") -> Ask:
    """Return the request to allow a call. `folder` is where a command runs, if not in the workspace."""
    title = _TITLES.get(call.category, "Use {name}").format(title=call.title, name=call.name)
    title += f" in {folder}" if folder else ""
    return Ask("permission", title, call.preview, call.name, call.category, call.arguments, call.id)


def question_ask(text: str, options: object, tool: str, call_id: str = "", *, multiple: bool = False) -> Ask:
    """Return the request that asks the person a question.

    `options` is a list of labels, or of objects with a `label` and a `description`. With `multiple`, the
    person may choose several.
    """
    listed = options if isinstance(options, list) else []
    choices = [option if isinstance(option, dict) else {"label": option} for option in listed]
    notes = (f"- **{c.get('label')}**: {c['description']}" for c in choices if c.get("description"))
    preview = Part("\n".join(notes), "text/markdown")
    labels = tuple(str(choice.get("label")) for choice in choices)
    return Ask("question", text, preview, tool, call_id=call_id, choices=labels, multiple=multiple)


def command_preview(command: str) -> Part:
    """Return the preview of a shell command."""
    return Part(command, "text/x-shellscript")


def diff_preview(path: str, old: str, new: str) -> Part:
    """Return the preview of a change to a file, as a unified diff."""
    lines = difflib.unified_diff(_lines(old), _lines(new), path, path, lineterm="")
    return Part("\n".join(lines), "text/x-diff")


def arguments_preview(arguments: Mapping[str, Any]) -> Part:
    """Return the preview of any other tool: its arguments as JSON."""
    if not arguments:
        return Part()
    return Part(json.dumps(dict(arguments), indent=2, ensure_ascii=False), "application/json")


def content_part(block: object) -> Part | None:
    """Return the text or image in one of MCP's content blocks, which ACP uses too."""
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return Part(text)
        case {"type": "image", "mimeType": str(mime), "data": str(data)}:
            with suppress(ValueError):
                return Part(mime=mime, data=base64.b64decode(data))
    return None


def short_path(path: str, workspace: Path) -> str:
    """Return a path as a title shows it: relative, if it lies in the workspace."""
    return path.removeprefix(f"{workspace}{os.sep}")


def _lines(text: str) -> list[str]:
    # Not splitlines(): it would swallow the control characters that a reviewer needs to see.
    return text.removesuffix("\n").split("\n") if text else []
