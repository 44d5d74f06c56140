"""Replies of a server that the scripted model does not give: unfinished, empty, malformed or refused."""

import json
from dataclasses import replace
from urllib.request import Request, urlopen

import pytest

from agentcell import RunError
from agentcell.testing import Call, Think
from agentcell_api import API

SSE = {"content-type": "text/event-stream"}


def streamed(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}] * bool(finish)
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    chunks = (json.dumps(head | {"choices": [{"index": 0, **choice}]}) for choice in choices)
    return 200, "".join(f"data: {chunk}\n\n" for chunk in chunks).encode(), SSE


@pytest.mark.parametrize(
    ("reply", "reason", "words", "requests"),
    [
        (streamed({"content": "The total is 12"}, finish="length"), "agent_error", "cut off", 1),
        (streamed({"content": "The"}, finish="content_filter"), "agent_error", "content filter", 1),
        (streamed({"content": ""}), "agent_error", "empty answer", 1),
        ((200, b"<html>Sign in</html>", {"content-type": "text/html"}), "model_unavailable", "", 3),
        ((404, {"error": "model 'm' not found"}), "agent_error", "'m' not found. Check the model's name", 1),
        ((400, {"error": {"message": "No tools"}}), "agent_error", "HTTP 400: No tools", 1),
        ((401, {"error": {"message": "Who?"}}), "unauthorized", "No key was sent", 1),
        ((429, {}, {"retry-after": "3600"}), "rate_limited", "once the limit has lifted", 1),
        ((429, {"error": {"code": "insufficient_quota"}}), "unauthorized", "plan and billing", 1),
    ],
)
def test_a_reply_that_is_no_answer_is_a_typed_failure(make, stand_in, reply, reason, words, requests):
    server = stand_in(lambda _: reply)
    with pytest.raises(RunError, match=words or "run it again") as failure:
        make(API(base_url=server.url)).run("Go")
    assert (failure.value.reason, len(server.requests)) == (reason, requests)


def test_a_stream_that_ends_early_but_cleanly_is_no_answer(make, stand_in, fake_model, on_each_wire):
    def cut_short(request):
        url = fake_model.url + request.path
        with urlopen(Request(url, request.body)) as reply:
            events = reply.read().split(b"\n\n")
        last = next(n for n, event in enumerate(events) if b"LAST" in event)
        return 200, b"\n\n".join([*events[:last], b""]), SSE

    fake_model.script(*["The total is 12 LAST"] * 3)
    with pytest.raises(RunError) as failure:
        make(replace(on_each_wire, base_url=stand_in(cut_short).url)).run("Go")
    assert (failure.value.reason, len(fake_model.requests)) == ("model_unavailable", 3)


def test_half_a_character_is_replaced_and_the_turn_is_kept(make, fake_model, on_each_wire):
    def echo(text: str) -> str:
        return text

    fake_model.script([Think("a\ud83d"), Call("echo", {"text": "b\ud83d"})], "c\ud83d \N{PENGUIN}")
    thread = make(on_each_wire, tools=[echo]).thread("main")
    assert thread.run("Go").text == "c\ufffd \N{PENGUIN}"
    assert thread.run("Again").text


def test_a_row_that_was_cut_off_has_no_answer(make, stand_in):
    choice = {"index": 0, "message": {"role": "assistant", "content": "12"}, "finish_reason": "length"}
    server = stand_in(
        lambda _: (
            200,
            {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]},
        )
    )
    result = make(API(base_url=server.url)).map("Add", ["a"])
    assert (result.values, len(result.errors)) == ([None], 1)


def test_malformed_arguments_go_back_to_the_model_and_a_reused_id_is_a_new_step(make, stand_in):
    def wipe(table: str = "all") -> None:
        wiped.append(table)

    def call(arguments):
        function = {"name": "wipe", "arguments": arguments}
        return streamed({"tool_calls": [{"index": 0, "id": "0", "function": function}]}, finish="tool_calls")

    wiped, good = [], '{"table": "a"}'
    replies = iter(
        [call('{"table": "a'), call("[1]"), call(good), call(good), streamed({"content": "Done."})]
    )
    server = stand_in(lambda _: next(replies))
    result = make(API(base_url=server.url), tools=[wipe]).run("Go")
    assert [step.result.is_error for step in result.transcript.steps] == [True, True, False, False]
    assert wiped == ["a", "a"]
    assert b"not one JSON object" in server.requests[1].body
