"""A tool server that cannot work says so, and leaves no agent without its tools in silence."""

import errno
import socket
import sys

import pytest
import uvicorn

from agentcell import SetupError
from fake_provider import Fake


def note() -> str:
    return "Noted"


def test_a_server_that_exits_fails_only_that_run(make, monkeypatch):
    agent = make(Fake(), tools=[note])
    with monkeypatch.context() as patch:
        patch.setattr(uvicorn.Config, "load", lambda _: sys.exit(1))
        with pytest.raises(SetupError, match="Cannot start the server for the agent's tools"):
            agent.run("Hello")
    assert agent.run("Hello").text == "Hello"


def test_a_port_that_cannot_be_opened_fails_the_run(make, monkeypatch):
    def refuse(_address):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(socket, "create_server", refuse)
    with pytest.raises(SetupError, match=r"Cannot open a port.*Too many open files"):
        make(Fake(), tools=[note]).run("Hello")
