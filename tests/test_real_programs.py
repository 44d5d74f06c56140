"""The markers that `make quick` goes by, and the guard behind them, in a pytest run of their own."""

import os
import re
import subprocess
import sys

from support import ROOT

TESTS = """
import subprocess
from contextlib import suppress

import pytest

from agentcell_claude import Claude

@pytest.fixture
def lab(): ...

def test_signed_in(signed_in): ...

def test_lab(lab): ...

def test_fake(make):
    make().run("Hello")

def test_fake_chat(make, fake_model):
    make().run("Hello")

def test_child_process():
    subprocess.run(["sh", "-c", "gemini --version"])

def test_chromium():
    subprocess.run(["chromium", "--version"])

def test_cli_in_a_wheel(make, fake_model, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with suppress(Exception):
        make(fake_model.driver(Claude()), boundary="host").run("Hello")
"""


def test_fixtures_bring_markers_and_an_unmarked_start_fails_even_if_it_is_ignored(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "-v", "-m", "not real_cli and not browser"]
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command += ["--basetemp", tmp_path / "temporary"]
    said = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert dict(re.findall(r"::test_(\w+) ([A-Z]+)", said)) == {
        "fake": "PASSED",
        "fake_chat": "PASSED",
        "child_process": "ERROR",
        "chromium": "ERROR",
        "cli_in_a_wheel": "ERROR",
    }
    for program, marker in [("gemini", "real_cli"), ("chromium", "browser"), ("claude", "real_cli")]:
        assert f"started {program}, but is not marked {marker}" in said
