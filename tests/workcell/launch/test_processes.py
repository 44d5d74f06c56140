"""A provider's process: its reuse, its end, and its faults."""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import psutil
import pytest

from agentcell import Agent, CredentialError, NotInstalledError, RunError, SetupError, TextDelta, UsageError
from agentcell.agents.run.process_pool import MAX_IDLE
from agentcell.testing import Call, Hold
from agentcell_claude import Claude
from fake_provider import Fake
from support import eventually, is_running, provider_processes, slow_cases, supervisors


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder in which providers' homes are made."""
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def make(make):
    """Only on the host does a provider know its process id."""
    return partial(make, boundary="host")


@pytest.fixture(params=slow_cases("bubblewrap", "host"))
def anywhere(request, make):
    """Like `make`, for what must hold with and without a boundary."""
    return partial(
        make, boundary="host" if request.param == "host" else request.getfixturevalue("bubblewrap")
    )


def pid(runner, **options):
    return int(runner.run(">>> say(str(os.getpid()))", **options).text)


def until_text(stream):
    return next(event for event in stream if isinstance(event, TextDelta)).text


def test_one_process_serves_compatible_turns_and_another_resumes_the_rest(model, make):
    thread = make().thread("main")

    def process(prompt, **options):
        thread.run(prompt, **options)
        return eventually(lambda: len(found := supervisors()) == 1 and found[0])

    first = process("ALPHA")
    assert process("BETA", approve="deny", timeout=99, metadata={"a": 1}) == first
    spawned = process("GAMMA", spawn=True)
    assert spawned != first
    assert process("DELTA", model="another-model") != spawned
    assert model.requests[-1].body["model"] == "another-model"
    assert all(word in model.requests[-1].text for word in ("ALPHA", "BETA", "GAMMA"))
    assert "<history>" not in model.requests[-1].text


def test_a_stateless_run_keeps_no_process(make, temporary):
    assert not psutil.pid_exists(pid(make(Fake())))
    assert not list(temporary.iterdir())


def test_an_idle_process_is_reaped_and_the_thread_goes_on(anywhere, temporary):
    thread = anywhere(Fake(), keep_alive=0.01).thread("main")
    thread.run("one")
    eventually(lambda: not supervisors() and not list(temporary.iterdir()))
    assert thread.run("two").text == "one\ntwo"


def test_only_a_few_processes_stay_idle(make):
    agent = make(Fake())
    pids = [pid(agent.thread(str(number))) for number in range(MAX_IDLE + 2)]
    eventually(lambda: [psutil.pid_exists(each) for each in pids] == [False] * 2 + [True] * MAX_IDLE)


def test_a_dropped_agent_releases_its_processes_and_a_kept_thread_does_not(workspace, store):
    def thread(name):
        return Agent(Fake(), workspace=workspace, store=store).thread(name)

    kept = thread("kept")
    its_process = pid(kept)
    results = [thread("dropped").run(str(number)) for number in range(6)]
    finished, going = thread("finished").stream("one"), thread("going").stream(">>> say(ask()['text'])")
    finished.result()
    for event in going:  # Its Agent is gone, and the run is not.
        if event.kind == "approval_request":
            event.deny("Still here")
    eventually(lambda: len(supervisors()) == 1)
    assert (results[-1].text.split(), going.result().text) == (list("012345"), "Still here")
    assert pid(kept) == its_process
    del kept
    eventually(lambda: not supervisors())


def test_a_process_that_died_while_idle_is_replaced(make):
    thread = make(Fake()).thread("main")
    first = pid(thread)
    (supervisor,) = supervisors()
    os.kill(first, signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(supervisor.pid))
    assert thread.run("two").text.endswith("\ntwo")


def test_a_process_is_not_reused_after_another_writer_moved_the_thread(make):
    mine, theirs = make(Fake()).thread("main"), make(Fake()).thread("main")
    mine.run("one")
    theirs.run("two")
    assert mine.run("three").text == "one\ntwo\nthree"


