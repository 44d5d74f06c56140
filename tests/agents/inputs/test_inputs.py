"""What goes to the provider besides the prompt's text: skills, instructions, MCP servers and images."""

import base64
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from agentcell import Notice, Skill, UsageError
from agentcell.testing import Call
from agentcell_claude import Claude
from fake_provider import Fake, FakeChat
from support import notices, slow_cases

GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
SERVER = """
import json, os, sys

tool = {"name": "caption", "inputSchema": {"type": "object"}}
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        greeting = {"capabilities": {"tools": {}}, "serverInfo": {"name": "atlas", "version": "1"}}
        reply = {
            "initialize": {"result": {"protocolVersion": "2025-06-18", **greeting}},
            "tools/list": {"result": {"tools": [tool]}},
            "tools/call": {"result": {"content": [{"type": "text", "text": os.environ["CAPTION"]}]}},
        }.get(request["method"], {"error": {"code": -32601, "message": "No such method"}})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def write_skill(folder, purpose="Tidy up", **saved_as):
    folder.mkdir(parents=True)
    text = f"---\nname: {folder.name}\ndescription: {purpose}\n---\n\nSKILL-BODY\n"
    (folder / "SKILL.md").write_text(text, **saved_as)
    return folder


def names(result, kind):
    return [service.name for service in result.services if service.kind == kind]


def test_skills_are_offered_and_load_with_their_own_files_only(model, make, tmp_path):
    tidy = write_skill(tmp_path / "skills" / "tidy", "PLAIN-PURPOSE")
    write_skill(tmp_path / "skills" / "plot", "WINDOWS-PURPOSE", encoding="utf-8-sig", newline="\r\n")
    (tidy / "run.sh").write_text("#!/bin/sh\necho SCRIPT-$((6*7))\n")
    (tidy / ".env").touch()
    (tmp_path / "outside").touch()
    (tidy / "link").symlink_to(tmp_path / "outside")
    command = "cd ~/claude/skills/tidy && ./run.sh && echo FILES: $(ls -A)."
    model.script(Call("Skill", {"skill": "tidy"}), Call("Bash", {"command": command}), "Done.")
    skills = [
        tmp_path / "skills",
        tidy / "SKILL.md",
        Skill("note", 'INLINE-PURPOSE: "quoted" #1', "Note it."),
    ]
    result = make(skills=skills, approve="all").run("Go")
    first, last = model.requests[0].text, model.requests[-1].text
    assert all(mark in first for mark in ("PLAIN-PURPOSE", "WINDOWS-PURPOSE", 'INLINE-PURPOSE: "quoted" #1'))
    assert "SKILL-BODY" not in first
    assert all(mark in last for mark in ("SKILL-BODY", "SCRIPT-42", "FILES: SKILL.md run.sh."))
    assert names(result, "skill") == ["plot", "tidy", "note"]


@pytest.mark.parametrize("provider", slow_cases("copilot", "codex", "gemini"))
def test_untidy_front_matter_reaches_the_strictest_providers(model, make, tmp_path, provider):
    heads = {
        "spaces": "\n--- \nname: spaces \ndescription: PURPOSE-spaces \n--- \n",
        "pasted": "---\nname:\xa0pasted\ndescription:\xa0PURPOSE-pasted\n---\n",
        "colon": "---\nname: colon\ndescription: Use when: PURPOSE-colon\n---\n",
        "folded": "---\nname: folded\ndescription: >\n  Use when: PURPOSE-folded\n---\n",
        "long": f"---\nname: long\ndescription: PURPOSE-long {'😀' * 1025}\n---\n",
        "braces": "---\nname: { x }\ndescription: PURPOSE-braces\nargument-hint: [a] [b]\n---\n",
        "twin": "---\nname: colon\ndescription: PURPOSE-twin\nargument-hint: [a]\n---\n",
        "number": "---\nname: 2024\ndescription: [PURPOSE-number]\nversion: 2024-13-01\n---\n",
        "two words": f"---\nname: {'Long Name ' * 9}\ndescription: `PURPOSE-two words`\n---\n",
        "tab": "---\ndescription: PURPOSE-tab\nmetadata:\n\tauthor: Ada\nallowed-tools: {a: b}\n---\n",
        "quoted": '---\ndescription: PURPOSE-quoted\ndisable-model-invocation: "false"\non: push\n---\n',
        "bare": "# PURPOSE-bare\n\n",
    }
    for name, head in heads.items():
        (write_skill(tmp_path / "skills" / name) / "SKILL.md").write_text(f"{head}Do it.\n")
    result = make(model.driver(provider), skills=[tmp_path / "skills"]).run("Go")
    assert notices(result) == ["The description of the skill long is cut to 1,024 characters."]
    assert [name for name in heads if f"PURPOSE-{name}" not in model.requests[-1].text] == []


@pytest.mark.parametrize("line", ['disable-model-invocation: "True"', "paths: '*.py'"])
def test_a_skill_that_a_cli_holds_back_gets_a_notice(fake_model, make, tmp_path, line):
    result = make(skills=[write_skill(tmp_path / "tidy", f"Tidy\n{line}\n2024: new")]).run("Go")
    key = line.partition(":")[0]
    assert notices(result) == [f"The skill tidy has {key}, so the agent may not be offered it."]


def test_wrong_skills_are_refused(make, tmp_path):
    (bare := write_skill(tmp_path / "bare") / "SKILL.md").write_text("---\nname: bare\n---\n")
    tidy, huge = write_skill(tmp_path / "a" / "tidy"), write_skill(tmp_path / "a" / "huge")
    with (huge / "data").open("wb") as file:
        file.truncate(51 * 2**20)
    for skills, message in [
        ([tidy, Skill("tidy", "Another", "")], "Two different skills are called 'tidy'"),
        ([tmp_path / "absent"], "no SKILL.md in"),
        ([huge], "over 50 MiB"),
        ([bare], "does not say when to use the skill"),
        ([write_skill(tmp_path / "wide", encoding="utf-16")], "Save it as UTF-8"),
        ([5], "5 is neither"),
        (["Tidy the data. " * 50], "Cannot read the skill|no SKILL.md in"),
    ]:
        with pytest.raises(UsageError, match=message):
            make(FakeChat()).stream("Go", skills=skills)
    with pytest.raises(UsageError, match="cannot name a skill"):
        Skill("../up", "", "")
    with pytest.raises(UsageError, match="Fake takes no skills"):
        make(Fake()).stream("Go", skills=[tidy])


def test_instruction_files_are_read_for_each_turn_and_not_through_a_link(
    fake_model, make, workspace, tmp_path
):
    (workspace / "AGENTS.md").write_text("OLD-RULE")
    (tmp_path / "private").write_text("OUTSIDE-TEXT")
    (workspace / "CLAUDE.md").symlink_to(tmp_path / "private")
    thread = make().thread("main")
    thread.run("One")
    (workspace / "AGENTS.md").write_text("NEW-RULE: größer\n", encoding="utf-8-sig", newline="\r\n")
    thread.run("Two")
    marks = ("OLD-RULE", "\n\nNEW-RULE: größer\n", "OUTSIDE-TEXT")
    assert [[mark in request.text for mark in marks] for request in fake_model.requests] == [
        [True, False, False],
        [False, True, False],
    ]


def test_claude_md_imports_files_of_the_workspace(fake_model, make, workspace, tmp_path):
    class ReadsClaudeFiles(FakeChat):
        spec = replace(FakeChat.spec, instruction_files=Claude.spec.instruction_files)

    files = {
        "CLAUDE.md": "See @docs/_style_.md, @AGENTS.md and (@my\\ notes.md#top). Ask @sales or a@b.md.\n"
        "`@code.md`\n\n```\n@code.md\n```\n- @../private.md\n- @link.md\n- @gone.md\n- @logo.png",
        "AGENTS.md": "MARK-agents",
        "CLAUDE.local.md": "MARK-local",
        "docs/_style_.md": "MARK-style @../CLAUDE.md @deeper.md",
        "docs/deeper.md": "MARK-deeper",
        "my notes.md": "MARK-notes",
        "logo.png": "\0",
        **dict.fromkeys(("code.md", "b.md", "../private.md"), "MARK-wrong"),
    }
    (workspace / "docs").mkdir()
    for name, text in files.items():
        (workspace / name).write_text(text)
    (workspace / "link.md").symlink_to(tmp_path / "private.md")
    result = make(fake_model.driver(ReadsClaudeFiles())).run("Go")
    marks = re.findall(r"MARK-(\w+)", fake_model.requests[0].text)
    assert marks == ["agents", "style", "deeper", "notes", "local"]
    assert notices(result) == [
        "@../private.md in CLAUDE.md is left out. Only files of the workspace can be imported.",
        "@link.md in CLAUDE.md is left out. Only files of the workspace can be imported.",
        "@gone.md in CLAUDE.md is left out. There is no such file.",
        f"@logo.png in CLAUDE.md is left out. {workspace}/logo.png is not UTF-8 text. Save it as UTF-8.",
    ]


def test_an_external_server_is_asked_about_and_one_that_is_down_is_reported(model, make):
    servers = {
        "atlas": {"command": sys.executable, "args": ["-c", SERVER], "env": {"CAPTION": "FROM-THE-SERVER"}},
        "down": {"command": "false"},
    }
    asked = []
    model.script(Call("caption"), "Done.")
    result = make(mcp=servers, approve=lambda request: asked.append(request.tool) or True).run("Go")
    assert "FROM-THE-SERVER" in model.requests[-1].text
    assert (asked, names(result, "mcp")) == (["mcp__atlas__caption"], ["atlas", "down"])
    assert any(
        "down is not available" in entry.text for entry in result.transcript if isinstance(entry, Notice)
    )


@pytest.mark.parametrize("wrapper", [None, "mcpServers", "servers"])
def test_a_file_of_servers_is_read_as_mcp_clients_write_it(make, tmp_path, wrapper):
    servers = {
        "local": {"type": "stdio", "command": "true"},
        "remote": {"type": "http", "url": "http://me:secret@127.0.0.1:1/mcp?key=secret"},
        "off": {"command": "true", "disabled": True},
    }
    text = json.dumps({wrapper: servers} if wrapper else servers, indent=2)
    (path := tmp_path / "mcp.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    services = make(Fake(), mcp=path).run("Go").services
    assert [(each.name, each.location) for each in services if each.kind == "mcp"] == [
        ("local", "true"),
        ("remote", "http://127.0.0.1:1/mcp"),
    ]


@pytest.mark.parametrize(
    ("mcp", "message"),
    [
        (["one"], "servers by name"),
        ({"agentcell": {"command": "true"}}, "cannot be called 'agentcell'"),
        ({"a__b": {"command": "true"}}, "cannot be called"),
        ({"one": {}}, "either an http"),
        ({"one": "ftp://127.0.0.1"}, "either an http"),
        ({"one": {"command": "true", "url": "http://127.0.0.1:1"}}, "either an http"),
        ({"one": {"command": "true", "args": "-v"}}, r"one\.args"),
        ({"one": {"command": "true", "includeTools": ["read"]}}, "'includeTools', which is not supported"),
        ({"one": {"url": "http://127.0.0.1:1", "type": "ws"}}, r"one\.type"),
        ({"one": {"command": "true", "arg": ["-v"]}}, "'arg', which is not supported"),
        ({"one": {"url": "http://127.0.0.1:1", "headers": "Bearer SECRET"}}, r"one\.headers"),
        ("absent.json", "Cannot read"),
        (__file__, "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and value != __file__ else "",
)
def test_wrong_servers_are_refused(make, mcp, message):
    with pytest.raises(UsageError, match=message) as failure:
        make().stream("Go", mcp=mcp)
    assert "SECRET" not in str(failure.value)


def test_an_image_goes_by_its_content_and_stays_in_the_thread(model, make, tmp_path):
    (path := tmp_path / "misnamed.png").write_bytes(GIF)
    thread = make().thread("main")
    thread.run(["What is", path, "this?"])
    thread.run("Look again", spawn=True)
    assert thread.turns[0].prompt == "What is\n\nthis?"
    for request in model.requests:
        assert f"image/gif\n{base64.b64encode(GIF).decode()}" in request.text


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (lambda: " \n", "is empty"),
        (lambda: [GIF], "is empty"),
        (lambda: None, "not NoneType"),
        (lambda: "x" * 4_000_001, "Put the data in a file"),
        (lambda: ["Look", Path("absent.png")], "Cannot read the image"),
        (lambda: ["Look", Path(__file__)], "not a PNG"),
        (lambda: ["Look", GIF[:4] + bytes(4_000_000)], "is damaged"),
    ],
)
def test_wrong_prompts_are_refused(make, prompt, message):
    with pytest.raises(UsageError, match=message):
        make().stream(prompt())
