"""`login`, `logout` and `status`, through the installed command."""

import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from agentcell import cli
from agentcell.driver import Credential
from agentcell.errors import AgentcellError, CredentialError
from agentcell.testing import HTTPError
from agentcell.workcell.credentials import find_access
from agentcell.workcell.paths import state_folder
from agentcell_claude import Claude
from agentcell_codex import Codex

COMMAND = str(Path(sys.executable).with_name("agentcell"))
KEY = "made-up-key-0123456789"


def agentcell(*words, typed=""):
    done = subprocess.run([COMMAND, *words], input=typed, capture_output=True, text=True, check=False)
    assert KEY not in done.stdout + done.stderr
    return done


def login_file(provider):
    return state_folder() / "logins" / f"{provider}.json"


def saved(provider):
    login = json.loads(login_file(provider).read_text())
    return login["key"], login["value"]


def status(provider):
    (row,) = (line for line in agentcell("status").stdout.splitlines() if line.startswith(provider))
    return " ".join(row.split())


def test_the_first_error_names_a_line_that_leads_to_a_run(make, model, home):
    with pytest.raises(CredentialError) as missing:
        make("claude").run("Hello")
    in_a_cell, line = str(missing.value).split("`")[1:4:2]
    assert (in_a_cell, line) == ("%agentcell login claude", "agentcell login claude")

    with pexpect.spawn(COMMAND, [*line.split()[1:], "--base-url", model.url], encoding="utf-8") as terminal:
        terminal.expect_exact("(not shown): ")
        terminal.sendline(KEY)
        shown = terminal.read()
    assert (terminal.exitstatus, KEY in shown) == (0, False)
    assert "Saved ANTHROPIC_API_KEY for Claude Code" in shown
    file = login_file("claude")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent, state_folder())]
    assert modes == [0o600, 0o700, 0o700]
    assert status("claude") == f"claude installed ANTHROPIC_API_KEY, from agentcell login, for {model.url}"

    assert make("claude").run("Hello").transcript.started.credential == "ANTHROPIC_API_KEY"
    assert model.requests[-1].headers["x-api-key"] == KEY
    model.script(HTTPError(401))
    with pytest.raises(AgentcellError, match=r"ANTHROPIC_API_KEY \(from agentcell login\).*login claude"):
        make("claude").run("Hello")

    assert agentcell("logout", "claude").stdout == "Deleted the login for Claude Code.\n"
    assert not [path for path in home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert status("claude") == "claude installed Claude Code has no credential."


def test_an_interrupted_login_saves_nothing():
    with pexpect.spawn(COMMAND, ["login", "claude"], encoding="utf-8") as terminal:
        terminal.expect_exact("(not shown): ")
        terminal.sendintr()
        assert "Traceback" not in terminal.read()
    assert (terminal.exitstatus, state_folder().exists()) == (130, False)


def test_a_key_can_be_piped_in_and_an_empty_pipe_names_the_other_ways():
    done = agentcell("login", "codex", typed=f"{KEY}\r\n")
    assert (done.returncode, done.stderr, saved("codex")) == (0, "", ("OPENAI_API_KEY", KEY))
    done = agentcell("login", "codex")
    assert (done.returncode, saved("codex")) == (1, ("OPENAI_API_KEY", KEY))
    assert done.stderr == "agentcell: Nobody can type here. Use --from-env VAR or --from-file PATH.\n"


def test_a_key_that_was_copied_with_its_name_is_refused(monkeypatch):
    monkeypatch.setenv("MINE", f"ANTHROPIC_API_KEY={KEY}")
    with pytest.raises(AgentcellError, match=r"begins with ANTHROPIC_API_KEY\. Copy the key alone"):
        cli.execute(["login", "claude", "--from-env", "MINE"])


def test_a_key_in_an_argument_is_refused_and_not_repeated():
    done = agentcell("login", "claude", KEY)
    assert (done.returncode, "takes no secret as an argument" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "variable", "start", "key"),
    [
        ("claude", "MINE", "sk-ant-api03-", "ANTHROPIC_API_KEY"),
        ("claude", "MINE", "sk-ant-oat01-", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("claude", "MINE", "ABSK", "AWS_BEARER_TOKEN_BEDROCK"),
        ("claude", "MINE", "bedrock-api-key-", "AWS_BEARER_TOKEN_BEDROCK"),
        ("claude", "ANTHROPIC_AUTH_TOKEN", "", "ANTHROPIC_AUTH_TOKEN"),
        ("Codex", "MINE", "sk-", "OPENAI_API_KEY"),
        ("gemini", "MINE", "", "GEMINI_API_KEY"),
        ("gemini --key GOOGLE_API_KEY", "GEMINI_API_KEY", "", "GOOGLE_API_KEY"),
        ("copilot", "GH_TOKEN", "github_pat_", "COPILOT_GITHUB_TOKEN"),
        ("copilot --base-url http://localhost:11434/v1", "MINE", "", "COPILOT_PROVIDER_API_KEY"),
    ],
)
def test_the_kind_of_key_comes_from_its_name_its_start_or_its_address(
    monkeypatch, words, variable, start, key
):
    monkeypatch.setenv(variable, start + KEY)
    cli.execute(["login", *words.split(), "--from-env", variable])
    assert saved(words.split()[0].lower()) == (key, start + KEY)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff{key}\r\n\r\n",
        "  \u201c{key}\u201d",
        "# ANTHROPIC_API_KEY=old\nOTHER_KEY=x\nexport ANTHROPIC_API_KEY='{key}'  # mine\n",
        "ANTHROPIC_API_KEY=old\r\nANTHROPIC_API_KEY = {key}\r\n",
        "ANTHROPIC_API_KEY: {key}",
        'set "ANTHROPIC_API_KEY={key}"',
        '$env:ANTHROPIC_API_KEY = "{key}";',
        "anthropic_api_key={key}",
    ],
)
def test_a_file_holds_the_key_alone_or_assigns_it(home, text):
    (home / "my keys").write_bytes(text.format(key=KEY).encode())
    cli.execute(["login", "claude", "--from-file", "~/my keys"])
    assert saved("claude") == ("ANTHROPIC_API_KEY", KEY)