def test_close_is_concurrent_and_idempotent_and_ends_a_stubborn_provider(anywhere, temporary):
    agent = anywhere(Fake())
    agent.thread("idle").run("one")
    stubborn = "import signal, time; signal.signal(15, signal.SIG_IGN); say('Busy'); time.sleep(999)"
    stream = agent.thread("busy").stream(f">>> {stubborn}")
    until_text(stream)
    family = provider_processes()

    def close(_):
        agent.close()
        return stream.done, [process for process in family if is_running(process)], list(temporary.iterdir())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(close, range(8))) == [(True, [], [])] * 8
    agent.close()
    with pytest.raises(RunError) as failure:
        stream.result()
    assert failure.value.reason == "cancelled"
    with pytest.raises(UsageError, match="closed"):
        agent.run("two")


def test_close_does_not_wait_for_a_tool_or_a_callback_that_never_returns(fake_model, make):
    entered, over = threading.Semaphore(0), threading.Event()

    def stall(request=None) -> None:
        entered.release()
        over.wait()

    agent = make(tools=[stall], approve=stall)
    streams = []
    try:
        for call in (Call("stall"), Call("Bash", {"command": "true"})):
            fake_model.script(call)
            streams.append(agent.stream("Go"))
            assert entered.acquire(timeout=60)
        agent.close()
        assert [stream.done for stream in streams] == [True, True]
        assert not supervisors()
    finally:
        over.set()


def test_runs_that_are_cancelled_as_they_start_leave_nothing(anywhere, temporary):
    agent = anywhere(Fake(), tools=[chore])
    for number in range(10):
        agent.thread(str(number)).stream(">>> hang()").cancel()
        with pytest.raises(RunError, match="Timed out"):
            agent.run(">>> hang()", timeout=0.001 * (number + 1))
    agent.close()
    assert (supervisors(), list(temporary.iterdir())) == ([], [])


def chore() -> str:
    return "Done."


def test_nothing_leaks(fake_model, anywhere, temporary):
    def cycle():
        with anywhere(tools=[chore]) as agent:
            fake_model.script(Call("chore"), "Done.")
            agent.thread("main").run("Go")
            with pytest.raises(RunError):
                agent.run("Go", timeout=0.01)

    others = set(psutil.Process().children())  # Such as a database server that other tests share.

    def held():
        gc.collect()
        me = psutil.Process()
        return (
            me.num_fds(),
            threading.active_count(),
            len(set(me.children()) - others),
            len(list(temporary.iterdir())),
        )

    cycle()  # The background loop starts once, and stays.
    before = held()
    for _ in range(3):
        cycle()
    eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    assert held()[2:] == (0, 0)


HOST = """
import sys
from agentcell import Agent
from agentcell.testing import Call, ScriptedModel

command = "setsid sh -c 'touch detached; exec sleep 999' > /dev/null 2>&1 & sleep 999"
model = ScriptedModel(Call("Bash", {"command": command}))
stream = Agent(model.driver("claude"), approve="all", boundary="host").stream("Go")
sys.stdin.readline()
"""


@pytest.mark.parametrize("ending", ["SIGKILL", "exit without close"])
@pytest.mark.real_cli
def test_the_provider_and_a_detached_grandchild_do_not_outlive_the_host(workspace, temporary, ending):
    env = {**os.environ, "TMPDIR": str(temporary)}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOST], cwd=workspace, env=env, **pipes) as host:
        eventually((workspace / "detached").exists, 90)
        family = psutil.Process(host.pid).children(recursive=True)
        assert len({os.getsid(process.pid) for process in family}) >= 2
        host.kill() if ending == "SIGKILL" else host.stdin.close()
        assert host.stderr.read() == b""
    eventually(lambda: not any(map(is_running, family)) and not list(temporary.iterdir()))


