"""Anthropic's Messages API, as the scripted model speaks it."""

import json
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

_SIGNATURE = "c2NyaXB0ZWQ="


def serves(request: ModelRequest) -> bool:
    return request.path.endswith("/v1/messages")


def aside(request: ModelRequest) -> dict[str, Any] | None:
    return {"input_tokens": INPUT_TOKENS} if request.path.endswith("/v1/messages/count_tokens") else None


def tool_names(request: ModelRequest) -> list[str]:
    return [tool["name"] for tool in request.body.get("tools", [])]


def error(status: int, message: str) -> dict[str, Any]:
    kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def events(request: ModelRequest, blocks: Iterator[str | Think | Call]) -> Iterator[str]:
    head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message: dict[str, Any] = {**head, "model": request.body.get("model"), "content": []}
    if request.body.get("stream"):
        yield from _streamed(message, blocks)
    else:
        content = [_whole(block) for block in blocks]
        stop = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        yield json.dumps({**message, "content": content, "stop_reason": stop, "usage": usage})


def _whole(block: str | Think | Call) -> dict[str, Any]:
    start, _ = _content(block)
    match block:
        case Think(text):
            return {**start, "thinking": text, "signature": _SIGNATURE}
        case Call(_, arguments):
            return {**start, "input": dict(arguments)}
        case _:
            return {**start, "text": block}


def _streamed(message: dict[str, Any], blocks: Iterator[str | Think | Call]) -> Iterator[str]:
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 0}
    yield _event("message_start", message={**message, "usage": usage})
    stop = "end_turn"
    for index, block in enumerate(blocks):
        start, deltas = _content(block)
        yield _event("content_block_start", index=index, content_block=start)
        for delta in deltas:
            yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
        stop = "tool_use" if isinstance(block, Call) else stop
    yield _event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": OUTPUT_TOKENS})
    yield _event("message_stop")


def _content(block: str | Think | Call) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    match block:
        case Think(text):
            thoughts = [{"type": "thinking_delta", "thinking": word} for word in words(text)]
            signature = {"type": "signature_delta", "signature": _SIGNATURE}
            return {"type": "thinking", "thinking": ""}, [*thoughts, signature]
        case Call(name, arguments):
            start = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": {}}
            return start, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]
        case _:
            deltas = [{"type": "text_delta", "text": word} for word in words(block)]
            return {"type": "text", "text": ""}, deltas


def _event(name: str, **fields: Any) -> str:
    return server_event({"type": name, **fields}, name)
