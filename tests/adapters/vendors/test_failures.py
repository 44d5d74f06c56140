"""A documented error gives its true cause, and advice that works. `sweep.py` has each on every CLI."""

import json
import re
import shlex
from dataclasses import replace

import pytest

from agentcell import MapError, RunError, cli
from agentcell.driver import ProviderError
from agentcell.testing import Think
from agentcell_api import API
from agentcell_codex import Codex
from support import notices
from vendor import chatgpt_token
from vendor_cases import FAILURES, GOOGLE, KEY, OPENAI, SIGN_INS, check_failure, openai

GOOD_KEY = "another-made-up-key-which-is-accepted"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("agentcell_api._requests.FIRST_PAUSE_SECONDS", 0.01)


@pytest.mark.parametrize(
    ("sign_in", "name"), [(each, name) for each in FAILURES if "api-" in each for name in FAILURES[each]]
)
def test_on_the_api_provider(make, vendor, sign_in, name):
    check_failure(make, vendor, "host", sign_in, name)


@pytest.mark.parametrize(
    ("sign_in", "name"),
    [("claude-bedrock", "access"), ("codex", "quota"), ("codex", "country"), ("codex", "refusal")],
)
def test_on_a_cli(model, make, vendor, bubblewrap, sign_in, name):
    check_failure(make, vendor, bubblewrap, sign_in, name)


@pytest.mark.parametrize(
    ("status", "words", "reason"),
    [
        (429, "You exceeded your current quota, check your plan and billing. limit: 10", "rate_limited"),
        (429, "You've hit your usage limit. Purchase more credits or try again at 5 PM", "rate_limited"),
        (400, "Invalid schema: the field 'model' of an address is missing", "agent_error"),
        (400, "The tool's parameter 'country' has no type", "agent_error"),
        (None, "It stopped at line 401 ", "agent_error"),
    ],
)
def test_words_that_only_look_like_a_known_cause_get_none(status, words, reason):
    failure = ProviderError.from_status(status, words)
    assert (failure.reason, failure.cause) == (reason, None)


def test_a_batch_without_credit_ends_at_once(make, vendor):
    vendor.intercept = lambda _: OPENAI["quota"].reply
    with pytest.raises(MapError, match="plan and billing"):
        make(SIGN_INS["api-openai"]).map("Label", list(range(100)), concurrency=1)
    assert len(vendor.model_requests) == 5


def test_another_model_helps_where_that_is_advised(make, vendor, fake_model):
    vendor.intercept = lambda request: None if "flash" in request.path else GOOGLE["no-quota"].reply
    agent = make(SIGN_INS["api-google"])
    with pytest.raises(RunError, match=r"Flash model.* model= in Python"):
        agent.run("Go")
    fake_model.script("Answered.")
    assert agent.run("Go", model="google:gemini-3-flash").text == "Answered."


def test_an_untrusted_certificate_is_named_with_a_fix_that_works(make, vendor, monkeypatch):
    agent = make(SIGN_INS["api-openai"])
    with monkeypatch.context() as patch:
        patch.delenv("SSL_CERT_FILE")
        with pytest.raises(RunError, match=r"certificate verify failed.* set SSL_CERT_FILE"):
            agent.run("Go")
    assert agent.run("Go").text


def test_an_unverified_organisation_goes_on_without_summaries(model, make, vendor):
    unverified = openai(400, "unsupported_value", "Your organization must be verified", "reasoning.summary")
    vendor.intercept = lambda request: json.loads(request.body)["reasoning"].get("summary") and unverified
    model.script([Think("Hmm."), "One."], "Two.")
    thread = make(SIGN_INS["codex"]).thread("main")
    first, second = thread.run("say-first"), thread.run("say-second")
    assert (first.text, second.text, len(vendor.model_requests)) == ("One.", "Two.", 3)
    assert (["summaries" in notice for notice in notices(first)], notices(second)) == ([True], [])
    assert model.requests[-1].text.count("say-first") == 1


@pytest.fixture
def picky(vendor):
    vendor.intercept = lambda request: None if GOOD_KEY in str(request.headers) else OPENAI["key"].reply
    return vendor


def advised_command(agent):
    with pytest.raises(RunError) as failure:
        agent.run("Go")
    return shlex.split(re.search(r"`%agentcell (.*?)`", str(failure.value))[1])


@pytest.mark.parametrize("source", ["login", "environment", "nowhere"])
@pytest.mark.parametrize(
    ("name", "key"), [("openai:m", "OPENAI_API_KEY"), ("anthropic:m", "ANTHROPIC_API_KEY")]
)
def test_the_advised_login_works_and_keeps_the_address(make, picky, monkeypatch, source, name, key):
    url = "https://gateway.example/v1"
    monkeypatch.setenv("OLD", KEY)
    monkeypatch.setenv("NEW", GOOD_KEY)
    if source == "login":
        cli.execute(["login", "api", "--key", key, "--base-url", url, "--from-env", "OLD"])
    elif source == "environment":
        monkeypatch.setenv(key, KEY)
    agent = make(API(model=name, base_url=None if source == "login" else url))
    cli.execute([*advised_command(agent), "--from-env", "NEW"])
    assert agent.run("Go").text
    assert make(API(model=name)).run("Go").text
    assert {request.host for request in picky.requests} == {"gateway.example"}


def test_a_key_in_the_call_is_replaced_there(make, picky):
    with pytest.raises(RunError, match=r"from credentials=.* Give a valid one there") as failure:
        make(driver := SIGN_INS["api-openai"]).run("Go")
    assert "%agentcell login" not in str(failure.value)
    assert make(replace(driver, credentials={"OPENAI_API_KEY": GOOD_KEY})).run("Go").text


def test_a_secret_in_the_address_is_not_repeated(make, picky):
    agent = make(API(model="openai:m", base_url="https://ada:SECRET@gateway.example/v1"))
    assert advised_command(agent) == ["login", "api", "--base-url", "URL"]


def test_a_refused_chatgpt_sign_in_is_renewed_in_the_browser(model, make, picky, monkeypatch):
    monkeypatch.setenv("CHATGPT_ACCESS_TOKEN", chatgpt_token())
    assert advised_command(make(Codex())) == ["login", "codex", "--browser"]
