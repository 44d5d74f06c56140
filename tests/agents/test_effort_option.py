"""The `effort` of an Agent, a call and a batch."""

import pytest

from agentcell import UsageError
from fake_provider import Fake
from support import notices, supervisors


def efforts(model):
    return [request.body["reasoning_effort"] for request in model.requests]


def test_a_call_replaces_the_agents_effort_and_only_a_change_needs_a_new_process(make, fake_model):
    thread = make(effort="low").thread("main")
    thread.run("FIRST-PROMPT")
    processes = supervisors()
    thread.run("Same", effort="low")
    assert supervisors() == processes
    assert notices(thread.run("Harder", effort="high")) == []
    thread.run("The provider's own", effort=None)
    assert efforts(fake_model) == ["low", "low", "high", None]
    assert "FIRST-PROMPT" in fake_model.requests[-1].text


@pytest.mark.parametrize(
    ("effort", "words"), [("max", "Use one of: low, high"), ("", "Use one of"), (3, "effort takes a level")]
)
def test_a_level_that_the_provider_lacks_is_refused_before_it_starts(make, fake_model, effort, words):
    with pytest.raises(UsageError, match=words):
        make().stream("Go", effort=effort)
    with pytest.raises(UsageError, match=words):
        make().map("Go", ["a"], effort=effort)


def test_a_provider_without_levels_refuses_any(make):
    with pytest.raises(UsageError, match="It has none"):
        make(Fake(), effort="low").stream("Go")


def test_a_batch_answer_is_reused_only_at_its_own_effort(make, fake_model):
    agent = make()
    for effort in (None, "low", "high", "low", None):
        agent.map("Describe it.", ["a"], effort=effort)
    assert efforts(fake_model) == [None, "low", "high"]
