"""OpenAI's Responses API, as the scripted model speaks it."""

import json
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from agentcell.testing import _chat
from agentcell.testing._script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    ModelRequest,
    Think,
    server_event,
    words,
)

Item = dict[str, Any]

error = _chat.error  # OpenAI's two APIs fail alike.


def serves(request: ModelRequest) -> bool:
    return request.path.endswith("/responses")


def aside(request: ModelRequest) -> dict[str, Any] | None:
    if request.path.endswith("/responses/input_tokens"):
        return {"object": "response.input_tokens", "input_tokens": INPUT_TOKENS}
    return None


def tool_names(request: ModelRequest) -> list[str]:
    """Return the names of the offered tools. A tool in a namespace is named `namespace.tool`."""
    return list(_tools(request))


def events(request: ModelRequest, blocks: Iterator[str | Think | Call]) -> Iterator[str]:
    response = {"id": _id("resp"), "object": "response", "created_at": 0, "model": request.body.get("model")}
    stream = _streamed(request, blocks, response)
    if request.body.get("stream"):
        yield from stream
    else:
        deque(stream, maxlen=0)
        yield json.dumps(response)


def _streamed(request: ModelRequest, blocks: Iterator[str | Think | Call], response: Item) -> Iterator[str]:
    """Yield the events of a response, and complete it."""
    yield _event("created", response={**response, "status": "in_progress", "output": []})
    output: list[Item] = []
    for is_text, run in groupby(blocks, lambda block: isinstance(block, str)):
        if is_text:  # Text on both sides of a `Hold` is one message.
            yield from _message(map(str, run), output)
            continue
        for block in run:
            if isinstance(block, Think):
                yield from _reasoning(block, output)
            elif isinstance(block, Call):
                yield from _call(block, _tools(request).get(block.name), output)
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    response.update(status="completed", output=output, usage=usage)
    yield _event("completed", response=response)


def _message(texts: Iterable[str], output: list[Item]) -> Iterator[str]:
    yield _begin(output, type="message", id=_id("msg"), role="assistant", content=[])
    whole = ""
    for text in texts:
        whole += text
        for word in words(text):
            yield _delta(output, "output_text", word, content_index=0)
    yield _end(output, content=[{"type": "output_text", "text": whole, "annotations": []}])


def _reasoning(think: Think, output: list[Item]) -> Iterator[str]:
    yield _begin(output, type="reasoning", id=_id("rs"), summary=[])
    for word in words(think.text):
        yield _delta(output, "reasoning_summary_text", word, summary_index=0)
    yield _end(output, summary=[{"type": "summary_text", "text": think.text}])


def _call(call: Call, tool: Mapping[str, Any] | None, output: list[Item]) -> Iterator[str]:
    """Yield the events of a tool call.

    A custom tool takes free text, not JSON. A script gives that as the one argument `input`.
    """
    namespace, _, name = call.name.rpartition(".")
    head = {"call_id": _id("call"), "name": name, **({"namespace": namespace} if namespace else {})}
    if list(call.arguments) == ["input"] and (tool is None or tool.get("type") == "custom"):
        yield _begin(output, type="custom_tool_call", id=_id("ctc"), input="", **head)
        yield _end(output, input=call.arguments["input"])
    else:
        yield _begin(output, type="function_call", id=_id("fc"), arguments="", **head)
        yield _delta(output, "function_call_arguments", arguments := json.dumps(call.arguments))
        yield _end(output, arguments=arguments)


def _begin(output: list[Item], **item: Any) -> str:
    output.append(item)
    return _event("output_item.added", output_index=len(output) - 1, item=item)


def _delta(output: list[Item], kind: str, text: str, **place: int) -> str:
    return _event(
        f"{kind}.delta", output_index=len(output) - 1, item_id=output[-1]["id"], delta=text, **place
    )


def _end(output: list[Item], **content: Any) -> str:
    output[-1].update(content, status="completed")
    return _event("output_item.done", output_index=len(output) - 1, item=output[-1])


def _tools(request: ModelRequest) -> dict[str, Mapping[str, Any]]:
    """Return the offered tools by name. Newer models are offered them within the conversation."""
    offered = list(request.body.get("tools") or [])
    for item in request.body.get("input") or []:
        if isinstance(item, Mapping) and item.get("type") == "additional_tools":
            offered += item.get("tools", [])
    tools: dict[str, Mapping[str, Any]] = {}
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
