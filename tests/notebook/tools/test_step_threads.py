"""Steps that hand work to threads, pools, event loops and other processes."""

import pytest

from support import eventually, last_result, python

SETUP = """\
import asyncio, os, socket, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor"""


@pytest.fixture
def told(kernel, model):
    """Runs a step, and gives what the model was told of it."""
    kernel.run(SETUP)

    def told(code):
        model.script(python(code), "Done.")
        kernel.run("%agent --approve all --replay never go")
        return last_result(model.requests[-1])

    return told


@pytest.fixture
def stopped(kernel, model, workspace):
    """Runs a step until it makes the file `began`, stops it, and gives its cell."""
    kernel.run(SETUP)

    def stopped(code):
        model.script(python(code))
        cell = kernel.start("%agent --approve all go")
        kernel.wait_for((workspace / "began").exists)
        cell.send(type="stop")
        assert "Stopped" in cell.wait().error
        (workspace / "began").unlink()
        return cell

    return stopped


def test_work_that_goes_to_an_older_thread_is_part_of_the_step(told):
    told("pool = ThreadPoolExecutor(1); pool.submit(print, 'first').result()")
    assert "3 invalid" in told("pool.submit(print, 3, 'invalid').result()")
    for number in (7, 8):
        assert str(6 * number) in told(f"%%bash\necho $((6 * {number}))")


def test_an_exit_in_a_worker_ends_only_the_step(told, kernel):
    assert "SystemExit" in told("ThreadPoolExecutor().submit(exit).result()\nafter = 1")
    assert kernel.value("('after' in dir(), get_ipython().exit_now)") == "(False, False)"


def test_a_connection_outlasts_its_step_and_a_stopped_one(told, stopped):
    told("a, b = socket.socketpair()\nreader, writer = await asyncio.open_connection(sock=a)")
    stopped("open('began', 'w').close()\nawait asyncio.sleep(600)")
    assert "pong" in told("b.send(b'po' + b'ng\\n')\nawait asyncio.sleep(0.01)\nawait reader.readline()")


def test_os_system_gives_the_status_that_it_gives_in_a_cell(told, kernel):
    statuses = "[os.system(command) for command in ('true', 'exit 3', 'kill -9 $$')]"
    assert kernel.value(statuses) in told(statuses)


def test_stop_ends_the_steps_processes_and_no_others(stopped, kernel, workspace):
    kernel.run("server = subprocess.Popen(['sleep', '600'])")
    job = "trap 'touch ended; exit' INT; touch began; while :; do sleep 0.1; done"
    (workspace / "job").write_text(job)
    for code in ("subprocess.Popen(['sh', 'job']).wait()", "subprocess.run('sh job | cat', shell=True)"):
        stopped(code)
        eventually((workspace / "ended").exists)
        (workspace / "ended").unlink()
    assert kernel.value("(server.poll(), server.kill())") == "(None, None)"


def test_stop_says_that_a_thread_goes_on(stopped):
    wait = "await asyncio.to_thread(lambda: (open('began', 'w').close(), threading.Event().wait(600)))"
    assert "has left 1 thread" in stopped(wait).text
    quick = "await asyncio.to_thread(print)\nopen('began', 'w').close()\nawait asyncio.sleep(600)"
    assert "has left" not in stopped(quick).text
