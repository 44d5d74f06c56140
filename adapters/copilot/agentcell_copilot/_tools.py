"""The translation of Copilot's tool calls and their results into what agentcell shows."""

from pathlib import Path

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
    short_path,
)

# Which of these a model is offered depends on its family.
_CATEGORIES: dict[str, Category] = {
    **dict.fromkeys(("bash", "powershell"), "shell"),
    **dict.fromkeys(("create", "edit", "apply_patch"), "edit"),
    **dict.fromkeys(("view", "glob", "grep", "rg"), "read"),
    **dict.fromkeys(("web_fetch", "web_search"), "web"),
}
_TITLE_KEYS = ("command", "pattern", "path", "url", "question", "skill", "description", "query")


def tool_call(start: Message, workspace: Path) -> ToolCall:
    """Translate a `tool.execution_start` into a call."""
    id, name, given = start["toolCallId"], start["toolName"], start.get("arguments") or {}
    arguments = given if isinstance(given, dict) else {"input": given}  # A patch comes as bare text.
    if start.get("mcpServerName") == HOST_SERVER:
        return ToolCall(id, str(start.get("mcpToolName", name)), arguments, "host")
    subject = next((str(arguments[key]) for key in _TITLE_KEYS if key in arguments), "")
    title = short_path(subject, workspace).strip().partition("\n")[0]
    return ToolCall(
        id, name, arguments, _CATEGORIES.get(name, "other"), title, _preview(name, arguments, title)
    )


def _preview(name: str, arguments: Message, title: str) -> Part:
    match name, arguments:
        case "bash" | "powershell", {"command": str(command)}:
            return command_preview(command)
        case "create", {"file_text": str(text)}:
            return diff_preview(title, "", text)
        case "edit", {"old_str": str(old), "new_str": str(new)}:
            return diff_preview(title, old, new)
        case "apply_patch", {"input": str(patch)}:
            return Part(patch, "text/x-diff")
    return arguments_preview(arguments)


def tool_result(completion: Message) -> ToolResult:
    """Translate a `tool.execution_complete` into a result."""
    match completion:
        case {"result": {"content": str(text)}} | {"error": {"message": str(text)}}:
            parts: tuple[Part, ...] = (Part(text),)
        case _:
            parts = ()
    match completion:
        case {"shellExecution": {"exitCode": code}}:  # To the CLI, a command that ran is a success.
            failed = code != 0
        case _:
            failed = not completion.get("success")
    return ToolResult(completion["toolCallId"], parts, failed)
