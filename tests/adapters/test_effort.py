"""The effort in each real CLI's requests to the model."""

from dataclasses import replace

import pytest

from agentcell import UsageError
from support import notices

SENT = {
    "claude": lambda body: body.get("output_config", {}).get("effort"),
    "codex": lambda body: body["reasoning"].get("effort"),
    "copilot": lambda body: body.get("reasoning_effort"),
    "gemini": lambda body: body["generationConfig"]["thinkingConfig"].get("thinkingLevel", "").lower(),
}


def test_each_turn_of_a_conversation_is_asked_at_its_own_effort(make, model, provider):
    thread = make(model.driver(provider), effort="medium").thread("main")
    results = [thread.run("FIRST-PROMPT"), thread.run("Again", effort="low")]
    assert [SENT[provider](request.body) for request in model.requests] == ["medium", "low"]
    assert "FIRST-PROMPT" in model.requests[-1].text
    assert [notices(result) for result in results] == [[], []]


@pytest.mark.parametrize("provider", ["codex", "copilot"])  # These write the effort into their conversations.
def test_an_effort_does_not_outlast_the_call_that_gave_it(make, model, provider):
    thread = make(model.driver(provider)).thread("main")
    for effort in (None, "xhigh", None):
        thread.run("Go", effort=effort)
    default, *later = (SENT[provider](request.body) for request in model.requests)
    assert later == ["xhigh", default]


@pytest.mark.parametrize(
    ("provider", "name", "effort", "sent", "words"),
    [
        ("claude", "claude-haiku-4-5", "low", None, "lacks the effort low, so Claude Code sends none"),
        ("claude", "claude-sonnet-4-6", "xhigh", "high", "lacks the effort xhigh, so Claude Code uses high"),
        ("gemini", "gemini-2.5-pro", "low", "", "no thinking levels for gemini-2.5-pro"),
    ],
)
def test_an_effort_that_the_cli_holds_back_gets_a_notice(make, model, provider, name, effort, sent, words):
    (notice,) = notices(make(model.driver(provider)).run("Go", model=name, effort=effort))
    assert (SENT[provider](model.requests[-1].body), words in notice) == (sent, True)


def test_claudes_flag_cannot_override_the_effort(make, model):
    with pytest.raises(UsageError, match="given twice"):
        make(replace(model.driver("claude"), args=["--effort=high"])).run("Go", effort="low")
