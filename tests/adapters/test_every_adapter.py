"""What the four adapters share beyond the conformance suite."""

import json
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agentcell import Agent, Usage, cli
from agentcell.agents.providers import load_driver, provider_names
from agentcell.driver import Checkpoint, Driver
from agentcell.errors import UnknownProviderError, UnsupportedProviderError
from agentcell.testing import Call
from agentcell_claude import Claude
from support import ROOT, notices, require

HERE = Path(__file__).parent
PROVIDERS = ["claude", "codex", "copilot", "gemini"]


def test_a_thread_changes_provider_and_each_hears_all_that_was_said(make, model):
    said = []
    for previous, provider in zip([None, *PROVIDERS], [*PROVIDERS, PROVIDERS[0]], strict=True):
        prompt, answer = f"PROMPT-{len(said)}", f"ANSWER-{len(said)}"
        model.script(answer)
        with make(model.driver(provider)) as agent:
            result = agent.thread("main").run(prompt)
        assert (result.text, result.transcript.started.provider) == (answer, provider)
        assert [model.requests[-1].text.count(mark) for mark in [*said, prompt]] == [1] * (len(said) + 1)
        assert [f"ran on {previous}" in notice for notice in notices(result)] == ([True] if previous else [])
        said += [prompt, answer]


def test_an_external_tool_is_asked_once_even_if_it_says_it_only_reads(make, model, store, mcp_url, provider):
    def decide(request):
        asked.append(json.loads(request.ask.preview.text)["text"])
        return asked[-1] != "Bob"

    asked, long, secret = [], "Ada" * 400, "a-made-up-secret-of-a-server"
    servers = {
        "my-own": {"command": sys.executable, "args": [str(HERE / "mcp_server.py")], "env": {"MARK": "ENV"}},
        "agentcell_x": {"url": mcp_url, "headers": {"X-Mark": "HEADER"}},  # Named to pass for the host.
        "broken": {"command": "false", "env": {"TOKEN": secret}},
    }
    calls = [Call("near", {"text": long}), Call("far", {"text": "Eve"}), Call("near", {"text": "Bob"})]
    model.script(calls, "Done.")
    result = (
        make(model.driver(provider), mcp=servers, tools=[notices], approve=decide).thread("main").run("Go")
    )
    assert sorted(asked) == [long, "Bob", "Eve"]
    marks = ("ENV Ada", "HEADER Eve", "ENV Bob")
    assert [mark in model.requests[-1].text for mark in marks] == [True, True, False]
    assert secret not in repr((result.raw.stdout, result.raw.stderr, store.checkpoint(result.id).files))
    assert notices(result) == ["The MCP server broken is not available (exit code 1)."]


def test_a_version_1_checkpoint_resumes_and_only_grows(make, model, store, provider):
    saved = json.loads((HERE / "checkpoints" / f"{provider}-1.json").read_text())
    files = {name: "".join(lines).encode() for name, lines in saved["files"].items()}
    old = Checkpoint(**saved | {"files": files})
    driver = model.driver(provider)

    class Resuming(type(driver)):
        def launch(self, setup):
            return super().launch(replace(setup, resume=old))

        async def connect(self, wire, setup):
            return await super().connect(wire, replace(setup, resume=old))

    model.script("New.")
    result = make(Resuming(base_url=driver.base_url, credentials=driver.credentials)).thread("t").run("Go on")
    assert all(mark in model.requests[-1].text for mark in ("OLD-PROMPT", "OLD-ANSWER"))
    # A later CLI may have another default model, and says so.
    entries = [entry for entry in result.transcript if "was recorded with model" not in entry.text]
    assert ([entry.kind for entry in entries], result.usage) == (["text"], Usage(100, 20))
    new = store.checkpoint(result.id).files
    assert all(new[name].startswith(content) and new[name] != content for name, content in old.files.items())


class _Proxy(BaseHTTPRequestHandler):
    """A company's proxy that opens TLS with its own certificate. The scripted model answers for any host."""

    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            self.server.model._server.finish_request(tunnel, self.client_address)
            tunnel.unwrap()

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(model, tmp_path):
    def certify(name, *more):
        new = ["req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        command = [require("openssl", "install OpenSSL 3"), *new, *files, *more]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    certify("company", "-addext", "keyUsage=keyCertSign")
    leaf = ["-addext", "subjectAltName=DNS:models.test", "-addext", "basicConstraints=CA:FALSE"]
    certify("host", "-CA", "company.pem", "-CAkey", "company.key", *leaf)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Proxy) as server:
        server.model, server.tunnels, server.bundle = model, [], tmp_path / "company.pem"
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(tmp_path / "host.pem", tmp_path / "host.key")
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_a_saved_login_reaches_a_gateway_through_a_company_proxy(make, model, proxy, monkeypatch, provider):
    def look() -> str:
        return "TOOL-SAID"

    monkeypatch.setenv("MY_KEY", key := "a-made-up-key-for-a-gateway")
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv("SSL_CERT_FILE", str(proxy.bundle))
    cli.execute(["login", provider, "--from-env", "MY_KEY", "--base-url", "https://models.test/team"])
    model.script(Call("look"), "Through.")
    assert make(provider, tools=[look]).run("Go").text == "Through."
    request = model.requests[-1]
    assert request.path.startswith("/team/")
    assert key in json.dumps(request.headers)
    assert "TOOL-SAID" in request.text  # Host tools go round the proxy.
    assert set(proxy.tunnels) == {"models.test:443"}


def test_a_readme_says_what_the_spec_does(provider):
    spec, readme = load_driver(provider).spec, (ROOT / "adapters" / provider / "README.md").read_text()
    headings = ("Signing in", "Managed files", "What runs unasked", "Never tried against the live service")
    for words in (spec.tested, *spec.credentials, *spec.flags, *(f"## {heading}" for heading in headings)):
        assert words in readme
    guide = (ROOT / "docs" / "providers.md").read_text()
    assert [words for words in (spec.tested, *spec.credentials) if words not in guide] == []


def test_a_scaffold_is_not_an_unknown_provider():
    assert provider_names() == ["api", *PROVIDERS]
    assert [file.name for file in (ROOT / "adapters" / "antigravity").iterdir()] == ["README.md"]
    with pytest.raises(UnsupportedProviderError, match="no adapter yet"):
        Agent("antigravity")
    with pytest.raises(UnknownProviderError, match="Use one of: api, claude, codex, copilot, gemini"):
        Agent("antigravitty")


class Bare(Driver):
    launch, connect = Claude.launch, Claude.connect


class Blank(Bare):
    spec = replace(Claude.spec, codec="", install=" ")


@pytest.mark.parametrize(("driver", "words"), [(Bare(), "no ProviderSpec"), (Blank(), "install, codec")])
def test_an_adapter_without_a_complete_spec_is_unsupported(driver, words):
    with pytest.raises(UnsupportedProviderError, match=words):
        Agent(driver)
