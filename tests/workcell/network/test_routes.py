"""The sign-ins that have routes of their own, through the gateway. The conformance suite covers API keys."""

import base64
import json
import urllib.request
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from agentcell import Notice, RunError
from agentcell_claude import Claude
from agentcell_codex import Codex
from agentcell_copilot import Copilot
from agentcell_gemini import Gemini

CLAIMS = {"exp": 2**32, "https://api.openai.com/auth": {"chatgpt_account_id": "account-7"}}
CHATGPT = f"e30.{base64.urlsafe_b64encode(json.dumps(CLAIMS).encode()).decode().rstrip('=')}.made-up"
CAPABILITIES = {
    "supports": {"streaming": True, "tool_calls": True},
    "limits": {"max_context_window_tokens": 99_000},
}


@pytest.fixture
def vendor(serve, model):
    """Every vendor at once. Its `adopt` makes a driver whose routes end here, with their own paths."""

    def answer(request):
        pages = {
            "/copilot_internal/user": {"login": "ada", "endpoints": {"api": server.url}},
            "/models": {"data": [{"id": "gpt-5.4", "name": "GPT-5.4", "capabilities": CAPABILITIES}]},
        }
        if request.command == "GET":
            return request.reply(
                json.dumps(pages.get(request.path, {})).encode(), 200 if request.path in pages else 404
            )
        if request.path.startswith("/model/"):
            return request.reply(b'{"message": "Heard by Bedrock"}', 400)
        with urllib.request.urlopen(model.url + request.path, request.body) as reply:
            return request.reply(reply.read(), **{"content-type": reply.headers["content-type"]})

    def adopt(kind, **fields):
        class Adopted(kind):
            def routes(self, credential, base_url):
                routes = super().routes(credential, base_url).items()
                return {
                    name: replace(route, url=server.url + urlsplit(route.url).path) for name, route in routes
                }

        return Adopted(**fields)

    server = serve(answer)
    server.adopt = adopt
    return server


@pytest.mark.parametrize(
    ("kind", "model_name", "key", "value", "path"),
    [
        (Claude, None, "CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat-made-up", "/v1/messages"),
        (Codex, None, "CHATGPT_ACCESS_TOKEN", CHATGPT, "/backend-api/codex/responses"),
        (Copilot, "gpt-5.4", "COPILOT_GITHUB_TOKEN", "github_pat_made_up", "/chat/completions"),
        (Gemini, None, "GOOGLE_API_KEY", "made-up-for-vertex", "/v1beta1/publishers/google/models/"),
    ],
    ids=["claude", "codex", "copilot", "gemini"],
)
def test_a_sign_in_works_with_only_a_placeholder_inside(
    model, make, vendor, bubblewrap, kind, model_name, key, value, path
):
    model.script("Signed in.")
    result = make(vendor.adopt(kind, model=model_name, credentials={key: value}), boundary=bubblewrap).run(
        "Hello"
    )
    assert (result.text, [entry for entry in result.transcript if isinstance(entry, Notice)]) == (
        "Signed in.",
        [],
    )
    assert any(seen.startswith(path) for _, seen, _ in vendor.seen)
    assert all(value in str(headers) for _, _, headers in vendor.seen)


def test_a_bedrock_key_is_added_too(make, vendor, bubblewrap):
    driver = vendor.adopt(Claude, credentials={"AWS_BEARER_TOKEN_BEDROCK": "ABSK-made-up"})
    with pytest.raises(RunError, match="Heard by Bedrock"):
        make(driver, boundary=bubblewrap).run("Hello")
    assert {headers["authorization"] for _, _, headers in vendor.seen} == {"Bearer ABSK-made-up"}
