"""`doctor --live`, on the scripted model."""

import base64
import getpass
import io
import json
import re

import pytest
from PIL import Image, ImageColor

from agentcell import cli
from agentcell.cli.report_mask import ReportMask
from agentcell.driver import Credential
from agentcell.errors import SetupError, UsageError
from agentcell.testing import Call, HTTPError
from agentcell.workcell.credentials import Access

KEY = "made-up-key-0123456789"
SUM = {"terms": [17, 25], "total": 42}
CHECKS = ["text", "tool", "image", "typed", "resume"]


def repeat(name):
    """A reply that can give the word only if the request holds it."""
    return lambda request: "".join(re.findall(rf"{name}\d+", request.text)[:1]) or "I do not know."


def colour(request):
    picture = Image.open(io.BytesIO(base64.b64decode(re.search(r"iVBOR[\w+/=]+", request.text)[0])))
    return next(
        name for name, _ in ImageColor.colormap.items() if ImageColor.getrgb(name) == picture.getpixel((0, 0))
    )


def good_replies(typed):
    return [repeat("maple"), Call("read_code"), repeat("cedar"), colour, typed, repeat("maple")]


@pytest.fixture
def api(fake_model, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("AGENTCELL_API_MODEL", "openai:scripted")
    cli.execute(
        ["login", "api", "--from-env", "KEY", "--key", "OPENAI_API_KEY", "--base-url", fake_model.url]
    )
    return fake_model


@pytest.fixture
def live(monkeypatch):
    def live(*provider, typed="y\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        cli.execute(["doctor", "--live", *provider])

    return live


def report(capsys):
    """All that was printed, and the checks in it by their verdict."""
    text = "".join(capsys.readouterr().out.partition("This report")[1:])
    checks = text.partition("Send them?")[2]
    return text, {verdict: re.findall(rf"(?m)^{verdict} +(\w+)", checks) for verdict in ("ok", "fail")}


@pytest.mark.slow
def test_the_api_provider_passes_and_nothing_is_kept(api, live, capsys):
    api.script(*good_replies(json.dumps(SUM)))
    live("API")
    text, checks = report(capsys)
    assert (checks, len(api.requests)) == ({"ok": CHECKS, "fail": []}, 6)
    assert "with OPENAI_API_KEY, at a scripted model" in text
    cli.execute(["threads"])
    assert "doctor" not in capsys.readouterr().out


def test_a_cli_passes(model, signed_in, live, capsys):
    model.script(*good_replies(Call("StructuredOutput", SUM)))
    live("claude")
    text, checks = report(capsys)
    assert checks == {"ok": CHECKS, "fail": []}
    assert re.search(r"claude: [\d.]+ \(Claude Code\)", text)
    assert "/" not in text.replace("[y/N]", "")


def test_each_wrong_answer_fails_its_check_and_is_masked(api, live, capsys, home):
    api.script(repeat("maple"), f"{KEY} {api.url} {home}/x", "Grey.", json.dumps(SUM | {"total": 41}), "No.")
    with pytest.raises(SetupError, match="The live check of api failed"):
        live("api")
    text, checks = report(capsys)
    assert checks == {"ok": CHECKS[:1], "fail": CHECKS[1:]}
    assert "'[redacted] [address] [path]'" in text


def test_after_a_refused_key_no_more_is_spent(api, live, capsys):
    api.script(HTTPError(401))
    with pytest.raises(SetupError, match="The live check of api failed"):
        live("api")
    text, checks = report(capsys)
    assert (checks, len(api.requests)) == ({"ok": [], "fail": ["text"]}, 1)
    assert ("unauthorized" in text, "127.0.0.1" in text) == (True, False)


def test_a_subscription_s_token_gets_its_warning_before_the_question(live, monkeypatch, capsys):
    monkeypatch.setenv("AGENTCELL_API_MODEL", "anthropic:some-model")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-oat01-made-up-token")
    monkeypatch.setenv("HTTPS_PROXY", "http://corpproxy:3128")
    live("api", typed="n\n")
    text, _ = report(capsys)
    assert re.search(r"Warning: .* https://code\.claude\.com\S+\nSend them", text)
    assert ("ok    network    proxy" in text, "corpproxy" in text) == (True, False)


def test_nothing_is_sent_without_a_yes_or_a_model(api, live, monkeypatch, capsys):
    for typed in ("\n", "no\n"):
        live("api", typed=typed)
        assert capsys.readouterr().out.endswith("Nothing was sent.\n")
    with pytest.raises(UsageError, match=r"Nobody can answer.* doctor --live api`"):
        live("api", typed="")
    with pytest.raises(UsageError, match=r"^--live takes a provider's name: api, [a-z, ]+\.$"):
        live(KEY)
    monkeypatch.delenv("AGENTCELL_API_MODEL")
    with pytest.raises(SetupError, match="Set AGENTCELL_API_MODEL"):
        live("api")
    assert not api.requests


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("POST https://ada:pw@llm.acme.example/v1?k=1 failed.", "POST [address] failed."),
        (
            "ENOTFOUND llm.acme.example:8443, or 10.1.2.3, or [fd00::1]:80",
            "ENOTFOUND [address], or [address], or [address]",
        ),
        ("No route to Acmegate or to corpproxy", "No route to [redacted] or to [redacted]"),
        ("Cannot open /mnt/Acme Merger/q3.csv: gone", "Cannot open [path]: gone"),
        (r"Cannot open 'C:\Users\Ada L\x.pem'.", "Cannot open '[path]'."),
        ("Incorrect key sk-proj-ab***wxyz for org-Acme123", "Incorrect key [redacted] for [redacted]"),
        ("arn:aws:iam::123456789012:user/ada is not\nada@acme.example", "[redacted] is not [address]"),
        ("The key hunter2 of {user}", "The key [redacted] of [redacted]"),
        ("2.1.358 (Claude Code), claude-sonnet-4-5-20250929, gpt-5.2: HTTP 429", None),
    ],
)
def test_the_mask_leaves_only_what_a_bug_report_needs(monkeypatch, text, masked):
    monkeypatch.setenv("HTTPS_PROXY", "http://corpproxy:3128")
    mask = ReportMask(Access(Credential("KEY", "hunter2"), "http://acmegate/v1", ""))
    assert mask.line(text.format(user=getpass.getuser())) == (masked or text)
