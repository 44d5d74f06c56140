"""The real CLI, on replies that the API documents but a script cannot give."""

import json
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import anyio
import pytest

from agentcell import RunError, Usage
from agentcell.testing import Call, HTTPError, Think, _responses
from agentcell_codex._turn import Turn
from support import notices


@pytest.fixture
def alter(monkeypatch):
    """Each `alter(change)` passes the events of one reply through a function, in the order of the replies."""
    changes, events = [], _responses.events

    def altered(*arguments):
        return map(changes.pop(0) if changes else str, events(*arguments))

    monkeypatch.setattr(_responses, "events", altered)
    return changes.append


def test_a_full_context_after_a_retry_is_not_blamed_on_the_network(model, make, alter):
    failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
    alter(lambda _: f"data: {json.dumps(failed)}\n\n")
    model.script(HTTPError(500, times=1), "Lost.")
    with pytest.raises(RunError, match="context window") as failure:
        make(model.driver("codex")).run("Go")
    assert failure.value.reason == "agent_error"


def test_a_bad_request_gives_its_message_even_if_an_earlier_one_was_retried(model, make):
    model.script(HTTPError(500, times=1), Call("sleep", {"duration_ms": 1}), HTTPError(400))
    with pytest.raises(RunError) as failure:
        make(model.driver("codex")).run("Go")
    assert (failure.value.reason, str(failure.value)) == ("agent_error", "A scripted failure")


def test_a_compaction_is_told_counted_and_resumed(model, make, alter):
    alter(lambda event: event.replace('"total_tokens": 120', '"total_tokens": 990000'))
    model.script("One.", "THE-SUMMARY", "Two.")
    thread = make(model.driver("codex")).thread("main")
    _, second = (thread.run("Go") for _ in range(2))
    assert ["summarised" in notice for notice in notices(second)] == [True]
    assert (second.text, second.usage) == ("Two.", Usage(200, 40))
    assert thread.run("Go", spawn=True).usage == Usage(100, 20)
    assert "THE-SUMMARY" in model.requests[-1].text


def test_warnings_are_told_once_and_reasoning_needs_no_deltas(model, make, alter, monkeypatch):
    def send_response(handler, status):
        send(handler, status)
        handler.send_header("x-codex-primary-used-percent", "96")

    send = BaseHTTPRequestHandler.send_response
    monkeypatch.setattr(BaseHTTPRequestHandler, "send_response", send_response)
    alter(lambda event: ": dropped\n\n" if '"delta"' in event else event)
    model.script([Think("Hmm."), "One."], "Two.")
    thread = make(replace(model.driver("codex"), model="unlisted")).thread("main")
    unlisted, *rest = (entry.text for entry in thread.run("Go").transcript)
    assert "`unlisted` not found" in unlisted
    assert rest == ["Hmm.", "One.", "The subscription is close to its limit."]
    assert notices(thread.run("Go")) == []


@pytest.mark.parametrize(
    ("status", "code", "reason"),
    [
        ("interrupted", "tooManyDenials", "agent_error"),
        ("failed", "flexUnavailable", "model_unavailable"),
        ("failed", "policyCapacityUnavailable", "model_unavailable"),
    ],
)
def test_a_turn_that_ends_with_an_error_has_failed(status, code, reason, tmp_path):
    async def end():
        turn = Turn(None, tmp_path, 0, set())
        turn.translate("turn/completed", {"turn": {"status": status, "error": error}})
        return turn.failure

    error = {"message": "Why", "codexErrorInfo": code}
    failure = anyio.run(end)
    assert (str(failure), failure.reason) == ("Why", reason)
