"""Host processes that meet a fault, and print one JSON value: python hosts.py SCENARIO URL [ARGUMENT].

A scenario forks its hosts from this process, which spares each of them a second of imports.
"""

import gc
import itertools
import json
import os
import random
import signal
import sys
import threading
import traceback
from pathlib import Path

import anyio

from agentcell import Agent, SQLStore, StoreError, ThreadBusyError, UnsavedTurnError
from fake_provider import Fake

# More than SQLite's page cache holds, so that the file is half written well before the transaction ends.
BULKY = ">>> open(os.path.expanduser('~/history'), 'a').write(os.urandom(2_400_000).hex() + '\\n')"


def agent(url):
    return Agent(Fake(), store=SQLStore(url, lease_seconds=600), boundary="host", timeout=120)


def fork(work, *arguments):
    """Start a host. Returns a function that waits for its exit code and for all that it reported."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            work(lambda value: os.write(writer, json.dumps(value).encode() + b"\n"), *arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writer)

    def wait():
        with os.fdopen(reader) as lines:
            reported = [json.loads(line) for line in lines]
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), reported

    return wait


def doomed_turn(report, url, name, phase, fatal):
    """Run a turn, and die at the `fatal`th call or return in agentcell's own code within a phase."""
    counter, committing = itertools.count(), set()

    def watch(frame, event, _):
        code = frame.f_code
        if f"{os.sep}agentcell{os.sep}" not in code.co_filename:
            return
        if code is SQLStore.commit.__code__ and event in ("call", "return"):
            committing.symmetric_difference_update([threading.get_ident()])
        if (phase == "turn" or threading.get_ident() in committing) and next(counter) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    host = agent(url)
    threading.setprofile(watch)
    host.thread(name).run(BULKY if phase == "commit" else "second")
    report(next(counter))
    os.kill(os.getpid(), signal.SIGKILL)


def first_turn(_, url):
    with agent(url) as host:
        host.thread("main").run("first")


def aftermath(report, url, name):
    store = SQLStore(url)
    with agent(url) as host:
        thread = host.thread(name, resume_only=True)
        prompts = [turn.prompt for turn in thread.turns]
        heard = thread.run(">>> say(json.dumps([line[:200] for line in heard.splitlines()[:-1]]))").text
    store.check()
    store.forget(name)
    report({"prompts": prompts, "heard": json.loads(heard)})


def kills(url, points):
    store, chance, outcomes = SQLStore(url), random.Random(2026), []
    fork(first_turn, url)()
    for phase, count in (("turn", int(points) * 3 // 5), ("commit", int(points) * 2 // 5)):
        store.name("rehearsal", store.head("main"))
        _, (calls,) = fork(doomed_turn, url, "rehearsal", phase, None)()
        store.forget("rehearsal")
        for stretch in range(count):  # One point in each stretch, so that none of the turn goes untried.
            fatal = int((stretch + chance.random()) * calls / count)
            fatal = calls if (phase, stretch) == ("turn", count - 1) else fatal  # One is past the commit.
            store.name("victim", store.head("main"))
            code, finished = fork(doomed_turn, url, "victim", phase, fatal)()
            torn = url.startswith("sqlite") and Path(f"{url.removeprefix('sqlite:///')}-journal").exists()
            _, (after,) = fork(aftermath, url, "victim")()
            outcomes.append({"phase": phase, "code": code, "finished": bool(finished), "torn": torn, **after})
    return outcomes


def racer(report, url, number):
    with agent(url) as host:
        for prompt in (f"{number}-{turn}" for turn in range(3)):
            while True:
                try:
                    host.thread("main").run(prompt)
                except ThreadBusyError:
                    report("busy")
                    threading.Event().wait(0.05)
                else:
                    report(prompt)
                    break


def race(url):
    return [wait() for wait in [fork(racer, url, number) for number in range(8)]]


def full_disk(url):
    """The store's folder is a small file system of its own."""
    ballast, outcome = Path(url.removeprefix("sqlite:///")).with_name("ballast"), {}
    fill = f"os.system('cat /dev/zero > {ballast} 2> /dev/null')"
    with agent(url) as host:
        thread = host.thread("main", resume_only=True)
        host.thread("main").run("first")
        try:
            thread.run(f">>> {fill}; say('The answer')")
        except UnsavedTurnError as error:
            outcome["in the turn"] = str(error), error.result.text
        try:
            thread.run("refused")
        except StoreError as error:
            outcome["before the turn"] = str(error)
        outcome["while full"] = [turn.prompt for turn in SQLStore(url).turns("main")]
        ballast.unlink()
        outcome["afterwards"] = thread.run("second").text
    return outcome


if __name__ == "__main__":
    anyio.run(anyio.sleep, 0)  # Loads its backend once for all hosts.
    gc.freeze()  # Or a host's first collection would copy all the memory that it shares.
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
