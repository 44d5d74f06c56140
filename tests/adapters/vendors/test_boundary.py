"""A CLI in the boundary gets from its vendor what it gets on `host`. `sweep.py` has every sign-in."""

import json

import pytest

from agentcell import RunError
from agentcell.testing import Call
from support import notices
from vendor_cases import SIGN_INS, check_same_requests

SETTINGS = "api.anthropic.com/api/claude_code/settings"
LIMITS = "api.anthropic.com/api/claude_code/policy_limits"


@pytest.mark.parametrize("sign_in", ["claude-subscription", "chatgpt-business", "copilot"])
def test_the_vendor_is_asked_the_same(model, make, vendor, bubblewrap, sign_in):
    check_same_requests(make, vendor, bubblewrap, sign_in)


def test_a_vertex_key_is_added_outside(model, make, vendor, bubblewrap):
    model.script("Signed in.")
    assert make(driver := SIGN_INS["gemini-vertex"], boundary=bubblewrap).run("Hello").text == "Signed in."
    (request,) = vendor.requests
    assert request.host == "aiplatform.googleapis.com"
    assert request.headers["x-goog-api-key"] == driver.credentials["GOOGLE_API_KEY"]


@pytest.mark.parametrize("url", ["https://githubcopilot.com.example.org", "http://api.githubcopilot.com"])
def test_a_copilot_token_goes_to_no_other_host(model, make, vendor, bubblewrap, url):
    vendor.pages["api.github.com/copilot_internal/user"] = 200, {"endpoints": {"api": url}}
    with pytest.raises(RunError, match=r"only to githubcopilot\.com"):
        make(SIGN_INS["copilot"], boundary=bubblewrap).run("Hello")
    assert [request.host for request in vendor.requests] == ["api.github.com"]


def test_a_refused_copilot_token_is_named_before_the_cli_starts(model, make, vendor, bubblewrap):
    vendor.pages["api.github.com/copilot_internal/user"] = 401, {"message": "Bad credentials"}
    with pytest.raises(RunError, match=r"COPILOT_GITHUB_TOKEN .* was refused"):
        make(SIGN_INS["copilot"], boundary=bubblewrap).run("Hello")


def test_a_chatgpt_workspace_s_requirements_hold(model, make, vendor, bubblewrap):
    rule = {"id": "1", "name": "Rules", "contents": 'allowed_approval_policies = ["on-request"]'}
    bundle = {"requirements_toml": {"enterprise_managed": [rule]}}
    vendor.pages["chatgpt.com/backend-api/wham/config/bundle"] = 200, bundle
    with pytest.raises(RunError, match="Ask your administrator"):
        make(SIGN_INS["chatgpt-enterprise"], boundary=bubblewrap).run("Hello")
    assert not vendor.model_requests


def test_claude_s_policy_holds_and_what_cannot_is_named_once(model, make, vendor, bubblewrap, workspace):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}
    policy = {"permissions": {"deny": ["Bash"], "allow": ["Read"]}, "hooks": hooks, "env": {"A": "SECRET"}}
    forbidden = ("allow_web_fetch", "allow_remote_control", "allow_novelty")
    vendor.pages[SETTINGS] = 200, {"settings": policy}
    vendor.pages[LIMITS] = 200, {"restrictions": {name: {"allowed": False} for name in forbidden}}
    model.script(Call("Bash", {"command": "touch ran"}), "Done.")
    thread = make(SIGN_INS["claude"], boundary=bubblewrap, approve="all").thread("main")
    result = thread.run("Go")
    assert not (workspace / "ran").exists()
    assert not {"Bash", "WebFetch"} & {tool["name"] for tool in model.requests[0].body["tools"]}
    limits, settings = notices(result)
    assert ("apply: allow_novelty." in limits, "apply: hooks, env." in settings) == (True, True)
    assert "SECRET" not in repr(result.raw)
    assert notices(thread.run("Again")) == []


def test_a_page_is_fetched_and_a_policy_that_is_not_is_told(model, make, vendor, bubblewrap):
    vendor.pages[SETTINGS] = 200, b"<html>Sign in to the proxy</html>"
    vendor.pages["example.org/page"] = 200, b"THE-PAGE", {"content-type": "text/plain"}
    model.script(Call("WebFetch", {"url": "https://example.org/page", "prompt": "Read"}), "Read.", "Done.")
    result = make(SIGN_INS["claude"], boundary=f"{bubblewrap} allow=example.org", approve="all").run("Go")
    assert "THE-PAGE" in json.dumps([request.body for request in model.requests])
    assert ["this run goes without it" in notice for notice in notices(result)] == [True]


def test_a_batch_tells_once_what_the_policy_loses_and_what_it_blocks(model, make, vendor, bubblewrap, caplog):
    def price() -> int:
        return 1

    vendor.pages[SETTINGS] = 200, {"settings": {"allowedMcpServers": [], "env": {"A": "1"}}}
    model.script("One.", "Two.")
    agent = make(SIGN_INS["claude"], boundary=bubblewrap, tools=[price])
    assert agent.map("Label", ["a", "b"], tools=True, concurrency=1).values == ["One.", "Two."]
    lost, blocked = caplog.messages
    assert "cannot apply: env." in lost
    assert "MCP server agentcell is not available (Claude Code left it out: your organisation's" in blocked
