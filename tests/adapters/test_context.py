"""How full the context is, from each real CLI's wire."""

import re

import pytest

from agentcell import RunError, UsageReported
from agentcell.testing import Call, HTTPError, _chat, _gemini, _messages, _responses

SUBAGENTS = {
    "claude": Call("Agent", {"description": "Help", "prompt": "Look", "subagent_type": "general-purpose"}),
    "copilot": Call("task", {"agent_type": "task", "name": "aide", "description": "Help", "prompt": "Look"}),
}


def look() -> str:
    return "Seen."


@pytest.fixture
def reading(monkeypatch):
    """Makes a reply for which the model reports that many tokens read, in every API."""

    def reading(tokens, reply):
        def answer(_):
            monkeypatch.setattr(_messages, "INPUT_TOKENS", tokens)
            monkeypatch.setattr(_responses, "INPUT_TOKENS", tokens)
            monkeypatch.setitem(_chat._USAGE, "prompt_tokens", tokens)
            monkeypatch.setitem(_chat._USAGE, "total_tokens", tokens + 20)
            monkeypatch.setitem(_gemini._USAGE, "promptTokenCount", tokens)
            monkeypatch.setitem(_gemini._USAGE, "totalTokenCount", tokens + 20)
            return reply

        return answer

    return reading


def window(result):
    (size,) = set(
        re.findall(r'"(?:contextWindow|modelContextWindow|maxPromptTokens|size)":(\d+)', result.raw.stdout)
    )
    return int(size)


def test_the_context_is_that_of_the_latest_request_of_the_main_conversation(make, model, provider, reading):
    thread = make(model.driver(provider), tools=[look], approve="all").thread("main")
    model.script(reading(20_000, Call("look")), reading(60_000, Call("look")), reading(50_000, "Done."))
    result = thread.run("Go")
    assert (result.usage.input_tokens, result.transcript.context) == (130_000, 50_020 / window(result))
    percent = {"claude": 5, "codex": 11, "copilot": 39, "gemini": 5}[provider]
    assert f" 60 out · context {percent}% full · " in result.summary

    if provider in SUBAGENTS:  # The turn fails, so that the subagent's request is the last with tokens.
        model.script(reading(55_000, SUBAGENTS[provider]), reading(7000, "Found."), HTTPError(400))
        with pytest.raises(RunError) as failure:
            thread.run("Go on")
        failed = failure.value.result
        assert (failed.usage.input_tokens, failed.transcript.context) == (62_000, 55_020 / window(result))


def test_claude_counts_cached_tokens_and_those_that_come_at_the_end(make, model, monkeypatch):
    def event(name, send=_messages._event, **fields):
        if name == "message_start":
            fields["message"]["usage"] |= {"cache_read_input_tokens": 3000}
        if name == "message_delta":
            fields["usage"] |= {"cache_creation_input_tokens": 400, "input_tokens": 0}
        return send(name, **fields)

    monkeypatch.setattr(_messages, "_event", event)
    reports = [event for event in make(model.driver()).stream("Go") if isinstance(event, UsageReported)]
    assert [report.context_tokens for report in reports] == [3520]


@pytest.mark.parametrize("provider", ["claude", "codex"])
def test_the_window_of_a_model_that_the_cli_does_not_know_is_left_out(make, model, provider):
    thread = make(model.driver(provider), model="made-up-1").thread("main")
    for result in (thread.run("Go"), thread.run("Again")):
        assert window(result) > 0
        assert (result.transcript.context, "context" in result.summary) == (None, False)
