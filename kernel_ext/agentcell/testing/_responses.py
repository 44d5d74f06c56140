"""OpenAI's Responses API."""

import json
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from agentcell.testing._script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    ModelRequest,
    Think,
    server_event,
    words,
)


def serves(request: ModelRequest) -> bool:
    return request.path.endswith("/responses")


def aside(request: ModelRequest) -> dict[str, Any] | None:
    if request.path.endswith("/responses/input_tokens"):
        return {"object": "response.input_tokens", "input_tokens": INPUT_TOKENS}
    return None


def tool_names(request: ModelRequest) -> list[str]:
    """A tool in a namespace is named `namespace.tool`."""
    return list(_tools(request))


def error(status: int, message: str) -> dict[str, Any]:
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def events(request: ModelRequest, blocks: Iterator[str | Think | Call]) -> Iterator[str]:
    response = {"id": _id("resp"), "object": "response", "created_at": 0, "model": request.body.get("model")}
    yield _event("created", response={**response, "status": "in_progress", "output": []})
    output: list[dict[str, Any]] = []
    for index, block in enumerate(blocks):
        item, content, deltas = _item(block, request)
        yield _event("output_item.added", output_index=index, item=item)
        for name, fields in deltas:
            yield _event(name, output_index=index, item_id=item["id"], **fields)
        output.append({**item, **content, "status": "completed"})
        yield _event("output_item.done", output_index=index, item=output[-1])
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield _event("completed", response={**response, "status": "completed", "output": output, "usage": usage})


def _item(
    block: str | Think | Call, request: ModelRequest
) -> tuple[dict[str, Any], dict[str, Any], list[tuple[str, dict[str, Any]]]]:
    """An output item while it is empty, what it holds in the end, and the events that fill it."""
    match block:
        case Think(text):
            return (
                {"type": "reasoning", "id": _id("rs"), "summary": []},
                {"summary": [{"type": "summary_text", "text": text}]},
                [("reasoning_summary_text.delta", {"summary_index": 0, "delta": w}) for w in words(text)],
            )
        case Call(name, arguments):
            namespace, _, bare = name.rpartition(".")
            call = {"call_id": _id("call"), "name": bare, **({"namespace": namespace} if namespace else {})}
            if _takes_text(block, _tools(request).get(name)):
                item = {"type": "custom_tool_call", "id": _id("ctc"), **call, "input": ""}
                return item, {"input": arguments["input"]}, []
            item = {"type": "function_call", "id": _id("fc"), **call, "arguments": ""}
            text = json.dumps(arguments)
            return item, {"arguments": text}, [("function_call_arguments.delta", {"delta": text})]
        case _:
            return (
                {"type": "message", "id": _id("msg"), "role": "assistant", "content": []},
                {"content": [{"type": "output_text", "text": block, "annotations": []}]},
                [("output_text.delta", {"content_index": 0, "delta": word}) for word in words(block)],
            )


def _takes_text(call: Call, tool: Mapping[str, Any] | None) -> bool:
    """A custom tool takes free text, not JSON. A script gives that as the one argument `input`."""
    return list(call.arguments) == ["input"] and (tool is None or tool.get("type") == "custom")


def _tools(request: ModelRequest) -> dict[str, Mapping[str, Any]]:
    """The offered tools by name. Newer models are offered them within the conversation."""
    offered = list(request.body.get("tools") or [])
    for item in request.body.get("input") or []:
        if isinstance(item, Mapping) and item.get("type") == "additional_tools":
            offered += item.get("tools", [])
    tools = {}
    for tool in offered:
        if tool.get("type") == "namespace":
            tools |= {f"{tool['name']}.{member['name']}": member for member in tool["tools"]}
        elif "name" in tool:
            tools[tool["name"]] = tool
    return tools


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _event(name: str, **fields: Any) -> str:
    return server_event({"type": f"response.{name}", **fields}, f"response.{name}")