@pytest.mark.parametrize("secret", ["bWFkZSt1cA=", "bWFkZS_1cA==", "team:made-up"])
def test_a_key_that_resembles_an_assignment_is_saved_whole(home, secret):
    (home / "key").write_text(f"{secret}\n")
    cli.execute(["login", "claude", "--from-file", "~/key"])
    assert saved("claude") == ("ANTHROPIC_API_KEY", secret)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"\n", "is empty"),
        (f"OPENAI_API_KEY={KEY}".encode(), "does not set ANTHROPIC_API_KEY"),
        (f"TOKEN={KEY}".encode(), "does not set ANTHROPIC_API_KEY"),
        (f"api-key={KEY}".encode(), "does not set ANTHROPIC_API_KEY"),
        (f"ANTHROPIC_API_KEY=\n{KEY}".encode(), "does not set ANTHROPIC_API_KEY"),
        (b'ANTHROPIC_API_KEY="$(pass claude)"', "No shell reads"),
        (f"My key\n{KEY}".encode(), "Copy the key alone"),
        (f"{KEY}\u200b".encode(), "Copy the key alone"),
        (KEY.encode("utf-16"), "Save it as UTF-8"),
        (f'{{"tokens":{{"refresh_token":"{KEY}"}}}}'.encode(), "own login cannot be shared"),
    ],
)
def test_any_other_file_is_refused_without_quoting_it(tmp_path, content, problem):
    (tmp_path / "keys").write_bytes(content)
    with pytest.raises(AgentcellError, match=problem) as refusal:
        cli.execute(["login", "claude", "--from-file", str(tmp_path / "keys")])
    assert (KEY in str(refusal.value), state_folder().exists()) == (False, False)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (KEY, "Name a provider, not a key"),
        (f"claude --key {KEY}", "not its value"),
        (f"claude --api-key={KEY}", "takes no secret"),
        (f"claude --from={KEY}", "takes no secret"),
        (f"claude --from-env {KEY}", "takes its name"),
        (f"claude --from-file {KEY * 20}", "no such file"),
        ("claude --from-file ~nobody-of-this-name/key", "no such file"),
        ("claude --from-env MINE --key GH_TOKEN", "Use ANTHROPIC_API_KEY or"),
        ("claude --from-env MINE --base-url localhost:4000", "starts with https://"),
        ("claude --browser", "has no browser sign-in"),
        ("copilot --from-env MINE --base-url https://gateway.example", "never sent to a --base-url"),
        ("antigravity", "no adapter yet"),
        ("claud", "no provider 'claud'"),
    ],
)
def test_a_wrong_command_saves_nothing_and_repeats_no_key(monkeypatch, words, problem):
    monkeypatch.setenv("MINE", f"github_pat_{KEY}")
    with pytest.raises(AgentcellError, match=problem) as refusal:
        cli.execute(["login", *words.split()])
    assert (KEY in str(refusal.value), state_folder().exists()) == (False, False)


