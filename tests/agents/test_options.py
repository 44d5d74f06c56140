"""Which signature takes an option, how a call's meet the Agent's, and what is refused before a start."""

import math

import pytest

from agentcell import Agent, Skill, UnknownProviderError, UnsupportedProviderError, UsageError
from fake_provider import Fake


def test_a_call_overrides_appends_and_merges_and_leaves_the_agent_as_it_was(fake_model, make, tmp_path):
    def told():
        marks = ("AGENT-RULE", "CALL-RULE", "AGENT-SKILL", "CALL-SKILL", "CALL-FOLDER")
        return fake_model.requests[-1].body["model"], [
            mark for mark in marks if mark in fake_model.requests[-1].text
        ]

    (other := tmp_path / "other").mkdir()
    (other / "AGENTS.md").write_text("CALL-FOLDER")
    agent = make(
        model="agent-model",
        instructions="AGENT-RULE",
        skills=[Skill("one", "AGENT-SKILL", "")],
        metadata={"a": 1, "b": 1},
        approve="deny",
    )
    thread = agent.thread("main")
    result = thread.run(
        "Hello",
        model="call-model",
        instructions="CALL-RULE",
        skills=[Skill("two", "CALL-SKILL", "")],
        metadata={"b": 2},
        approve="all",
        workspace=other,
    )
    assert told() == ("call-model", ["CALL-RULE", "AGENT-SKILL", "CALL-SKILL", "CALL-FOLDER"])
    assert result.metadata == thread.turns[0].metadata == {"a": 1, "b": 2}
    assert result.transcript.started.approve == "all"

    result = agent.run("Hello")
    assert told() == ("agent-model", ["AGENT-RULE", "AGENT-SKILL"])
    assert (result.metadata, result.transcript.started.approve) == ({"a": 1, "b": 1}, "deny")


def test_none_lifts_a_model_or_a_timeout_and_an_empty_value_clears(make):
    servers = {"one": {"command": "true"}}
    agent = make(Fake(model="drivers"), model="agents", timeout=1e-9, mcp=servers, approve="deny")

    def run(**options):
        result = agent.run("Hello", timeout=None, **options)
        assert result.transcript.started.approve == "deny"
        return result.model, [service.name for service in result.services if service.kind == "mcp"]

    assert run(mcp=None, approve=None) == ("agents", ["one"])
    assert run(model=None, mcp={}) == ("drivers", [])
    assert run(mcp={"two": {"command": "true"}}) == ("agents", ["two"])


def test_relative_paths_stay_where_they_were_given(fake_model, make, workspace, tmp_path, monkeypatch):
    (workspace / "tidy").mkdir()
    (workspace / "tidy" / "SKILL.md").write_text("---\ndescription: Tidy up\n---")
    (workspace / "servers.json").write_text('{"one": {"command": "true"}}')
    monkeypatch.chdir(workspace)
    agent = make(workspace=".", skills="tidy", mcp="servers.json")
    monkeypatch.chdir(tmp_path)
    assert [service.name for service in agent.run("Hello").services] == ["fakechat", "work", "one", "tidy"]


circle = {}
circle["again"] = circle


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modle": "x"}, "no option modle=. Use model"),
        ({"approve": "yes"}, "is no mode"),
        ({"approve": True}, "is no mode"),
        ({"timeout": 0}, "is no time"),
        ({"timeout": "9"}, "is no time"),
        ({"timeout": math.nan}, "is no time"),
        ({"model": 5}, "model takes"),
        ({"workspace": 5}, "workspace takes"),
        ({"instructions": ["Be brief."]}, "instructions takes text"),
        ({"skills": 5}, "skills takes"),
        ({"metadata": "x"}, "metadata takes a dict"),
        ({"metadata": circle}, "metadata cannot be stored"),
        ({"metadata": {"a": "\ud800"}}, "metadata cannot be stored"),
    ],
)
def test_a_wrong_option_is_refused_in_both_scopes(make, options, message):
    with pytest.raises(UsageError, match=message):
        make(**options)
    with pytest.raises(UsageError, match=message):
        make().stream("Hello", **options)


@pytest.mark.parametrize("name", ["opus\ud800", "opus\0", "opus\N{ZERO WIDTH SPACE}"])
def test_a_model_that_no_provider_could_be_given_is_refused(make, name):
    with pytest.raises(UsageError, match="invisible character"):
        make().stream("Hello", model=name)


def test_a_workspace_that_no_provider_could_be_given_is_refused(make, tmp_path):
    (folder := tmp_path / "caf\udce9").mkdir()
    with pytest.raises(UsageError, match="is not UTF-8"):
        make().stream("Hello", workspace=folder)


@pytest.mark.parametrize("name", ["tools", "store", "boundary", "keep_alive"])
def test_a_call_refuses_what_belongs_to_the_agent(make, name):
    with pytest.raises(UsageError, match=f"{name}= belongs to the Agent"):
        make().thread("main").stream("Hello", **{name: None})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": int}, "belongs to a call"),
        ({"store": "threads.db"}, r"store=SQLStore\('threads.db'\)"),
        ({"keep_alive": None}, "is no time"),
        ({"boundary": "moat"}, "no boundary"),
        ({"tools": ["weather"]}, "tools takes functions"),
    ],
)
def test_an_agent_refuses(options, message):
    with pytest.raises(UsageError, match=message):
        Agent("claude", **options)


@pytest.mark.parametrize(
    ("driver", "error"),
    [("clod", UnknownProviderError), ("antigravity", UnsupportedProviderError), (Fake, UsageError)],
)
def test_a_provider_must_exist(driver, error):
    with pytest.raises(error):
        Agent(driver)


def test_without_a_store_an_agent_has_no_memory_and_no_threads(fake_model, make, home):
    agent = make(store=None)
    agent.run("FIRST-PROMPT")
    agent.run("Second")
    assert "FIRST-PROMPT" not in fake_model.requests[-1].text
    assert not list(home.rglob("*.db"))
    with pytest.raises(UsageError, match="Threads need a store"):
        agent.thread("main")
