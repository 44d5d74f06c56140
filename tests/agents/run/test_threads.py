"""Threads as a run meets them: forks, busy, lost leases, and conversations that cannot be resumed."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from agentcell import Notice, ResumeError, RunError, SQLStore, StoreError, ThreadBusyError, UsageError
from agentcell.testing import Hold, HTTPError
from fake_provider import Fake, FakeChat, Frozen
from stored import append, sql
from support import ROOT, eventually

RESUME = """
import sys
from agentcell import Agent, SQLStore
from fake_provider import FakeChat

with Agent(FakeChat(base_url=sys.argv[2]), store=SQLStore(sys.argv[1])) as agent:
    agent.thread("main", resume_only=True).run("BETA")
"""


@pytest.fixture
def url(tmp_path):
    """Of the `store` fixture."""
    return f"sqlite:///{tmp_path}/state/threads.db"


def notices(result):
    return " ".join(entry.text for entry in result.transcript if isinstance(entry, Notice))


def prompts(thread):
    return [turn.prompt for turn in thread.turns]


def test_another_process_resumes_a_thread_and_this_one_follows(fake_model, make, url, workspace):
    thread = make().thread("main")
    thread.run("ALPHA")
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([sys.executable, "-c", RESUME, url, fake_model.url], cwd=workspace, env=env, check=True)
    assert "ALPHA" in fake_model.requests[-1].text
    assert not notices(thread.run("GAMMA"))
    assert "BETA" in fake_model.requests[-1].text
    assert prompts(thread) == ["ALPHA", "BETA", "GAMMA"]


def test_a_fork_at_any_turn_leaves_the_parent_as_it_was(fake_model, make, store):
    def heard():
        return [word for word in ("ALPHA", "BETA", "GAMMA", "FORKED") if word in fake_model.requests[-1].text]

    thread = make().thread("main")
    first, _ = thread.run("ALPHA"), thread.run("BETA")
    before = [(turn, store.checkpoint(turn.id)) for turn in thread.turns]
    for number, at in enumerate([first, first.id, thread.turns[0]]):
        assert prompts(thread.fork(f"early-{number}", at=at)) == ["ALPHA"]
    thread.fork("early", at=first).run("FORKED")
    assert heard() == ["ALPHA", "FORKED"]
    thread.fork("late").run("FORKED")  # It takes over the parent's idle process.
    assert heard() == ["ALPHA", "BETA", "FORKED"]
    assert [(turn, store.checkpoint(turn.id)) for turn in thread.turns] == before
    thread.run("GAMMA")
    assert heard() == ["ALPHA", "BETA", "GAMMA"]


def test_a_failed_turn_is_kept_and_nothing_follows_it(fake_model, make, store):
    fake_model.script("One.", HTTPError(401))
    thread = make().thread("main")
    first = thread.run("ALPHA")
    with pytest.raises(RunError, match=r"from credentials=.*Give a valid one there") as failure:
        thread.run("BETA")
    failed = store.turn(failure.value.result.id)
    assert (failed.parent, failed.error, prompts(thread)) == (first.id, str(failure.value), ["ALPHA"])
    for name, at, message in [("b", failed, "failed"), ("main", None, "already is"), ("b", 0, "is no turn")]:
        with pytest.raises(UsageError, match=message):
            thread.fork(name, at=at)
    with pytest.raises(StoreError, match="no turn 'absent'"):
        thread.fork("b", at="absent")
    assert [info.name for info in store.threads()] == ["main"]


def test_a_second_writer_is_told_that_the_thread_is_busy(fake_model, make):
    fake_model.script([hold := Hold(), "First."])
    thread = make().thread("main")
    stream = thread.stream("ALPHA")
    hold.wait_until_reached()
    for second in (thread.stream("BETA"), make().thread("main").stream("BETA")):
        with pytest.raises(ThreadBusyError, match="is busy"):
            second.result()
        assert [event.kind for event in second] == ["run_started", "run_finished"]
    hold.release()
    assert (stream.result().text, prompts(thread)) == ("First.", ["ALPHA"])


def test_a_long_turn_keeps_renewing_its_lease_through_a_fault(make, url):
    renewed = threading.Semaphore(0)

    class Flaky(SQLStore):
        def renew(self, lease):
            renewed.release()
            raise StoreError("Not this time.")

    def approve(_):
        return all(renewed.acquire(timeout=60) for _ in range(3))

    agent = make(Fake(), store=Flaky(url, lease_seconds=0.03), approve=approve)
    assert agent.thread("main").run(">>> say(str(ask()['allowed']))").text == "True"


def test_a_turn_whose_thread_was_taken_over_goes_to_a_fork(make, store, url):
    class Silent(SQLStore):
        def renew(self, lease):
            """As when its machine sleeps."""

    def take_over():
        with suppress(ThreadBusyError):
            return append(store, prompt="Theirs")

    agent = make(Fake(), store=Silent(url, lease_seconds=0.05), approve=lambda _: bool(eventually(take_over)))
    result = agent.thread("main").run(">>> ask()")
    fork = store.turn(result.id).thread
    assert f"goes to its fork {fork!r}" in notices(result)
    assert (prompts(agent.thread("main")), prompts(agent.thread(fork))) == (["Theirs"], [">>> ask()"])


def test_after_a_damaged_checkpoint_the_thread_goes_on_from_its_transcript(fake_model, make, url):
    fake_model.script("FIRST-ANSWER")
    make().thread("main").run("ALPHA")
    sql(url, "UPDATE agentcell_pieces SET data = substr(data, 1, length(data) / 2)")
    strict = make().thread("main", resume_only=True)
    with pytest.raises(ResumeError, match=r"checkpoint is damaged\. Without resume_only"):
        strict.run("Refused")
    assert "goes on from its transcript" in notices(make().thread("main").run("BETA"))
    assert not notices(strict.run("GAMMA"))
    assert all(word in fake_model.requests[-1].text for word in ("ALPHA", "FIRST-ANSWER", "BETA"))
    assert prompts(strict) == ["ALPHA", "BETA", "GAMMA"]


def test_a_thread_changes_provider(fake_model, make):
    class Other(FakeChat):
        spec = replace(FakeChat.spec, name="other", codec="other-messages")

    fake_model.script("FIRST-ANSWER", "Second.")
    make().thread("main").run("ALPHA")
    thread = make(fake_model.driver(Other())).thread("main")
    assert "its last turn ran on fakechat" in notices(thread.run("BETA"))
    assert "User: ALPHA\n\nAssistant: FIRST-ANSWER" in fake_model.requests[-1].text
    assert [turn.provider for turn in thread.turns] == ["fakechat", "other"]


@pytest.mark.parametrize(("driver", "resumed"), [(Fake, True), (Frozen, False)])
def test_only_what_a_provider_freezes_ends_its_conversation(make, driver, resumed):
    thread = make(driver()).thread("main")
    thread.run("one")
    result = thread.run("two", instructions="New", model="another")
    assert (result.text == "one\ntwo") == resumed == ("have changed" not in notices(result))


def test_a_long_transcript_loses_its_oldest_turns(make, store):
    for number in range(8):
        append(store, prompt=f"PROMPT-{number}", answer="word " * 4000)
    heard = make(Fake()).thread("main").run("Go on").text
    assert [f"PROMPT-{number}" in heard for number in range(8)] == [False] * 4 + [True] * 4
    assert "Earlier turns are left out" in heard


def test_resume_only_needs_something_to_resume(make):
    with pytest.raises(ResumeError, match="it has no turns"):
        make().thread("mian", resume_only=True).run("Hello")


@pytest.mark.parametrize("name", ["", " ", "a\nb", "a\n", "a\0", "\ud800", "x" * 4001, None, 7], ids=range(9))
def test_wrong_names_are_refused(make, name):
    with pytest.raises(UsageError, match="cannot name a thread"):
        make().thread(name)


def test_any_notebook_path_can_name_a_thread(make):
    name = "/work/Report 9.41\u202fAM 👩\u200d🔬.ipynb"
    assert make().thread(name).name == name
