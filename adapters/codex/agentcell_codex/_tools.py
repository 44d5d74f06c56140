"""The translation of Codex's tool items into what agentcell shows."""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path

from agentcell.driver import (
    HOST_SERVER,
    Message,
    Part,
    ToolCall,
    ToolResult,
    arguments_preview,
    command_preview,
    content_part,
    diff_preview,
    short_path,
)

_SYSTEM_SHELL = re.compile(r"(/usr)?/bin/(ba|z)?sh")


def tool_call(item: Message, workspace: Path) -> ToolCall | None:
    """Return the call that an item stands for, if it is one."""
    match item:
        case {"type": "commandExecution", "id": str(id), "command": str(command)}:
            return shell_call(id, command, item.get("cwd"), workspace)
        case {"type": "fileChange", "id": str(id), "changes": list(changes)}:
            paths, diffs = zip(*(_change(change, workspace) for change in changes or [{}]), strict=True)
            preview = Part("\n".join(diffs), "text/x-diff")
            return ToolCall(id, "apply_patch", {"paths": list(paths)}, "edit", ", ".join(paths), preview)
        case {"type": "mcpToolCall", "id": str(id), "server": str(server), "tool": str(tool)}:
            arguments = given if isinstance(given := item.get("arguments"), dict) else {}
            if server == HOST_SERVER:
                return ToolCall(id, tool, arguments, "host")
            return ToolCall(id, f"mcp__{server}__{tool}", arguments, preview=arguments_preview(arguments))
        case {"type": "sleep", "id": str(id), "durationMs": int(ms)}:  # It may last for hours.
            return ToolCall(id, "sleep", {"duration_ms": ms}, title=f"{ms / 1000:g} s")
    return None


def shell_call(id: str, command: str, cwd: object, workspace: Path) -> ToolCall:
    """Return the call for a command. Its arguments have a `cwd` only where that is not the workspace."""
    script = _script(command)
    arguments = {"command": script} if cwd in (None, str(workspace)) else {"command": script, "cwd": str(cwd)}
    title = script.strip().partition("\n")[0]
    return ToolCall(id, "exec_command", arguments, "shell", title, command_preview(script))


def _script(command: str) -> str:
    """Return what a system shell is given to run. Any other program stays in view."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c", script] if _SYSTEM_SHELL.fullmatch(shell):
                return script
    return command


def _change(change: object, workspace: Path) -> tuple[str, str]:
    """Return a file's name and its diff. For a new or deleted file, Codex's `diff` is just the content."""
    match change:
        case {"path": str(path), "diff": str(diff), "kind": {"type": str(kind), **more}}:
            name = short_path(path, workspace)
            if kind == "add":
                return name, diff_preview(name, "", diff).text or f"--- /dev/null\n+++ {name}"
            if kind == "delete":
                lines = diff_preview(name, diff, "").text.split("\n")[2:]
                return name, "\n".join([f"--- {name}", "+++ /dev/null", *lines])
            target = str(more.get("move_path") or path)
            hunks = diff.removesuffix(f"\n\nMoved to: {target}").removesuffix("\n")
            return name, f"--- {name}\n+++ {short_path(target, workspace)}\n{hunks}"
    return "a file", json.dumps(change, ensure_ascii=False)


def tool_result(item: Message) -> ToolResult:
    match item:
        case {"status": "declined"}:
            parts = [Part("Denied.")]
        case {"error": {"message": str(message)}}:
            parts = [Part(message)]
        case {"result": {"content": [], "structuredContent": dict(value)}}:
            parts = [Part(json.dumps(value, ensure_ascii=False))]
        case {"result": {"content": list(content)}}:
            parts = [part for block in content if (part := content_part(block))]
        case {"aggregatedOutput": str(output)}:
            parts = [Part(output)]
        case _:
            parts = []
    if code := item.get("exitCode"):
        parts.append(Part(f"Exit code {code}"))
    return ToolResult(item["id"], tuple(parts), item.get("status", "completed") != "completed")
