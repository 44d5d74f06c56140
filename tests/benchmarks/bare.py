"""Each CLI on its own wire, with agentcell's settings but no kernel, boundary or store."""

import json
import os
import subprocess
from contextlib import contextmanager
from itertools import count

import psutil

from agentcell.driver import Setup
from agentcell.workcell.credentials import find_access
from agentcell.workcell.launch.command import find_executable
from agentcell.workcell.launch.home import Home
from agentcell_codex._settings import thread_settings
from agentcell_copilot._access import choose_access
from agentcell_copilot._session import session_options


@contextmanager
def prepared(driver, *, own_tools):
    """A home for the CLI. Gives the setup, the arguments for its wire, and the options for `subprocess`."""
    home = Home(driver.spec.baseline)
    try:
        setup = Setup(
            home=home.path,
            workspace=home.scratch,
            cache=home.temporary,
            credential=find_access(driver).credential,
            base_url=driver.base_url,
            model=driver.model,
            instructions="",
            servers={},
            output_schema=None,
            resume=None,
            bare=not own_tools,
        )
        launch = driver.launch(setup)
        home.write(launch.files)
        env = {"PATH": os.environ["PATH"], "HOME": str(home.path), **launch.env}
        yield (
            setup,
            launch.args,
            {"cwd": launch.cwd or home.scratch, "env": env, "stderr": subprocess.DEVNULL},
        )
    finally:
        home.remove()


@contextmanager
def conversation(driver):
    """Gives a function that runs one turn, and returns all that the CLI said in it."""
    with prepared(driver, own_tools=True) as (setup, args, options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with psutil.Popen([find_executable(driver), *args], **pipes, **options) as process:
            try:
                yield _OPENINGS[driver.spec.name](_Wire(process, driver.spec.framing), setup)
            finally:
                for each in (*process.children(recursive=True), process):
                    each.terminate()


class _Wire:
    def __init__(self, process, framing):
        self._process = process
        self._lines = framing == "lines"
        self._ids = count()

    def send(self, **message):
        body = json.dumps(message).encode()
        framed = body + b"\n" if self._lines else b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
        self._process.stdin.write(framed)
        self._process.stdin.flush()

    def until(self, is_last):
        messages = [self._receive()]
        while not is_last(messages[-1]):
            messages.append(self._receive())
        return messages

    def request(self, method, params):
        self.send(jsonrpc="2.0", id=(id := next(self._ids)), method=method, params=params)
        return id

    def exchange(self, method, params):
        id = self.request(method, params)
        return self.until(lambda message: message.get("id") == id and "method" not in message)

    def call(self, method, params):
        return self.exchange(method, params)[-1]["result"]

    def _receive(self):
        line = self._process.stdout.readline()
        if self._lines:
            return json.loads(line)
        self._process.stdout.readline()
        return json.loads(self._process.stdout.read(int(line.partition(b":")[2])))


def _claude(wire, _setup):
    def turn(prompt):
        wire.send(type="user", message={"role": "user", "content": prompt})
        return wire.until(lambda message: message["type"] == "result")

    return turn


def _codex(wire, setup):
    client = {"clientInfo": {"name": "bare", "version": "1"}, "capabilities": {"experimentalApi": True}}
    wire.call("initialize", client)
    wire.send(method="initialized")
    wire.call("account/login/start", {"type": "apiKey", "apiKey": setup.credential.value})
    thread = wire.call("thread/start", thread_settings(setup, []))["thread"]["id"]

    def turn(prompt):
        wire.request("turn/start", {"threadId": thread, "input": [{"type": "text", "text": prompt}]})
        return wire.until(lambda message: message.get("method") == "turn/completed")

    return turn


def _copilot(wire, setup):
    wire.call("connect", {})
    session = wire.call("session.create", session_options(setup) | choose_access(setup).options)["sessionId"]

    def turn(prompt):
        wire.request("session.send", {"sessionId": session, "prompt": prompt})
        return wire.until(
            lambda message: message.get("params", {}).get("event", {}).get("type") == "session.idle"
        )

    return turn


def _gemini(wire, setup):
    wire.call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
    place = {"cwd": str(setup.home / "start"), "mcpServers": []}
    session = wire.call("session/new", place)["sessionId"]
    return lambda prompt: wire.exchange(
        "session/prompt", {"sessionId": session, "prompt": [{"type": "text", "text": prompt}]}
    )


_OPENINGS = {"claude": _claude, "codex": _codex, "copilot": _copilot, "gemini": _gemini}