def test_a_browser_sign_in_is_saved_with_its_renewal(monkeypatch, capsys):
    def sign_in(_, say):
        say("Enter this code.")
        return Credential("CHATGPT_ACCESS_TOKEN", KEY, "RENEWAL")

    monkeypatch.setattr(Codex, "sign_in", sign_in)
    cli.execute(["login", "codex", "--browser"])
    assert "\nEnter this code.\nSaved CHATGPT_ACCESS_TOKEN" in capsys.readouterr().out
    assert json.loads(login_file("codex").read_text())["renewal"] == "RENEWAL"


def test_a_driver_comes_before_a_login_and_a_login_before_the_environment(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    agentcell("login", "claude", "--base-url", f"https://ada:{KEY}@gateway.example/?key={KEY}", typed="saved")
    assert find_access(Claude(credentials={"ANTHROPIC_API_KEY": "given"})).base_url is None
    assert find_access(Claude()).credential.value == "saved"
    assert status("claude").endswith("from agentcell login, for https://gateway.example/")
    assert "ANTHROPIC_API_KEY is set in the environment" in agentcell("logout", "claude").stdout
    assert status("claude").endswith("ANTHROPIC_API_KEY, from the environment")
    assert "has no saved login" in agentcell("logout", "claude").stdout


def test_a_version_1_login_opens():
    login_file("claude").parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("login-1.json"), login_file("claude"))
    access = find_access(Claude())
    assert access.credential == Credential("ANTHROPIC_AUTH_TOKEN", "a-made-up-token-in-a-saved-login")
    assert access.base_url == "https://gateway.example/claude"


@pytest.mark.parametrize("text", [KEY, json.dumps({"version": 2, "key": "ANTHROPIC_API_KEY", "value": KEY})])
def test_a_login_that_cannot_be_read_is_not_passed_over_and_can_be_replaced(monkeypatch, text):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    login_file("claude").parent.mkdir(parents=True)
    login_file("claude").write_text(text)
    assert "damaged, unreadable or from a newer agentcell" in status("claude")
    cli.execute(["login", "claude", "--from-env", "ANTHROPIC_API_KEY"])
    assert find_access(Claude()).source == "agentcell login"


def test_a_state_folder_that_cannot_be_made_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AGENTCELL_HOME", str(tmp_path / "file"))
    done = agentcell("login", "claude", typed=KEY)
    assert (done.returncode, "Set AGENTCELL_HOME" in done.stderr) == (1, True)
    assert "has no credential" in status("claude")
