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
DEFAULTS = {"codex": "low", "copilot": None}
"""What those send by default that write the effort into their conversations, and so could keep it."""


def test_each_turn_of_a_conversation_is_asked_at_its_own_effort(make, model, provider):
    turns = {"high": "high", "medium": "medium"}
    if provider in DEFAULTS:
        turns[None] = DEFAULTS[provider]
    thread = make(model.driver(provider)).thread("main")
    for effort, sent in turns.items():
        assert notices(thread.run(f"PROMPT-{effort}", effort=effort)) == []
        assert SENT[provider](model.requests[-1].body) == sent
    assert "PROMPT-high" in model.requests[-1].text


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
