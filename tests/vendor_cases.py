"""The ways to sign in, the errors that vendors document, and the checks that each must pass.

The bodies of the errors follow the vendors' documentation and public reports. None is a recording.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from agentcell import Retrying, RunError
from agentcell_api import API
from agentcell_claude import Claude
from agentcell_codex import Codex
from agentcell_copilot import Copilot
from agentcell_gemini import Gemini
from support import notices
from vendor import chatgpt_token

KEY = "made-up-key-for-a-stand-in"
SIGN_INS = {
    "claude": Claude(credentials={"ANTHROPIC_API_KEY": f"sk-ant-api03-{KEY}"}),
    "claude-subscription": Claude(credentials={"CLAUDE_CODE_OAUTH_TOKEN": f"sk-ant-oat01-{KEY}"}),
    "claude-bearer": Claude(credentials={"ANTHROPIC_AUTH_TOKEN": KEY}),
    "claude-bedrock": Claude(model="us.anthropic.claude-x", credentials={"AWS_BEARER_TOKEN_BEDROCK": KEY}),
    "codex": Codex(credentials={"OPENAI_API_KEY": KEY}),
    **{
        f"chatgpt-{plan}": Codex(credentials={"CHATGPT_ACCESS_TOKEN": chatgpt_token(plan)})
        for plan in ("plus", "business", "enterprise", "edu")
    },
    "copilot": Copilot(model="gpt-5.4", credentials={"COPILOT_GITHUB_TOKEN": f"github_pat_{KEY}"}),
    "gemini": Gemini(model="gemini-2.5-pro", credentials={"GEMINI_API_KEY": KEY}),
    "gemini-vertex": Gemini(model="gemini-2.5-pro", credentials={"GOOGLE_API_KEY": KEY}),
    "api-openai": API(model="openai:some-model", credentials={"OPENAI_API_KEY": KEY}),
    "api-anthropic": API(model="anthropic:some-model", credentials={"ANTHROPIC_API_KEY": KEY}),
    "api-google": API(model="google:gemini-3-some", credentials={"GEMINI_API_KEY": KEY}),
}
NEEDLESS = {"GET bedrock.us-east-1.amazonaws.com/inference-profiles"}
"""What a CLI asks for on `host` alone. Each is a limit in its adapter's README."""


@dataclass(frozen=True)
class Failure:
    """A vendor's reply, with the reason and a pattern for the words that the run must end in."""

    reply: tuple | Callable
    reason: str
    words: str
    is_retried: bool = False
    """Whether the CLI tells the cause only after its retries, although they cannot help."""


def anthropic(status, type, message):
    return status, {"type": "error", "error": {"type": type, "message": message}}


def openai(status, code, message, param=None):
    type = (
        "insufficient_quota" if status == 429 and code != "rate_limit_exceeded" else "invalid_request_error"
    )
    return status, {"error": {"code": code, "type": type, "message": message, "param": param}}


def google(status, name, message):
    return status, {"error": {"code": status, "status": name, "message": message}}


def rewritten(*changes):
    """The scripted model's reply, with each pair of `changes` replaced."""

    def reply(vendor, request):
        status, body, headers = vendor.scripted(request)
        for old, new in changes:
            body = body.replace(old, new)
        return status, body, headers

    return reply


