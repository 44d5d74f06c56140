"""What Copilot CLI asks of its client: permissions, and the answers to the model's questions."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agentcell.driver import (
    HOST_SERVER,
    Ask,
    Host,
    Message,
    Part,
    RPCError,
    Setup,
    ToolCall,
    arguments_preview,
    command_preview,
)
from agentcell_copilot._session import OUTPUTS, SKILLS
from agentcell_copilot._tools import short_path


class Permissions:
    """As a server, the CLI asks about everything, even reads. This passes on what needs a decision."""

    def __init__(self, host: Host, setup: Setup, calls: Mapping[str, ToolCall]) -> None:
        self._host = host
        self._workspace = setup.workspace
        self._readable = (setup.workspace, setup.home / SKILLS, setup.home / OUTPUTS)
        self._calls = calls

    async def decide(self, request: Message) -> Message:
        """The decision on a `permissionRequest`."""
        if not self._is_free(request):
            answer = await self._host.ask(self._permission(request))
            if not answer.allowed:  # Without feedback, a rejection ends the turn.
                return {"kind": "reject", "feedback": f"The user denied this. {answer.text}".strip()}
        return {"kind": "approve-once"}

    async def serve(self, method: str, params: Message) -> Message:
        """Handle a JSON-RPC request of the CLI."""
        if method != "userInput.request":
            raise RPCError(f"{method} is not supported.")
        question, offered = str(params.get("question", "")), params.get("choices")
        choices = tuple(map(str, offered)) if isinstance(offered, list) else ()
        asking = (id for id, call in self._calls.items() if call.arguments.get("question") == question)
        ask = Ask("question", question, tool="ask_user", call_id=next(asking, ""), choices=choices)
        answer = await self._host.ask(ask)
        text = answer.text if answer.allowed else f"The user declined to answer. {answer.text}".strip()
        return {"answer": text, "wasFreeform": text not in choices}

    def _is_free(self, request: Message) -> bool:
        match request:
            case {"kind": "mcp", "serverName": server}:
                return bool(server == HOST_SERVER)  # The core asks about these itself.
            case {"managedApprovalRequired": True}:  # An organisation's policy wants a person.
                return False
            case {"kind": "read", "path": str(path)} if Path(path).is_absolute():
                with suppress(OSError, RuntimeError, ValueError):
                    return any(map(Path(path).resolve().is_relative_to, self._readable))
        return False

    def _permission(self, request: Message) -> Ask:
        """The request says what will happen, so the card is made from it rather than from the call."""
        id = str(request.get("toolCallId", ""))
        call = self._calls.get(id) or ToolCall(id, str(request.get("kind", "a tool")))
        preview = call.preview if call.preview.text else arguments_preview(request)
        ask = Ask("permission", f"Use {call.name}", preview, call.name, call.category, call.arguments, id)
        match request:
            case {"kind": "shell", "fullCommandText": str(command)}:
                return replace(
                    ask, title="Run this command", category="shell", preview=command_preview(command)
                )
            case {"kind": "write", "fileName": str(path), "diff": str(diff)}:
                title = f"Change {short_path(path, self._workspace)}"
                return replace(
                    ask, title=title, category="edit", preview=Part(diff.strip("\n"), "text/x-diff")
                )
            case {"kind": "read", "path": str(path)}:
                return replace(ask, title=f"Read {path}", category="read")
            case {"kind": "url", "url": str(url)}:
                return replace(ask, title=f"Fetch {url}", category="web", preview=Part(url))
            case {"kind": "mcp"}:
                return replace(ask, preview=call.preview)
        return ask