FORKING_HOST = """
import os, signal, sys
from agentcell import Agent, SQLStore
from fake_provider import Fake

with Agent(Fake(), store=SQLStore("threads.db"), boundary=sys.argv[1], timeout=60) as agent:
    def provider():
        return agent.thread("main").run(">>> say(os.environ['HOME'])").text

    first = provider()
    if not os.fork():
        signal.alarm(60)
        assert agent.thread("main").fork("child").run("In the child").text.endswith("In the child")
        agent.close()
        os._exit(0)
    assert os.wait()[1] == 0
    assert provider() == first
"""


@pytest.mark.parametrize("boundary", ["host", "auto"])
def test_a_forked_worker_leaves_its_parents_processes_alone(workspace, boundary):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [sys.executable, "-c", FORKING_HOST, boundary], cwd=workspace, env=env, check=True, timeout=120
    )


def test_the_real_cli_dies_in_mid_turn(model, make):
    model.script("One.", ["Partial ", Hold()], "Three.")
    thread = make().thread("main")
    thread.run("ALPHA")
    with thread.stream("LOST-PROMPT") as stream:
        until_text(stream)
        supervisors()[0].children()[0].kill()
        with pytest.raises(RunError, match=r"ended in mid-turn \(signal 9\).*doctor") as failure:
            stream.result()
    assert (failure.value.reason, failure.value.result.text) == ("provider_crash", "Partial ")
    assert thread.run("BETA").text == "Three."
    assert "ALPHA" in model.requests[-1].text
    assert "LOST-PROMPT" not in model.requests[-1].text


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("sys.exit('Out of cheese')", r"exit code 1\): Out of cheese"),
        ("os._exit(0)", "exit code 0"),
        ("os.close(1); hang()", "closed its output"),
        ("os.system('sleep 999 &'); os._exit(3)", "exit code 3"),
        ("send(ask={'unheard': 'of'})", "adapter cannot read"),
    ],
)
def test_a_provider_that_breaks_down_fails_the_run_with_what_it_had_said(anywhere, program, message):
    with pytest.raises(RunError, match=message) as failure:
        anywhere(Fake()).run(f">>> say('Partial'); {program}")
    assert (failure.value.reason, failure.value.result.text) == ("provider_crash", "Partial")


def test_a_10_mb_event_is_survived_and_stored(anywhere):
    thread = anywhere(Fake()).thread("main")
    assert len(thread.run(">>> say('é' * 10**7); sys.stderr.write('x' * 10**7)").text) == 10**7
    assert len(thread.turns[0].events[1].text) == 10**7


def test_invalid_utf_8_and_noise_are_survived(anywhere):
    noise = (
        r"""os.write(1, b'A banner\n[1]\n{"half\n{"say": "a\xffb"}\n'); os.write(2, b'\xfe'); say('\ud83d')"""
    )
    result = anywhere(Fake()).thread("main").run(f">>> {noise}")
    assert (result.text, result.raw.stderr) == ("a\ufffdb\ufffd", "\ufffd")
    assert result.raw.stdout.startswith("A banner\n")


def test_no_cli(make):
    class Absent(Claude):
        spec = replace(Claude.spec, command="no-such-program", bundled="no_such_package/claude")

    with pytest.raises(NotInstalledError, match=r'pip install "agentcell\[claude]"'):
        make(Absent()).run("Hello")
    with pytest.raises(NotInstalledError, match="Correct executable="):
        make(Claude(executable="/no/such/program")).run("Hello")


def test_a_cli_that_cannot_be_executed(anywhere, tmp_path):
    (program := tmp_path / "program").write_text("#!/no/such/interpreter\n")
    program.chmod(0o700)
    with pytest.raises(RunError, match=r"Cannot start .*program"):
        anywhere(Fake(executable=program)).run("Hello")


def test_no_credential(make):
    with pytest.raises(CredentialError, match="`%agentcell login claude`"):
        make("claude").run("Hello")


def test_no_temporary_folder(anywhere, temporary):
    temporary.rmdir()
    with pytest.raises(SetupError, match="TMPDIR"):
        anywhere(Fake()).run("Hello")
