"""The translation of Claude Code's tool calls and their results into what agentcell shows."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentcell.driver import (
    HOST_SERVER,
    Category,
    Message,
    Part,
    ToolCall,
    ToolResult,
    arguments_preview,
    command_preview,
    diff_preview,
    open_below,
    short_path,
)

_HOST_PREFIX = f"mcp__{HOST_SERVER}__"
_CATEGORIES: dict[str, Category] = {
    "Bash": "shell",
    **dict.fromkeys(("Edit", "Write"), "edit"),
    **dict.fromkeys(("Read", "Glob", "Grep"), "read"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "web"),
}
_TITLE_KEYS = ("command", "file_path", "pattern", "url", "query", "skill", "description")
_MAX_FILE_BYTES = 2**20


def tool_call(id: str, name: str, arguments: Mapping[str, Any], workspace: Path) -> ToolCall:
    if name.startswith(_HOST_PREFIX):
        return ToolCall(id, name.removeprefix(_HOST_PREFIX), arguments, "host")
    title = next((str(arguments[key]) for key in _TITLE_KEYS if key in arguments), "")
    title = short_path(title, workspace).strip().partition("\n")[0]
    return ToolCall(
        id,
        name,
        arguments,
        _CATEGORIES.get(name, "other"),
        title,
        _preview(name, arguments, title, workspace),
    )


def _preview(name: str, arguments: Mapping[str, Any], title: str, workspace: Path) -> Part:
    match name, arguments:
        case "Bash", {"command": str(command)}:
            return command_preview(command)
        case "Write", {"file_path": str(path), "content": str(content)}:
            return diff_preview(title, _current_text(workspace, path), content)
        case "Edit", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
            text, everywhere = _current_text(workspace, path), arguments.get("replace_all")
            if old and old in text:
                return diff_preview(title, text, text.replace(old, new, -1 if everywhere else 1))
            return diff_preview(f"{title} (every occurrence)" if everywhere else title, old, new)
        case "ExitPlanMode", {"plan": str(plan)}:
            return Part(plan, "text/markdown")
    return arguments_preview(arguments)


def _current_text(workspace: Path, path: str) -> str:
    """Return the text that an edit would replace.

    Only the workspace is read, since a preview is saved in the notebook.
    """
    try:
        file = (workspace / path).resolve()
        if file.is_relative_to(workspace) and file.is_file() and file.stat().st_size <= _MAX_FILE_BYTES:
            with io.TextIOWrapper(open_below(workspace, file), "utf-8", "replace") as text:
                return text.read()
    except (OSError, ValueError):
        pass
    return ""


def tool_result(block: Message, output: object) -> ToolResult:
    """Translate the result of a tool.

    `block` is what the model reads. Around a subagent's report it has directions, which `output` lacks.
    """
    report = output.get("content") if isinstance(output, dict) and "agentId" in output else None
    content = report or block.get("content") or []
    items = [{"type": "text", "text": content}] if isinstance(content, str) else content
    parts = tuple(part for item in items if (part := _part(item)))
    return ToolResult(block["tool_use_id"], parts, bool(block.get("is_error")))


def _part(item: Message) -> Part | None:
    match item:
        case {"type": "text", "text": str(text)}:
            return Part(text.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>"))
        case {"type": "image", "source": {"media_type": str(mime), "data": str(data)}}:
            return Part(mime=mime, data=base64.b64decode(data))
    return None
