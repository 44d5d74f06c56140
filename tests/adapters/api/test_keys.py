"""Which key goes where, what is refused before a request, and `login`, `status` and `doctor`."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from agentcell import CredentialError, SetupError, UsageError, cli
from agentcell.agents.providers import first_ready_driver
from agentcell.driver import InProcessSetup
from agentcell_api import API
from support import ROOT

KEY = "made-up-key-0123456789"
MODELS = {
    "OPENAI_API_KEY": "openai:m",
    "ANTHROPIC_API_KEY": "anthropic:m",
    "GEMINI_API_KEY": "google:m",
    "OLLAMA_API_KEY": "ollama:m",
    "AZURE_OPENAI_API_KEY": "azure:m",
}


def keys_sent(model):
    headers = json.dumps(model.requests[-1].headers)
    return [name for name in (*API.spec.credentials, "ANTHROPIC_AUTH_TOKEN") if f"-of-{name}" in headers]


@pytest.mark.parametrize(("key", "name"), MODELS.items())
def test_a_model_gets_only_the_key_of_its_vendor(make, fake_model, monkeypatch, key, name):
    for each in (*API.spec.credentials, "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(each, f"{KEY}-of-{each}")
    result = make(API(base_url=fake_model.url)).run("Go", model=name)
    assert (keys_sent(fake_model), result.transcript.started.credential) == ([key], key)


@pytest.mark.parametrize("name", ["openai:m", "anthropic:m", "google:m", "ollama:m"])
def test_a_server_of_your_own_needs_no_key(make, fake_model, monkeypatch, name):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", f"{KEY}-of-ANTHROPIC_AUTH_TOKEN")
    result = make(API(model=name, base_url=fake_model.url)).run("Go")
    assert (keys_sent(fake_model), result.transcript.started.credential) == ([], "")


def test_a_login_and_its_address_serve_only_its_vendor(make, fake_model, monkeypatch, capsys):
    monkeypatch.setenv("KEY", f"sk-ant-{KEY}-of-ANTHROPIC_API_KEY")
    cli.execute(["login", "api", "--from-env", "KEY", "--base-url", fake_model.url])
    cli.execute(["status"])
    assert "ANTHROPIC_API_KEY, from agentcell login" in capsys.readouterr().out
    make("api").run("Go", model="anthropic:m")
    assert keys_sent(fake_model) == ["ANTHROPIC_API_KEY"]
    with pytest.raises(CredentialError, match="or set GEMINI_API_KEY"):
        make("api").run("Go", model="google:m")
    with pytest.raises(UsageError, match="needs a model"):
        make("api").run("Go")
    make(API(model="openai:m", base_url=fake_model.url)).run("Go")
    assert keys_sent(fake_model) == []


@pytest.mark.parametrize(
    ("name", "host"),
    [("openai:m", "api.openai.com"), ("anthropic:m", "api.anthropic.com"), ("google:m", "googleapis.com")],
)
def test_no_variable_moves_a_vendor(monkeypatch, name, host):
    """The model is only made. Nothing is sent."""

    async def address():
        fields = dict.fromkeys(InProcessSetup.__annotations__) | {"model": name}
        async with borrow_model(InProcessSetup(**fields)) as model:
            return model.base_url

    from agentcell_api._clients import borrow_model

    for variable in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(variable, "http://127.0.0.1")
    assert host in asyncio.run(address())


def test_loopback_goes_round_a_proxy_and_a_bad_bundle_is_named(make, stand_in, monkeypatch, tmp_path):
    proxy = stand_in(lambda _: (500, {}))
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert (bool(make().run("Go").text), proxy.requests) == (True, [])
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "missing.pem"))
    with pytest.raises(SetupError, match="REQUESTS_CA_BUNDLE"):
        make().run("Go")


def test_secrets_are_kept_nowhere(make, fake_model, store, on_each_wire):
    (key,) = on_each_wire.credentials.values()
    fake_model.script(f"The key is {key}.")
    driver = replace(on_each_wire, base_url=fake_model.url.replace("/scripted", "/PATH-TOKEN/scripted"))
    result = make(driver).thread("main").run("Go")
    stored = repr((store.turn(result.id).events, store.checkpoint(result.id).files))
    assert (result.text, key in stored, "PATH-TOKEN" in stored) == ("The key is [redacted].", False, False)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({}, CredentialError, "needs a model.*AGENTCELL_API_MODEL"),
        ({"model": "gpt"}, UsageError, "VENDOR:NAME"),
        ({"model": "llama3:8b"}, UsageError, "openai:NAME with a base_url"),
        ({"model": "openai:"}, UsageError, "VENDOR:NAME"),
        ({"model": "anthropic:m"}, CredentialError, "login api.*ANTHROPIC_API_KEY"),
        ({"model": "anthropic:m", "credentials": {"OPENAI_API_KEY": KEY}}, CredentialError, "is not for"),
        ({"model": "azure:m", "credentials": {"AZURE_OPENAI_API_KEY": KEY}}, UsageError, "needs base_url"),
        ({"model": "ollama:m", "base_url": "localhost:1"}, UsageError, "starts with https://"),
        ({"model": "ollama:m", "context_window": "8k"}, UsageError, "is no size"),
        ({"model": "ollama:m", "executable": "x"}, UsageError, "runs no program"),
        ({"model": "ollama:m", "args": ["--fast"]}, UsageError, "no flags"),
    ],
)
def test_what_cannot_work_is_refused_with_the_next_step(make, settings, error, words):
    with pytest.raises(error, match=words):
        make(API(**settings)).run("Go")


def test_it_is_never_the_default(monkeypatch):
    monkeypatch.setenv("AGENTCELL_API_MODEL", "ollama:m")
    with pytest.raises(CredentialError, match="Claude Code has no credential"):
        first_ready_driver()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert first_ready_driver().spec.name == "codex"


def test_doctor_names_the_model_and_what_signs_in(monkeypatch, capsys):
    monkeypatch.setattr("agentcell.cli.doctor.provider_names", lambda: ["api"])
    monkeypatch.setenv("AGENTCELL_BOUNDARY", "host")
    with pytest.raises(SetupError, match="No provider is ready"):
        cli.execute(["doctor"])
    assert "Name a model" in capsys.readouterr().out
    monkeypatch.setenv("AGENTCELL_API_MODEL", "bedrock:m")
    cli.execute(["doctor"])
    said = capsys.readouterr().out
    assert all(
        words in said for words in ("no shell, for bedrock:m", "your AWS identity", "Ready to run: api")
    )


WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["pydantic_ai", "openai", "anthropic", "boto3"]))
from agentcell import Agent, NotInstalledError, cli
cli.execute(["status"])
try:
    Agent("api", model="ollama:m").run("Go")
except NotInstalledError as error:
    print(error)
"""


def test_without_the_extra_it_says_how_to_get_it(workspace):
    said = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_EXTRA], text=True, cwd=workspace)
    assert [line.split()[1] for line in said.splitlines() if line.startswith("api")] == ["missing"]
    assert 'pip install "agentcell[api]"' in said


def test_its_page_names_every_key():
    page = (ROOT / "adapters" / "api" / "README.md").read_text()
    assert [key for key in API.spec.credentials if key not in page] == []
