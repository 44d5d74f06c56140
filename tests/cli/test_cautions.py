"""The warnings about a credential that may put its account at risk."""

import warnings

import pytest

from agentcell import MapError, cli
from agentcell.errors import CredentialError
from agentcell.workcell.paths import state_folder
from agentcell_claude import Claude
from agentcell_codex import Codex

TERMS = "https://code.claude.com/docs/en/legal-and-compliance"
TOKEN, KEY = "sk-ant-oat01-made-up-token", "sk-ant-api03-made-up-key"


@pytest.fixture
def log_in(monkeypatch, capsys):
    def log_in(secret, *flags, provider="claude"):
        monkeypatch.setenv("SECRET", secret)
        cli.execute(["login", provider, "--from-env", "SECRET", *flags])
        return capsys.readouterr().out

    return log_in


@pytest.mark.parametrize(
    ("provider", "flags"), [("claude", ()), ("claude", ("--key", "ANTHROPIC_AUTH_TOKEN")), ("api", ())]
)
def test_a_subscription_s_token_is_saved_after_a_warning_which_status_repeats(
    log_in, capsys, provider, flags
):
    warning, saved = log_in(TOKEN, *flags, provider=provider).splitlines()
    assert (warning.startswith("Warning: "), TERMS in warning, saved.startswith("Saved")) == (True,) * 3
    cli.execute(["status"])
    assert warning in capsys.readouterr().out


def test_an_api_key_gets_none(log_in, capsys):
    said = log_in(KEY)
    cli.execute(["status"])
    assert "Warning" not in said + capsys.readouterr().out


def test_a_token_in_the_environment_gets_one_too(monkeypatch, capsys):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", TOKEN)
    cli.execute(["status"])
    assert TERMS in capsys.readouterr().out


def test_the_browser_sign_in_warns_before_it_begins(monkeypatch, capsys):
    def give_up(*_):
        raise CredentialError(capsys.readouterr().out)

    monkeypatch.setattr(Codex, "sign_in", give_up)
    with pytest.raises(CredentialError, match=r"Warning: .*developers\.openai\.com/siwc"):
        cli.execute(["login", "codex", "--browser"])
    assert not (state_folder() / "logins").exists()


def test_every_batch_warns_before_it_begins(make, log_in):
    log_in(TOKEN)
    with warnings.catch_warnings(record=True, action="ignore") as shown:  # As many notebooks begin.
        for _ in range(2):
            with pytest.raises(MapError, match="budget"):
                make(Claude(), boundary="host").map("Label", ["a"], token_budget=0)
    assert [(each.category, TERMS in str(each.message)) for each in shown] == [(UserWarning, True)] * 2


def test_a_login_that_drops_an_address_says_so(log_in):
    log_in(KEY, "--base-url", "https://gateway.example")
    assert "was for https://gateway.example, but this key will go to the vendor" in log_in(KEY)
    assert "Warning" not in log_in(KEY)
