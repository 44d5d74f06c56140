"""Bad timing, dead processes, odd text and sheer size, on each real CLI in the default boundary.

A CLI takes seconds to start, so one thread goes through a list of mishaps, with a clean turn after each.
"""

import subprocess
import sys
import tempfile
import threading

import anyio
import pytest
from pydantic import BaseModel, Field

from agentcell import ApprovalClosedError, ApprovalRequest, RunError, UsageReported
from agentcell.testing import Call, Hold, Think, _gemini
from support import eventually, is_running, provider_processes, supervisors

ODD = "a\ud800b\0c"
READERS = {
    "claude": lambda path: Call("Read", {"file_path": path}),
    "codex": lambda path: Call("exec_command", {"cmd": f"cat {path}"}),
    "copilot": lambda path: Call("view", {"path": path}),
    "gemini": lambda path: Call("read_file", {"file_path": path}),
}
OTHER_HOST = """\
import sys
from agentcell import Agent, SQLStore
from agentcell.agents.providers import load_driver
provider, url, key, store = sys.argv[1:]
driver = type(load_driver(provider))(base_url=url, credentials={key: "made-up-key-for-a-scripted-model"})
Agent(driver, store=SQLStore(store), approve="all").thread("main").run("LOST-PROMPT")
"""


class Scene:
    """A thread on one provider, and what is needed to bring it into trouble."""

    def __init__(self, provider, shell, make, model, workspace, homes):
        async def wait() -> None:
            self.waiting.set()
            await anyio.sleep_forever()

        def repeat(text: str, times: int = 1) -> str:
            self.repeated.append(text)
            return text * times

        def odd() -> str:
            return ODD

        self.provider, self.model, self.workspace, self.homes = provider, model, workspace, homes
        self.shell, self.waiting, self.repeated, self.said = shell, threading.Event(), [], []
        agent = make(model.driver(provider), tools=[wait, repeat, odd], approve="all", boundary="auto")
        self.thread = agent.thread("main")

    def start(self, *replies, **options):
        self.model.script(*replies)
        return self.thread.stream("LOST-PROMPT", **options)

    def run(self, *replies, prompt="Go", **options):
        self.model.script(*replies)
        return self.thread.run(prompt, **options)

    def go_on(self):
        """A clean turn, in which the model hears all earlier ones and no failed one."""
        prompt, answer = f"PROMPT-{len(self.said)}.", f"ANSWER-{len(self.said)}."
        result = self.run(answer, answer, prompt=prompt)  # A provider may also ask for a summary.
        assert [(entry.kind, entry.text) for entry in result.transcript] == [("text", answer)]
        heard = self.model.requests[-1].text
        assert [mark for mark in self.said if mark not in heard] == []
        assert "LOST-PROMPT" not in heard
        self.said += [prompt, answer]

    def expect_end(self, stream, reason, processes):
        """The run fails, and leaves neither a process nor a home."""
        with pytest.raises(RunError) as failure:
            stream.result()
        assert failure.value.reason == reason
        self.until_gone(processes)
        return failure.value

    def until_gone(self, processes):
        eventually(lambda: not any(map(is_running, processes)) and not any(self.homes.glob("agentcell-*")))

    def sleeper(self):
        return self.shell("touch began; sleep 600"), Hold()

    def until_asleep(self):
        eventually((self.workspace / "began").exists, seconds=120)
        (self.workspace / "began").unlink()


@pytest.fixture
def scene(provider, shell, make, model, workspace, tmp_path_factory, monkeypatch):
    homes = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(homes))
    monkeypatch.setattr(tempfile, "tempdir", None)
    scene = Scene(provider, shell, make, model, workspace, homes)
    scene.go_on()
    return scene


def while_it_starts(scene):
    earlier = set(supervisors())
    stream = scene.start(Hold(), spawn=True)
    eventually(lambda: set(supervisors()) - earlier)
    return stream


def before_the_first_byte(scene):
    stream = scene.start(hold := Hold())
    hold.wait_until_reached()
    return stream


def in_an_approval(scene):
    stream = scene.start(scene.shell("touch unapproved"), approve="ask")
    scene.reader = iter(stream)  # While it lasts, the request counts as attended.
    next(event for event in scene.reader if isinstance(event, ApprovalRequest))
    return stream


def in_a_host_tool(scene):
    scene.waiting.clear()
    stream = scene.start(Call("wait"))
    assert scene.waiting.wait(120)
    return stream


def in_a_command(scene):
    stream = scene.start(*scene.sleeper())
    scene.until_asleep()
    return stream


def test_a_turn_can_be_cancelled_at_any_stage(scene):
    for stage in (while_it_starts, before_the_first_byte, in_an_approval, in_a_host_tool, in_a_command):
        stream, processes = stage(scene), provider_processes()
        stream.cancel()
        scene.expect_end(stream, "cancelled", processes)
        scene.go_on()
    assert not (scene.workspace / "unapproved").exists()

    scene.model.script("JUST-IN-TIME")
    with scene.thread.stream("Go") as stream:  # Leaving cancels, in a race with the commit.
        next(event for event in stream if isinstance(event, UsageReported))
    reason = list(stream)[-1].reason
    scene.go_on()
    assert (reason, "JUST-IN-TIME" in scene.model.requests[-1].text) in {(None, True), ("cancelled", False)}


