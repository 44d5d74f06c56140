"""Google's Gemini API, as the scripted model speaks it. Vertex AI has the same one."""

import json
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

_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
_USAGE = {
    "promptTokenCount": INPUT_TOKENS,
    "candidatesTokenCount": OUTPUT_TOKENS,
    "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
}


def serves(request: ModelRequest) -> bool:
    is_from_cli = request.headers.get("user-agent", "").startswith("GeminiCLI")
    return _streams(request) or (request.path.endswith(":generateContent") and not is_from_cli)


def _streams(request: ModelRequest) -> bool:
    return request.path.endswith(":streamGenerateContent")


def aside(request: ModelRequest) -> dict[str, Any] | None:
    if request.path.endswith(":countTokens"):
        return {"totalTokens": INPUT_TOKENS}
    if request.path.endswith(":generateContent"):
        # Before each turn, Gemini CLI has a small model rate the task, and picks a model by the score.
        rating = {"complexity_reasoning": "Scripted.", "complexity_score": 1}
        return _response({"text": json.dumps(rating)}, finishReason="STOP")
    return None


def tool_names(request: ModelRequest) -> list[str]:
    groups = request.body.get("tools", [])
    return [function["name"] for group in groups for function in group.get("functionDeclarations", [])]


def error(status: int, message: str) -> dict[str, Any]:
    return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}}


def events(request: ModelRequest, blocks: Iterator[str | Think | Call]) -> Iterator[str]:
    if not _streams(request):
        whole = _response(*(part for block in blocks for part in _parts(block)), finishReason="STOP")
        yield json.dumps({**whole, "usageMetadata": _USAGE})
        return
    for block in blocks:
        yield from (server_event(_response(part)) for part in _parts(block))
    yield server_event({**_response({"text": ""}, finishReason="STOP"), "usageMetadata": _USAGE})


def _parts(block: str | Think | Call) -> list[dict[str, Any]]:
    match block:
        case Think(text):
            return [{"text": text, "thought": True}]  # The API sends each summary of thought whole.
        case Call(name, arguments):
            return [{"functionCall": {"name": name, "args": dict(arguments)}}]
        case _:
            return [{"text": word} for word in words(block)]


def _response(*parts: dict[str, Any], **fields: str) -> dict[str, Any]:
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}
