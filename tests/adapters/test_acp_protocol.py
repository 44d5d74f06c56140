"""The corners of the protocol, played by a small agent, and the driver's checks on its arguments."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from agentcell import RunError, Usage, UsageError
from agentcell.driver import Task
from agentcell.errors import NotInstalledError
from agentcell_acp import ACP

AGENT = Path(__file__).with_name("acp_player.py")
END = {"result": {"stopReason": "end_turn"}}
ONCE = [{"kind": "allow_once", "optionId": "yes"}, {"kind": "reject_once", "optionId": "no"}]


def playing(*prompts, script=None, **options):
    plays = json.dumps({"session/prompt": prompts, **(script or {})})
    return ACP([sys.executable, AGENT], env={"SCRIPT": plays}, **options)


def update(type, session="s", **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": type, **fields}}
    return {"method": "session/update", "params": params}


def say(text, session="s"):
    return update("agent_message_chunk", session, content={"type": "text", "text": text})


def permission(options=ONCE, **call):
    params = {"sessionId": "s", "toolCall": {"toolCallId": "c", **call}, "options": options}
    return {"id": "p", "method": "session/request_permission", "params": params}


def received(result):
    return [json.loads(line) for line in result.raw.stderr.splitlines()]


def outcomes(result):
    return [message["result"]["outcome"] for message in received(result) if message.get("id") == "p"]


def look() -> str:
    return "Seen."


def test_unknown_and_misshapen_messages_are_passed_over(make):
    odd = [None, 5, "text", [None, 5, {"content": 5}, {"type": "diff"}], {"text": 5}]
    fields = ("content", "entries", "title", "kind", "status", "rawInput", "locations", "messageId")
    fields += ("name", "rawOutput", "configOptions")
    types = ("agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update", "new_kind")
    noise = [update(type, toolCallId="c", **dict.fromkeys(fields, value)) for type in types for value in odd]
    requests = [{"id": "t", "method": "terminal/create"}, "wait", permission(options=None), "wait"]
    others = [{"method": "session/update", "params": [1]}, say("Of a subagent.", session="other")]
    result = make(playing([*noise, *requests, *others, say("Whole."), {"result": None}])).run("Go")
    assert result.text == "Whole."
    assert received(result)[-2]["error"]["code"] == -32601
    assert outcomes(result) == [{"outcome": "cancelled"}]


def test_the_latest_usage_update_of_the_session_is_the_context(make):
    sizes = [update("usage_update", used=used, size=200) for used in (150, 84, "many")]
    other = update("usage_update", "other", used=1, size=200)
    result = make(playing([*sizes, other, END])).run("Go")
    assert (result.transcript.context, result.usage) == (0.42, None)


def test_plans_results_and_usage_are_translated(make):
    entries = [{"content": "Load", "status": "completed"}, {"content": "Plot", "status": "new"}, 5]
    image = {"type": "content", "content": {"type": "image", "mimeType": "image/png", "data": "UE5H"}}
    call = update("tool_call", toolCallId="c", kind="execute", rawInput={"command": ["echo", "a b"]})
    done = update("tool_call_update", toolCallId="c", status="completed", content=[image])
    usage = {"inputTokens": 1, "cachedReadTokens": 20, "outputTokens": 3, "thoughtTokens": 40}
    end = {"result": {"stopReason": "max_tokens", "usage": usage}}
    result = make(playing([update("plan", entries=entries), call, done, end])).run("Go")
    plan, step, notice = result.transcript
    assert plan.tasks == (Task("Load", "completed"), Task("Plot"))
    assert (step.call.preview.text, step.result.parts[0].data) == ("echo 'a b'", b"PNG")
    assert "limit on tokens" in notice.text
    assert result.usage == Usage(21, 43, 20)


def test_tokens_that_the_total_leaves_out_are_part_of_the_input_and_the_output(make):
    usage = {"inputTokens": 100, "cachedReadTokens": 80, "outputTokens": 3, "thoughtTokens": 2}
    end = {"result": {"stopReason": "end_turn", "usage": {**usage, "totalTokens": 103}}}
    assert make(playing([end])).run("Go").usage == Usage(100, 3, 80)


def test_notices_summaries_and_a_change_of_model_are_shown(make):
    option = {"id": "m", "name": "Model", "category": "model", "type": "select", "options": []}
    play = [
        update("notice", severity="warning", title="Quota low", description="Using a smaller model."),
        update("config_option_update", configOptions=[{**option, "currentValue": "small"}]),
        update("compaction_update", compactionId="1", status="in_progress"),
        update("compaction_update", compactionId="1", status="completed"),
    ]
    result = make(playing([*play, END], model="big")).run("Go")
    quota, summary = result.transcript
    assert (quota.text, result.transcript.model) == ("Quota low: Using a smaller model.", "small")
    assert "summarised" in summary.text
    assert set(received(result)[0]["params"]["clientCapabilities"]["session"]) == {"notices", "compaction"}


def test_a_notice_does_not_end_a_message_but_another_prompt_does(make):
    interrupted = [say("One "), update("notice", title="Slow"), say("two."), END]
    assert make(playing(interrupted)).run("Go").text == "One two."
    denied = [permission(kind="execute", title="rm"), "wait", say("I may not."), END]
    agent = make(playing(denied, [say("Then this."), END]), approve=lambda request: request.deny("Use ls."))
    assert agent.run("Go").text == "Then this."


def test_a_late_name_and_a_raw_output_are_shown(make):
    call = update("tool_call", toolCallId="c", title="Counting rows", name=None)
    done = update("tool_call_update", toolCallId="c", name="count", status="completed", rawOutput={"rows": 3})
    (step,) = make(playing([call, done, END])).run("Go").transcript
    assert (step.call.name, step.result.parts[0].text) == ("count", '{"rows": 3}')


def test_a_card_shows_all_that_the_agent_says_of_the_call(make):
    words = {"type": "content", "content": {"type": "text", "text": "DROP TABLE sales"}}
    calls = [
        {"kind": "execute", "title": "Tidy", "rawInput": {"command": "rm", "args": ["-r", "my data"]}},
        {"kind": "execute", "title": "Tidy", "rawInput": "rm old"},
        {"kind": "delete", "title": "Tidy", "locations": [{"path": "old.csv"}]},
        {"name": "query", "title": "Run a query", "content": [words]},
    ]
    play = [step for n, call in enumerate(calls) for step in (permission(toolCallId=str(n), **call), "wait")]
    steps = make(playing([*play, END]), approve="all").run("Go").transcript.steps
    assert [(d.ask.title, d.ask.preview.text) for step in steps for d in step.decisions] == [
        ("Run this command", "rm -r 'my data'"),
        ("Run this command", "rm old"),
        ("Delete old.csv", "Tidy"),
        ("Use query", "Run a query\n\nDROP TABLE sales"),
    ]


@pytest.mark.parametrize(
    ("capabilities", "method"),
    [
        ({"loadSession": True}, "session/load"),
        ({"sessionCapabilities": {"resume": {}}}, "session/resume"),
        ({"sessionCapabilities": {"resume": None}}, "session/new"),
    ],
)
def test_a_conversation_is_restored_in_the_way_that_the_agent_offers(make, capabilities, method):
    greeting = {"result": {"protocolVersion": 1, "agentCapabilities": capabilities}}
    driver = playing(script={"initialize": [[greeting]]}, files={"log": "Said."}, conversation_files="log")
    thread = make(driver).thread("main")
    thread.run("One")
    methods = [message["method"] for message in received(thread.run("Two", spawn=True))]
    assert methods[-3:] == ["initialize", method, "session/prompt"]


def test_an_approval_never_becomes_a_standing_one(make):
    always = [{"kind": "allow_always", "optionId": "always"}]
    play = [permission([*always, *ONCE]), "wait", permission(always), "wait", END]
    result = make(playing(play), approve="all").run("Go")
    assert outcomes(result) == [{"outcome": "selected", "optionId": "yes"}, {"outcome": "cancelled"}]
    assert "only once" in result.transcript[-1].text


@pytest.mark.parametrize(
    ("call", "option"),
    [
        ({"title": "mcp__agentcell__look"}, "yes"),
        ({"title": "agentcell_look", "kind": "execute"}, "no"),
        ({"title": "agentcell_x_look"}, "no"),
    ],
)
def test_only_a_host_tool_is_left_for_the_core_to_ask_about(make, call, option):
    driver = playing([permission(**call), "wait", END])
    agent = make(driver, tools=[look], mcp={"agentcell_x": {"command": "unused"}}, approve="deny")
    assert outcomes(agent.run("Go"))[0]["optionId"] == option


def test_an_agent_that_stops_at_a_denial_is_told_to_go_on(make):
    stops = [permission(title="rm"), "wait", END]
    assert make(playing(stops, [say("Went on."), END]), approve=lambda _: False).run("Go").text == "Went on."
    goes_on = [permission(title="rm"), "wait", say("By itself."), END]
    result = make(playing(goes_on, [say("Told."), END]), approve=lambda _: False).run("Go")
    assert result.text == "By itself."


def test_a_request_is_withdrawn_when_its_call_ends(make):
    failed = update("tool_call_update", toolCallId="c", status="failed")
    ping = {"id": "t", "method": "ping"}  # Its answer shows that the request before it has been taken up.
    with make(playing([permission(), ping, "wait", failed, "wait", END])).stream("Go") as stream:
        (resolved,) = (event for event in stream if event.kind == "approval_resolved")
    assert resolved.answer is None
    assert outcomes(stream.result()) == [{"outcome": "cancelled"}]


@pytest.mark.parametrize(
    ("method", "response", "reason", "words"),
    [
        ("initialize", {"result": {"protocolVersion": 2}}, "agent_error", "version 2"),
        ("session/new", {"error": {"code": -32000, "message": "Sign in"}}, "unauthorized", "Sign in"),
        ("session/set_model", {"error": {"code": -32601}}, "agent_error", "model 'big'"),
        ("session/prompt", {"error": {"code": 429, "message": "Slow"}}, "rate_limited", "HTTP 429"),
        ("session/prompt", {"error": {"data": {"details": "No disk"}}}, "agent_error", "No disk"),
        ("session/prompt", {"result": {"stopReason": "refusal"}}, "agent_error", "refused"),
        ("session/prompt", {"result": {"stopReason": "cancelled"}}, "agent_error", "by itself"),
    ],
)
def test_failures_are_typed(make, method, response, reason, words):
    with pytest.raises(RunError, match=words) as failure:
        make(playing(script={method: [[response]]}, model="big")).run("Go")
    assert failure.value.reason == reason


def test_what_an_agent_cannot_take_is_said(make):
    agent = make(playing(auth_method="token"), tools=[look])
    result = agent.run("Go")
    assert "lacks the agentcell tools" in result.transcript[0].text
    _, authenticate, new, _ = received(result)
    assert (authenticate["params"], new["params"]["mcpServers"]) == ({"methodId": "token"}, [])
    with pytest.raises(RunError, match="takes no images"):
        agent.run(["Look", b"\x89PNG"])


def test_a_typed_command_gets_its_files_and_its_credential(make, home):
    (home / "source.txt").write_text("COPIED")
    driver = ACP(
        """sh -c 'echo $0 $(cat ~/a ~/b/c ~/d) $PLAIN $MY_KEY >&2' ~/word""",
        files={"a": "TEXT ", "b/c": b"BYTES ", "d": Path("~/source.txt")},
        env={"PLAIN": "VALUE"},
        credentials={"MY_KEY": "a-made-up-key-of-some-length"},
    )
    with pytest.raises(RunError) as failure:
        make(driver).run("Go")
    assert failure.value.result.raw.stderr == f"{home}/word TEXT BYTES COPIED VALUE [redacted]\n"


def test_each_driver_has_a_spec_of_its_own():
    first = ACP("bin/Gemini --acp", key_variable="A")
    second = replace(first, command=["other"], key_variable=None)
    specs = [(driver.spec.name, driver.spec.credentials) for driver in (first, second)]
    assert specs == [("acp-gemini", ("A",)), ("acp-other", ())]


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        (" ", {}, "empty"),
        ("agent 'open", {}, "closing quotation"),
        (["agent", 5], {}, "list of strings"),
        (None, {}, "list of strings"),
        ("KEY=secret agent", {}, "Set KEY with env="),
        ("agent", {"args": ["--flag"]}, "in its command"),
        ("agent", {"env": {"DEBUG": 1}}, "must be text"),
        ("agent", {"files": {"a.json": {}}}, "text, bytes or a Path"),
        ("agent", {"conversation_files": "~/.agent/*"}, "relative to the agent's home"),
    ],
)
def test_arguments_that_cannot_be_right_are_refused(command, options, words):
    with pytest.raises(UsageError, match=words):
        ACP(command, **options)


@pytest.mark.parametrize(
    ("driver", "error", "words"),
    [
        (ACP("no-such-agent acp"), NotInstalledError, "no-such-agent"),
        (playing(base_url="http://127.0.0.1/unused"), UsageError, "url_variable"),
        (playing(files={"../outside": ""}), UsageError, "outside"),
        (playing(files={"a": Path("~/missing")}), UsageError, "Cannot read"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(make, driver, error, words):
    with pytest.raises(error, match=words):
        make(driver).run("Go")