def test_a_thread_outlives_its_provider_and_its_host(scene, tmp_path):
    stream, processes = in_a_command(scene), provider_processes()
    next(each for each in processes if not each.name().startswith(("python", "bwrap"))).kill()
    scene.expect_end(stream, "provider_crash", processes)

    scene.model.script(*scene.sleeper())
    (key,) = scene.model.driver(scene.provider).credentials
    arguments = [scene.provider, scene.model.url, key, tmp_path / "state" / "threads.db"]
    with subprocess.Popen([sys.executable, "-c", OTHER_HOST, *arguments], cwd=scene.workspace) as host:
        try:
            scene.until_asleep()
            processes = provider_processes(host.pid)
        finally:
            host.kill()
    scene.until_gone(processes)
    scene.go_on()


def an_approval_answered_twice(scene):
    scene.model.script(scene.shell("echo once >> log"), "Done.")
    with scene.thread.stream("Go", approve="ask") as stream:
        for request in (event for event in stream if isinstance(event, ApprovalRequest)):
            request.approve()
            for again in (request.approve, request.deny):
                with pytest.raises(ApprovalClosedError):
                    again()
    assert (stream.result().text, (scene.workspace / "log").read_text()) == ("Done.", "once\n")


def a_dropped_connection(scene):
    (hold := Hold()).drop()
    scene.repeated.clear()
    replies = ["Half an ", Call("repeat", {"text": "once"}), hold], "Whole."
    if scene.provider == "gemini":  # It alone does not ask again.
        assert "broke off" in str(scene.expect_end(scene.start(*replies), "model_unavailable", []))
    else:
        assert scene.run(*replies).text == "Whole."
    assert scene.repeated in ([], ["once"])


def odd_text_from_the_host(scene):
    class Answer(BaseModel):
        n: int = Field(json_schema_extra={"description": ODD})

    assert scene.run(Call("odd"), "Done.", prompt=f"<{ODD}>").text == "Done."
    assert scene.model.requests[-1].text.count("a?b\0c") == 2
    if scene.provider in ("codex", "copilot"):  # These take the schema on the wire, with a strict parser.
        assert scene.run('{"n": 1}', output=Answer).value == Answer(n=1)


def odd_text_from_the_model(scene):
    for text in ("a\0b", ODD):
        calls = [Call("repeat", {"text": text}), scene.shell(f"touch x; echo {text}")]
        result = scene.run([Think(text), text, *calls], "Done.")
        assert result.text == "Done."
        assert [step.call.name for step in result.transcript.steps].count("repeat") <= 1
    assert "a\0b" in scene.repeated


def invalid_utf_8(scene):
    (scene.workspace / "latin.txt").write_bytes(b"caf\xe9 \xff\xfe \xed\xa0\x80\n")
    command = scene.shell(r"touch x; printf 'A\377\376\355\240\200Z'")
    result = scene.run(command, READERS[scene.provider](str(scene.workspace / "latin.txt")), "Done.")
    assert ([step.result.is_error for step in result.transcript.steps], result.text) == ([False] * 2, "Done.")


def fifty_megabytes_from_a_tool(scene):
    def expect_cut(call):
        result = scene.run(call, "Done.")
        assert 0 < sum(len(part.text) for part in result.transcript.steps[0].result.parts) < 100_000
        assert (result.text, len(scene.model.requests[-1].text) < 1_000_000) == ("Done.", True)

    expect_cut(Call("repeat", {"text": "ten bytes\n", "times": 5_000_000}))
    if scene.provider == "gemini":  # It does not shorten a command's output, so a tenth is too much.
        scene.expect_end(scene.start(scene.shell("seq 800000")), "agent_error", [])
    else:
        expect_cut(scene.shell("head -c 50000000 /dev/zero | tr '\\0' x | fold -w 1000"))


def ten_megabytes_in_one_message(scene):
    text = " ".join(map(str, range(1_400_000)))
    replies = Call("repeat", {"text": text}), "Done.", "Done."
    if scene.provider == "gemini":  # It counts the call against the model's context, and goes no further.
        failure = scene.expect_end(scene.start(*replies), "agent_error", [])
        assert "context is full" in str(failure)
        (step,) = failure.result.transcript.steps
    else:
        (step,) = scene.run(*replies).transcript.steps
    assert (step.call.arguments == {"text": text}, step.result.is_error) == (True, True)
    assert "larger than" in step.result.parts[0].text


@pytest.mark.timeout(400)
def test_a_turn_copes_with_what_passes_through_it(scene):
    mishaps = [an_approval_answered_twice, odd_text_from_the_host, odd_text_from_the_model, invalid_utf_8]
    mishaps += [a_dropped_connection, fifty_megabytes_from_a_tool, ten_megabytes_in_one_message]
    for mishap in mishaps:
        mishap(scene)
        scene.go_on()


def test_half_an_answer_of_gemini_is_no_clean_turn(make, model, monkeypatch):
    """A proxy may close a broken stream in good order, and the CLI then ends the turn as usual."""
    monkeypatch.setattr(_gemini, "events", lambda *args, whole=_gemini.events: list(whole(*args))[:-1])
    model.script("Half an ", "Half an ")
    with pytest.raises(RunError, match="broke off") as failure:
        make(model.driver("gemini")).run("Go")
    assert failure.value.reason == "model_unavailable"
