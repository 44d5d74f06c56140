"""The answers to what Copilot CLI asks of its client: permissions, and the model's questions."""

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
    permission_ask,
    question_ask,
    short_path,
)
from agentcell_copilot._session import OUTPUTS, SKILLS


class Permissions:
    """The handler of the CLI's requests, which passes them on to the host if they need a decision.

    As a server, the CLI asks about everything, even reads.
    """

    def __init__(self, host: Host, setup: Setup, calls: Mapping[str, ToolCall]) -> None:
        self._host = host
        self._workspace = setup.workspace
        self._readable = (setup.workspace, setup.home / SKILLS, setup.home / OUTPUTS)
        self._external = tuple(f"{name}-" for name in setup.servers if name != HOST_SERVER)
        self._calls = calls

    async def decide(self, request: Message) -> Message:
        """Return the decision on a `permissionRequest`."""
        if not self._is_free(request):
            answer = await self._host.ask(self._permission(request))
            if not answer.allowed:  # Without feedback, a rejection ends the turn.
                return {"kind": "reject", "feedback": f"The user denied this. {answer.text}".strip()}
        return {"kind": "approve-once"}

    async def serve(self, method: str, params: Message) -> Message:
        """Handle a JSON-RPC request of the CLI."""
        if method == "hooks.invoke":
            return {"output": self._hook(params)}
        if method != "userInput.request":
            raise RPCError(f"{method} is not supported.")
        question = str(params.get("question", ""))
        asking = (id for id, call in self._calls.items() if call.arguments.get("question") == question)
        ask = question_ask(question, params.get("choices"), "ask_user", next(asking, ""))
        answer = await self._host.ask(ask)
        text = answer.text if answer.allowed else f"The user declined to answer. {answer.text}".strip()
        return {"answer": text, "wasFreeform": text not in ask.choices}

    def _hook(self, params: Message) -> Message:
        """Answer a hook, so that the CLI asks about every tool of an external MCP server.

        Without that, it does not ask about a tool that says it only reads.
        """
        match params:
            case {"hookType": "preToolUse", "input": {"toolName": str(name)}} if name.startswith(
                self._external
            ):
                return {"permissionDecision": "ask"}
        return {}

    def _is_free(self, request: Message) -> bool:
        match request:
            case {"kind": "mcp", "serverName": server}:
                return bool(server == HOST_SERVER)  # The core asks about these itself.
            case {"managedApprovalRequired": True} | {"requestSandboxBypass": True}:
                return False  # An organisation's policy wants a person.
            case {"kind": "read", "path": str(path)} if Path(path).is_absolute():
                with suppress(OSError, RuntimeError, ValueError):
                    return any(map(Path(path).resolve().is_relative_to, self._readable))
        return False

    def _permission(self, request: Message) -> Ask:
        """Make the `Ask` for a permission request.

        The request says what will happen, so the card is made from it rather than from the call.
        """
        id = str(request.get("toolCallId", ""))
        call = self._calls.get(id) or ToolCall(id, str(request.get("kind", "a tool")))
        if not call.preview.text and request.get("kind") not in ("mcp", "hook"):
            call = replace(call, preview=arguments_preview(request))
        match request:
            case {"kind": "shell", "fullCommandText": str(command)}:
                call = replace(call, category="shell", preview=command_preview(command))
            case {"kind": "write", "fileName": str(path), "diff": str(diff)}:
                title, preview = short_path(path, self._workspace), Part(diff.strip("\n"), "text/x-diff")
                call = replace(call, category="edit", title=title, preview=preview)
            case {"kind": "mcp" | "hook", "toolName": str(name)} if id not in self._calls:
                arguments = (
                    given if isinstance(given := request.get("toolArgs", request.get("args")), dict) else {}
                )
                call = replace(call, name=name, arguments=arguments, preview=arguments_preview(arguments))
            case {"kind": "read", "path": str(path)}:
                call = replace(call, category="read", title=path)
            case {"kind": "url", "url": str(url)}:
                call = replace(call, category="web", preview=Part(url))
        if id and id not in self._calls:  # A subagent's request comes before its step.
            self._host.emit(call)
        ask = permission_ask(call)
        if request.get("requestSandboxBypass"):
            return replace(ask, title=f"{ask.title}, outside Copilot's own sandbox")
        return ask
