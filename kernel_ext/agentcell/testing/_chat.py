"""OpenAI's Chat Completions API, as the scripted model speaks it."""

import json
import time
import uuid
from collections.abc import Iterator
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

_USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def serves(request: ModelRequest) -> bool:
    return request.path.endswith("/chat/completions")


def aside(request: ModelRequest) -> None:
    """Return nothing, since this API has no other requests."""


def tool_names(request: ModelRequest) -> list[str]:
    return [tool[tool["type"]]["name"] for tool in request.body.get("tools") or []]


def error(status: int, message: str) -> dict[str, Any]:
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def events(request: ModelRequest, blocks: Iterator[str | Think | Call]) -> Iterator[str]:
    head = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "created": int(time.time()),
        "model": request.body.get("model"),
    }
    if request.body.get("stream"):
        yield from _chunks({**head, "object": "chat.completion.chunk"}, blocks)
    else:
        choice = _whole_choice(list(blocks))
        yield json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": _USAGE})


def _chunks(head: dict[str, Any], blocks: Iterator[str | Think | Call]) -> Iterator[str]:
    def chunk(finish: str | None = None, **delta: Any) -> str:
        return server_event({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk(role="assistant")
    calls = 0
    for block in blocks:
        match block:
            case Think(text):  # Not in OpenAI's own replies, but where compatible servers put reasoning.
                yield from (chunk(reasoning_content=word) for word in words(text))
            case Call():
                yield chunk(tool_calls=[{"index": calls, **_tool_call(block)}])
                calls += 1
            case _:
                yield from (chunk(content=word) for word in words(block))
    yield chunk("tool_calls" if calls else "stop")
    yield server_event({**head, "choices": [], "usage": _USAGE})
    yield "data: [DONE]\n\n"


def _whole_choice(blocks: list[str | Think | Call]) -> dict[str, Any]:
    text = "".join(block for block in blocks if isinstance(block, str))
    message: dict[str, Any] = {"role": "assistant", "content": text or None}
    if thoughts := "".join(block.text for block in blocks if isinstance(block, Think)):
        message["reasoning_content"] = thoughts
    if calls := [_tool_call(block) for block in blocks if isinstance(block, Call)]:
        message["tool_calls"] = calls
    return {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}


def _tool_call(call: Call) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(dict(call.arguments))}
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
