"""The real CLI, on replies that the API documents but a script cannot give."""

from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest

from agentcell import Usage
from agentcell.driver import ProviderError
from agentcell.testing import HTTPError, _messages
from agentcell_claude._turn import Turn
from support import notices


@pytest.fixture
def alter(monkeypatch):
    """Each `alter(old, new)` replaces text in one reply, in the order of the replies."""
    changes, events = [], _messages.events

    def altered(*arguments):
        old, new = changes.pop(0) if changes else ("", "")
        return (event.replace(old, new) for event in events(*arguments))

    monkeypatch.setattr(_messages, "events", altered)
    return lambda old="", new="": changes.append((old, new))


def test_an_answer_that_outgrows_one_reply_is_whole(model, make, alter):
    alter("end_turn", "max_tokens")
    model.script("The first ha", "lf and the second.")
    assert make().run("Go").text == "The first half and the second."


def test_a_refusal_and_the_change_of_model_are_told(model, make, alter):
    for _ in range(2):
        alter('"end_turn"', '"refusal", "stop_details": {"type": "refusal", "category": "cyber"}')
    model.script("Begun", "Begun again", "Answered.")
    result = make().run("Go")
    stopped, switched = notices(result)
    assert ("stopped the response" in stopped, "Switched to" in switched) == (True, True)
    assert (result.text, result.usage) == ("Answered.", Usage(300, 60))
    assert result.transcript.model == model.requests[-1].body["model"] != model.requests[0].body["model"]


def test_a_model_that_stands_in_for_a_failing_one_is_named(model, make):
    model.script(HTTPError(404, times=2), "Answered.")
    result = make().run("Go")
    assert ["Switched to" in notice for notice in notices(result)] == [True]
    assert result.transcript.model == model.requests[-1].body["model"] != model.requests[0].body["model"]


def test_a_compaction_is_told_counted_and_resumed(model, make, alter):
    alter()
    alter('"input_tokens": 100', '"input_tokens": 990000')
    model.script("One.", "Two.", "<summary>THE-SUMMARY</summary>", "Three.")
    thread = make().thread("main")
    *_, third = (thread.run("Go") for _ in range(3))
    assert ["summarised" in notice for notice in notices(third)] == [True]
    assert (third.text, third.usage) == ("Three.", Usage(200, 40))
    assert third.transcript.context == 120 / 1_000_000
    assert thread.run("Go", spawn=True).usage == Usage(100, 20)
    assert "THE-SUMMARY" in model.requests[-1].text


def test_the_limits_of_a_subscription_are_told(model, make, monkeypatch):
    def send_response(handler, status):
        send(handler, status)
        for name, value in limits.items():
            handler.send_header(f"anthropic-ratelimit-unified-{name}", value)

    send = BaseHTTPRequestHandler.send_response
    monkeypatch.setattr(BaseHTTPRequestHandler, "send_response", send_response)
    token = {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-made-up-token"}
    thread = make(replace(model.driver("claude"), credentials=token)).thread("main")
    limits = {"status": "allowed_warning", "5h-surpassed-threshold": "0.9", "5h-utilization": "0.93"}
    assert notices(thread.run("Go")) == ["The subscription is close to its limit."]
    limits = {"status": "rejected", "overage-status": "allowed"}
    assert ["extra usage" in notice for notice in notices(thread.run("Go"))] == [True]


@pytest.mark.parametrize(
    ("error", "reason"),
    [("overloaded", "model_unavailable"), ("rate_limit", "rate_limited"), ("billing_error", "unauthorized")],
)
def test_a_failure_without_a_status_goes_by_its_code(error, reason, tmp_path):
    turn = Turn(None, tmp_path)
    turn.translate({"type": "assistant", "error": error})
    with pytest.raises(ProviderError, match="Why") as failure:
        turn.outcome({"is_error": True, "terminal_reason": "api_error", "result": "Why"})
    assert failure.value.reason == reason
