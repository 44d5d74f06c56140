import sys
from functools import partial
from pathlib import Path

import pytest

from agentcell.testing import Call

SHELLS = {
    "claude": lambda command: Call("Bash", {"command": command}),
    "codex": lambda command: Call("exec_command", {"cmd": command}),
    "copilot": lambda command: Call("bash", {"command": command, "description": "A command"}),
    "gemini": lambda command: Call("run_shell_command", {"command": command}),
}


@pytest.fixture
def make(make):
    """These tests are about the wires, and their mock servers are on the host's loopback."""
    return partial(make, boundary="host")


@pytest.fixture(params=SHELLS)
def provider(request):
    return request.param


@pytest.fixture
def shell(provider):
    """Makes the call with which that provider's model runs a command."""
    return SHELLS[provider]


@pytest.fixture
def asking_server():
    return {"command": sys.executable, "args": [str(Path(__file__).with_name("asking_server.py"))]}
