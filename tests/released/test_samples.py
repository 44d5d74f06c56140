"""Stored data keeps opening: what each release wrote is read whole, and can be gone on with."""

import shutil
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from agentcell import MapError, Skill, SQLStore, toolsy
from agentcell.driver import Credential
from agentcell.workcell.credentials import find_access
from agentcell_claude import Claude
from kernels import Kernel
from samples import BATCHES, CELLS, KEY, NOTEBOOK, PROVIDERS, ROWS, Label, shopping, stock
from support import notices

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/threads.db"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def samples(request):
    return request.param


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTCELL_HOME", str(tmp_path / "state"))
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def store(samples, state):
    return SQLStore(shutil.copy(samples / "threads.db", state))


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_thread_resumes_from_its_checkpoint(make, model, store, provider):
    clean, failed = store.turns(provider)
    assert (clean.prompt, clean.metadata, failed.events[-1].reason) == (
        "OLD-PROMPT",
        {"user": "ada"},
        "unauthorized",
    )
    model.script("New.")
    result = make(model.driver(provider), tools=[stock]).thread(provider, resume_only=True).run("Go on")
    others = [each for each in notices(result) if "recorded with model" not in each]  # Codex's default moves.
    assert (result.text, others) == ("New.", [])
    assert all(mark in model.requests[-1].text for mark in ("OLD-PROMPT", "OLD-ANSWER"))


@pytest.mark.parametrize("name", BATCHES)
def test_batch_answers_are_reused(make, model, name):
    answers = make(tools=[stock]).map("Describe it.", ROWS, token_budget=0, **BATCHES[name])
    expected = [Label(length=3), Label(length=4)] if name == "typed" else [f"{name} 1", f"{name} 2"]
    assert (answers.values, model.requests) == (expected, [])


def test_batch_answers_are_reused_by_shared_requests_and_samples(make, model):
    answers = make().map("Describe it.", ROWS, token_budget=0, rows_per_request=2, sample=2)
    assert (answers.values, answers.estimate, model.requests) == (["text 1", "text 2"], None, [])


def test_batch_answers_with_tools_are_reused_until_a_tool_or_a_skill_changes(make, model):
    def reused(tools=(stock,), **changes):
        try:
            return (
                make(tools=tools)
                .map("Describe it.", ROWS, token_budget=0, **BATCHES["tools"] | changes)
                .values
            )
        except MapError as error:
            return error.result.values

    assert reused() == ["tools 1", "tools 2"]
    assert reused([toolsy.tool(lambda item: 0, name="stock")]) == [None, None]
    assert reused(skills=[Skill("units", "For measurements.", "Use feet.")]) == [None, None]
    assert reused() == ["tools 1", "tools 2"]


def replay_all(kernel):
    _, *asked = [kernel.run(code, id) for id, code in CELLS.items()]
    assert [cell.replayed for cell in asked] == [True] * 5
    assert kernel.value("(float(total), answer, numbers)") == "(13.5, 'It is 13.5.', [1, 2])"


def test_a_notebook_replays_from_the_store_unasked_and_goes_on(store, signed_in, model, workspace):
    with closing(Kernel(workspace, **NOTEBOOK)) as kernel:
        replay_all(kernel)
        assert not model.requests
        assert "transcript" not in kernel.run("%agent And now?", "new").text
    assert "It is 13.5." in model.requests[-1].text


def test_a_notebook_replays_from_its_file_alone(samples, workspace):
    settings = {"AGENTCELL_RECORDINGS": str(samples / "analysis.ipynb"), "AGENTCELL_APPROVE": "all"}
    with closing(Kernel(workspace, AGENTCELL_REPLAY="only", **settings)) as kernel:
        replay_all(kernel)


def test_a_login_opens(samples, state):
    (state / "logins").mkdir()
    shutil.copy(samples / "login.json", state / "logins" / "claude.json")
    access = find_access(Claude())
    assert access.credential == Credential("ANTHROPIC_API_KEY", KEY)
    assert access.base_url.endswith("/scripted-model")


def test_a_toolsy_snapshot_and_history_open(samples):
    session = shopping()
    session.import_snapshot((samples / "snapshot.json").read_text())
    assert session.state == {"due": date(2020, 1, 2), "note": {"gift": True}}
    call, outcome = toolsy.load_history((samples / "history.json").read_text())
    assert (call, outcome.decode(dict)) == (toolsy.Call("stock", {"item": "tea"}, id="c1"), {"tea": 7})
