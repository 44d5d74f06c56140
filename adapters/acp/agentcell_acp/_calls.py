"""The translation of the protocol's tool calls and their results into what agentcell shows."""

import json
import re
import shlex
from dataclasses import replace
from typing import Any

from agentcell.driver import (
    HOST_SERVER,
    Ask,
    Category,
    Message,
    Part,
    Setup,
    ToolCall,
    ToolResult,
    arguments_preview,
    command_preview,
    content_part,
    diff_preview,
    permission_ask,
    short_path,
)

_CATEGORIES: dict[str, Category] = {
    "execute": "shell",
    **dict.fromkeys(("edit", "delete", "move"), "edit"),
    **dict.fromkeys(("read", "search"), "read"),
    "fetch": "web",
}
_VERBS = {"delete": "Delete", "move": "Move"}
_FOLDER_KEYS = ("dir_path", "workdir", "cwd")


class CallState:
    """All that an agent has said about one call.

    Each update carries only the fields that changed.
    """

    def __init__(self, id: str, setup: Setup) -> None:
        self.id = id
        self.status = "pending"
        self._setup = setup
        self._name = ""
        self._title = ""
        self._kind = "other"
        self._arguments: dict[str, Any] = {}
        self._paths: list[str] = []
        self._diffs: list[Part] = []
        self._content: list[object] = []
        self._output = ""

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "failed")

    def update(self, fields: Message) -> None:
        for field in fields.items():
            match field:
                case "status", str(status):
                    self.status = status
                case "kind", str(kind):
                    self._kind = kind
                case "title", str(title):
                    self._title = title
                case "name", str(name):
                    self._name = name
                case "rawInput", given if given:  # Any JSON, such as a patch as bare text.
                    self._arguments = self._arguments | (
                        given if isinstance(given, dict) else {"input": given}
                    )
                case "rawOutput", given if given:
                    self._output = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
                case "locations", [*locations]:
                    self._paths = [
                        self._short(str(at.get("path"))) for at in locations if isinstance(at, dict)
                    ]
                case "content", [*content]:
                    self._content = content
                    # The result replaces the content, but the step should go on showing its change.
                    self._diffs = [*filter(None, map(self._diff, content))] or self._diffs
        # Few agents name the tool. Many use its name as the title until they know a better one.
        self._name = self._name or (self._title if re.fullmatch(r"[\w.:/-]+", self._title) else self._kind)

    def call(self) -> ToolCall:
        category = _CATEGORIES.get(self._kind, "other")
        if category == "other" and (tool := self._host_tool()):
            return ToolCall(self.id, tool, self._arguments, "host")
        title, preview = self._title, arguments_preview(self._arguments)
        if category == "shell":
            preview = command_preview(title := self._command())
        elif category in ("edit", "read") and self._kind != "search":
            title = ", ".join(self._paths) or self._short(title)
        if self._diffs and category != "shell":
            preview = Part("\n".join(diff.text for diff in self._diffs), self._diffs[0].mime)
        return ToolCall(
            self.id, self._name, self._arguments, category, title.strip().partition("\n")[0], preview
        )

    def ask(self) -> Ask:
        call = self.call()
        folder = next((str(call.arguments[key]) for key in _FOLDER_KEYS if call.arguments.get(key)), "")
        elsewhere = call.category == "shell" and self._setup.workspace / folder != self._setup.workspace
        if not call.preview.text:
            told = [self._title, *(part.text for part in self._parts())]
            call = replace(call, preview=Part("\n\n".join(filter(None, told))))
        ask = permission_ask(call, self._short(folder) if elsewhere else "")
        return replace(ask, title=f"{_VERBS[self._kind]} {call.title}") if self._kind in _VERBS else ask

    def result(self) -> ToolResult:
        parts = (Part(self._output),) if self._output and not self._content else self._parts()
        return ToolResult(self.id, parts, self.status == "failed")

    def _parts(self) -> tuple[Part, ...]:
        parts = (content_part(item.get("content")) for item in self._content if isinstance(item, dict))
        return tuple(filter(None, parts))

    def _host_tool(self) -> str:
        """Return the bare name of a host tool.

        Agents join server and tool in many ways, none of them safe.
        """
        for server in sorted(self._setup.servers, key=len, reverse=True):  # `agentcell_x` is not the host.
            if found := re.fullmatch(rf"(?:mcp[_.:/-]+)?{server}(?:__|[_.:/-])([\w-]+)", self._name):
                return found[1] if server == HOST_SERVER else ""
        return ""

    def _command(self) -> str:
        match self._arguments:
            case {"command": str(program), "args": [*words]} if words:
                return f"{program} {shlex.join(map(str, words))}"
            case {"command": str(command)} | {"input": str(command)}:
                return command
            case {"command": [*words]}:
                return shlex.join(map(str, words))
        return self._title

    def _diff(self, item: object) -> Part | None:
        match item:
            case {"type": "diff", "path": str(path), "newText": str(new), **rest}:
                return diff_preview(self._short(path), str(rest.get("oldText") or ""), new)
        return None

    def _short(self, path: str) -> str:
        return short_path(path, self._setup.workspace)
