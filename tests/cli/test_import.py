"""`agentcell import`, on made-up homes, and what a cell then gets."""

import io
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentcell import Agent, SetupError, Skill, UsageError, cli
from agentcell.agents.run.config import make_run_config
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns.resolve import resolve_agent
from agentcell.workcell.paths import state_folder
from fake_provider import FakeChat

CLAUDE = {
    "oauthAccount": {"emailAddress": "PRIVATE"},
    "projects": {"/sales": {"mcpServers": {"local": {"command": "serve"}}}, "/other": {"history": []}},
    "mcpServers": {
        "maps": {"command": "maps-mcp", "args": ["--key=OWN-KEY"]},
        "wiki": {"type": "http", "url": "http://127.0.0.1:2/OWN-KEY", "headers": {"X-Key": "${WIKI_TOKEN}"}},
        "odd": {"type": "ws", "url": "ws://127.0.0.1:1"},
    },
}
FILES = {
    ".claude.json": json.dumps(CLAUDE),
    ".claude/.credentials.json": "PRIVATE",
    ".claude/CLAUDE.md": "RULE-claude @style.md @.credentials.json",
    ".claude/style.md": "RULE-style",
    ".claude/skills/plot/SKILL.md": "---\ndescription: Plot\n---\n",
    ".claude/skills/empty/SKILL.md": "",
    ".codex/auth.json": "PRIVATE",
    ".codex/config.toml": '[mcp_servers.wiki]\nurl = "http://127.0.0.1:1/mcp"\n',
    ".codex/AGENTS.md": "RULE-codex",
    ".codex/skills/.system/SKILL.md": "Bundled",
    ".agents/skills/a-collection/tidy/SKILL.md": "---\ndescription: Tidy\n---\n",
    ".agents/skills/another/tidy/SKILL.md": "---\ndescription: Twin\n---\n",
}


@pytest.fixture(autouse=True)
def made_up_home(home, monkeypatch):
    for name, text in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    monkeypatch.setenv("WIKI_TOKEN", "a-made-up-token-of-the-wiki")


@pytest.fixture
def plan(fake_model, workspace):
    """What a cell would run with."""

    def plan(settings=(), each=None, **options):
        with Agent(fake_model.driver(FakeChat()), workspace=workspace, boundary="host", **options) as agent:
            session = SimpleNamespace(namespace={"a": agent}, setting=dict(settings).get)
            config = resolve_agent(session, Arguments("Go", agent="a", each=each), None).config
            return make_run_config(config, "Go", None).plan

    return plan


def contents(plan):
    skills = [path.partition("/")[0] for path in plan.skills]
    return sorted(plan.servers), sorted(skills), re.findall(r"RULE-(\w+)", plan.instructions)


def test_it_lists_asks_saves_and_removes(plan, monkeypatch, capsys):
    opened, open_file = [], Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *a, **k: opened.append(path.name) or open_file(path, *a, **k)
    )
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    cli.execute(["import", "claude"])
    listed = capsys.readouterr().out
    for row in (
        "MCP server +maps",
        "Left out +odd",
        "Left out +local +It is only for /sales",
        "Skill +plot",
        "Left out +empty",
        "Instructions +style.md",
    ):
        assert re.search(row, listed)
    assert ("OWN-KEY" in listed, contents(plan())) == (False, ([], [], []))

    cli.execute(["import", "claude"])
    with pytest.raises(UsageError, match="Add --yes"):
        cli.execute(["import", "codex"])
    cli.execute(["import", "codex", "--yes"])
    assert re.search("Left out +tidy .*another/tidy has the name of", capsys.readouterr().out)
    assert contents(both := plan()) == (["maps", "wiki"], ["plot", "tidy"], ["claude", "style", "codex"])
    assert both.servers["wiki"].headers == {"X-Key": "a-made-up-token-of-the-wiki"}
    assert not {".credentials.json", "auth.json"} & set(opened)
    saved = state_folder() / "imported" / "claude.json"
    assert (re.search("PRIVATE|made-up-token", saved.read_text()), saved.stat().st_mode & 0o77) == (None, 0)

    for _ in range(2):
        cli.execute(["import", "claude", "--remove"])
    assert contents(plan()) == (["wiki"], ["tidy"], ["codex"])


def test_all_that_is_given_ranks_above_it(plan):
    cli.execute(["import", "claude", "--yes"])
    assert contents(plan({"mcp": {}, "instructions": "RULE-set"})) == ([], ["plot"], ["set"])
    own = plan(instructions="", skills=[Skill("plot", "Own", ""), Skill("more", "More", "")])
    assert contents(own) == (["maps", "wiki"], ["more", "plot"], [])
    assert b"Own" in own.skills["plot/SKILL.md"]
    assert contents(plan(each="rows")) == ([], [], [])


def test_the_clients_own_variables_move_their_folders(home, monkeypatch, capsys):
    cli.execute(["import", "claude", "--yes"])
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "elsewhere"))
    cli.execute(["import", "claude"])
    assert re.search("There is nothing to import.*\nWhat was imported before stays", capsys.readouterr().out)


def test_version_1_opens_and_what_is_gone_is_a_notice(plan, monkeypatch):
    (saved := state_folder() / "imported" / "codex.json").parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("imported-1.json"), saved)
    assert contents(plan()) == (["wiki"], [], ["codex"])
    monkeypatch.delenv("WIKI_TOKEN")
    skill, server = plan().notices
    assert (skill.startswith("An imported skill is left out"), "WIKI_TOKEN" in server) == (True, True)
    saved.write_text('{"version": 2}')
    with pytest.raises(SetupError, match="newer agentcell"):
        plan()