_QUOTA = "You exceeded your current quota, please check your plan and billing details."
_NO_QUOTA = f"{_QUOTA}\n* Quota exceeded for metric: requests, limit: 0, model: pro\nPlease retry in 1s."
_NO_ACCESS = "You don't have access to the model with the specified model ID"
_OVER_TIER = "You have reached your API usage limits: your organization has crossed its monthly threshold."
_TOO_LARGE = "Request too large: Limit 30000, Requested 45000. The input or output tokens must be reduced."
_BLOCKED = b'data: {"promptFeedback": {"blockReason": "SAFETY"}}\n\n'
_BAD_KEY, _BILLING, _COUNTRY, _MODEL = "Give a valid one there", "plan and billing", "not serve", "`-m MODEL`"
_REFUSAL = "refus|filter|Usage Policy|safeguards"
ANTHROPIC = {
    "key": Failure(anthropic(401, "authentication_error", "invalid x-api-key"), "unauthorized", _BAD_KEY),
    "forbidden": Failure(
        anthropic(403, "forbidden", "Request not allowed"), "unauthorized", "not allowed.*country"
    ),
    "billing": Failure(anthropic(402, "billing_error", "Payment failed"), "unauthorized", _BILLING),
    "credit": Failure(
        anthropic(400, "invalid_request_error", "Your credit balance is too low"), "unauthorized", _BILLING
    ),
    "tier": Failure(
        anthropic(429, "rate_limit_error", _OVER_TIER), "unauthorized", _BILLING, is_retried=True
    ),
    "key-disabled": Failure(
        anthropic(400, "invalid_request_error", "This organization has been disabled."),
        "unauthorized",
        _BAD_KEY,
    ),
    "model": Failure(anthropic(404, "not_found_error", "model: some-model"), "agent_error", _MODEL),
    "overloaded": Failure(anthropic(529, "overloaded_error", "Overloaded"), "model_unavailable", "later"),
    "refusal": Failure(rewritten((b'"end_turn"', b'"refusal"')), "agent_error", _REFUSAL),
}
BEDROCK = {
    "access": Failure(
        (403, {"message": _NO_ACCESS}, {"x-amzn-errortype": "AccessDeniedException"}),
        "unauthorized",
        f"^HTTP 403: {_NO_ACCESS}.*right to the model",
    ),
    "key": Failure(
        (403, {"Message": "Authentication failed: Please make sure your API Key is valid."}),
        "unauthorized",
        _BAD_KEY,
        is_retried=True,
    ),
}
OPENAI = {
    "key": Failure(openai(401, "invalid_api_key", "Incorrect API key provided"), "unauthorized", _BAD_KEY),
    "quota": Failure(openai(429, "insufficient_quota", _QUOTA), "unauthorized", "retry will not help"),
    **{
        code: Failure(openai(429, code, "No more."), "unauthorized", _BILLING)
        for code in (
            "credit_balance_exhausted",
            "organization_spend_limit_exceeded",
            "organization_usage_limit_exceeded",
            "project_spend_limit_exceeded",
        )
    },
    "ip": Failure(openai(401, "ip_not_authorized", "Your IP is not authorized."), "unauthorized", "network"),
    "project": Failure(
        openai(403, "model_not_found", "Project `p` does not have access to model `x`"),
        "unauthorized",
        "right to the model",
    ),
    "country": Failure(
        openai(403, "unsupported_country_region_territory", "Country, region, or territory not supported"),
        "unauthorized",
        _COUNTRY,
    ),
    "model": Failure(openai(404, "model_not_found", "The model `x` does not exist"), "agent_error", _MODEL),
    "model-400": Failure(
        openai(400, "model_not_found", "The requested model 'x' does not exist."), "agent_error", _MODEL
    ),
    "overloaded": Failure(openai(529, None, "Too busy"), "model_unavailable", "later"),
    "refusal": Failure(
        rewritten(
            (b'"output_text", "text"', b'"refusal", "refusal"'),
            (b"output_text.delta", b"refusal.delta"),
            (b'"delta": {"content":', b'"delta": {"refusal":'),
        ),
        "agent_error",
        _REFUSAL,
    ),
}
TOO_LARGE = Failure(openai(429, "rate_limit_exceeded", _TOO_LARGE), "agent_error", "must be reduced")
GOOGLE = {
    "key": Failure(google(400, "INVALID_ARGUMENT", "API key not valid."), "unauthorized", _BAD_KEY),
    "key-leaked": Failure(
        google(403, "PERMISSION_DENIED", "Your API key was reported as leaked."), "unauthorized", _BAD_KEY
    ),
    "cap": Failure(
        google(429, "RESOURCE_EXHAUSTED", "Your project has exceeded its monthly spending cap."),
        "unauthorized",
        _BILLING,
    ),
    "busy": Failure(
        google(503, "UNAVAILABLE", "This model is experiencing high demand."),
        "model_unavailable",
        "overloaded",
    ),
    "no-quota": Failure(google(429, "RESOURCE_EXHAUSTED", _NO_QUOTA), "unauthorized", "Flash.*`-m MODEL`"),
    "country": Failure(
        google(400, "FAILED_PRECONDITION", "User location is not supported"), "unauthorized", _COUNTRY
    ),
    "disabled": Failure(google(403, "PERMISSION_DENIED", "It is disabled"), "unauthorized", "may not do"),
    "model": Failure(google(404, "NOT_FOUND", "models/x is not found"), "agent_error", _MODEL),
    "refusal": Failure((200, _BLOCKED, {"content-type": "text/event-stream"}), "agent_error", _REFUSAL),
}
FAILURES = {
    **dict.fromkeys(("claude", "api-anthropic"), ANTHROPIC),
    "codex": OPENAI,  # It drops the words of any other 429.
    **dict.fromkeys(("copilot", "api-openai"), OPENAI | {"too-large": TOO_LARGE}),
    **dict.fromkeys(("gemini", "api-google"), GOOGLE),
    "claude-bedrock": BEDROCK,
}


def check_failure(make, vendor, boundary, sign_in, name):
    expected = FAILURES[sign_in][name]
    reply = expected.reply
    vendor.intercept = lambda request: reply(vendor, request) if callable(reply) else reply
    with pytest.raises(RunError, match=f"(?s){expected.words}") as failure:
        make(SIGN_INS[sign_in], boundary=boundary).run("Go")
    error = failure.value
    assert error.reason == expected.reason
    assert "127.0.0.1" not in str(error)
    assert ("was refused" in str(error)) == name.startswith("key")
    if (expected.reason == "unauthorized" or expected is TOO_LARGE) and not expected.is_retried:
        # Claude Code tries other models, which may pass. On Bedrock it also probes which there are.
        turns = [request for request in vendor.model_requests if not request.path.endswith("/invoke")]
        tried = [(request.path, json.loads(request.body).get("model")) for request in turns]
        assert len(tried) == len(set(tried)) > 0
        assert not any(isinstance(entry, Retrying) for entry in error.result.transcript)


def check_same_requests(make, vendor, boundary, sign_in):
    """In the boundary the vendor is asked for all that it is asked for on `host`, with the real key."""
    driver, asked = SIGN_INS[sign_in], {}
    (secret,) = driver.credentials.values()
    for place in ("host", boundary):
        vendor.requests.clear()
        vendor.model.script(
            *["Signed in."] * 30
        )  # On Bedrock, Claude Code first tries which models there are.
        with make(driver, boundary=place) as agent:
            result = agent.run("Hello")
        assert (result.text, notices(result)) == ("Signed in.", [])
        assert all(secret in str(request.headers) for request in vendor.requests)
        asked[place] = set(map(str, vendor.requests)) - NEEDLESS
    assert asked[boundary] == asked["host"]
