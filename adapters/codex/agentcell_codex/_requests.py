"""The answers to what Codex asks of its client. Whatever cannot be shown to the person is refused."""

from collections.abc import Awaitable, Callable

from agentcell.driver import (
    Host,
    Message,
    ProviderError,
    RPCError,
    ToolCall,
    permission_ask,
    question_ask,
)
from agentcell_codex._tools import shell_call
from agentcell_codex._turn import Turn


class Requests:
    """The handler of one turn's requests.

    `tell` gets a message to the model, since an answer has no room for one.
    """

    def __init__(self, host: Host, turn: Turn, tell: Callable[[str], Awaitable[None]]) -> None:
        self._host = host
        self._turn = turn
        self._tell = tell
        self._asked: set[str] = set()

    async def answer(self, method: str, params: Message) -> Message:
        match method, params:
            case "item/commandExecution/requestApproval", {"itemId": str(id), "command": str(command)}:
                call = shell_call(id, command, params.get("cwd"), self._turn.workspace)
                return {"decision": await self._decide(call, call.arguments.get("cwd", ""))}
            case "item/fileChange/requestApproval", {"itemId": str(id)} if id in self._turn.running:
                call = self._turn.running[id]  # The request itself has no diff.
                return {"decision": await self._decide(call)}
            case "mcpServer/elicitation/request", _:
                if tool := self._mcp_call(params):
                    return {"action": await self._decide(tool), "content": {}}
                return {"action": "decline"}  # A server's own form.
            case "item/tool/requestUserInput", {"questions": list(questions)}:
                return {"answers": dict([await self._question(question) for question in questions])}
            case "account/chatgptAuthTokens/refresh", _:
                # Only the core can renew, and it has just found the token young enough.
                raise ProviderError("HTTP 401: ChatGPT no longer accepts this sign-in", "unauthorized")
        raise RPCError(f"{method} is not supported in this form.")

    async def _decide(self, call: ToolCall, folder: str = "") -> str:
        self._asked.add(call.id)
        answer = await self._host.ask(permission_ask(call, folder))
        if answer.allowed:
            return "accept"
        if answer.text:
            await self._tell(f"I denied that call of {call.name}. {answer.text}")
        return "decline"

    def _mcp_call(self, params: Message) -> ToolCall | None:
        """Return the call that a request for approval is about.

        It gives no id, only the tool and the arguments.
        """
        match params:
            case {"serverName": server, "_meta": {"codex_approval_kind": "mcp_tool_call", **meta}}:
                wanted = f"mcp__{server}__{meta.get('tool_name')}", meta.get("tool_params") or {}
                for call in self._turn.running.values():
                    if (call.name, call.arguments) == wanted and call.id not in self._asked:
                        return call
        return None

    async def _question(self, question: object) -> tuple[str, Message]:
        match question:
            case {"id": str(id), "question": str(title), **more}:
                answer = await self._host.ask(question_ask(title, more.get("options"), "request_user_input"))
                text = answer.text if answer.allowed else f"The user gave no answer. {answer.text}".strip()
                return id, {"answers": [text]}
        raise RPCError("A question needs an id and a text.")
