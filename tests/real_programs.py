"""Marks the tests that need a real provider CLI or a browser, and keeps every other test away from them.

`make quick` leaves the marked tests out. See "The project's own tests" in docs/testing.md.
"""

import os
from pathlib import Path
from shlex import quote

import pytest

from agentcell.workcell.launch.process import Process

PINNED = Path(__file__).parent / "clis" / "node_modules" / ".bin"
CLIS = ("claude", "codex", "copilot", "gemini", "opencode")
BROWSER = "chromium-headless-shell"  # The whole Chromium would add a quarter to each test.
MARKER_OF_FIXTURE = {"model": "real_cli", "lab": "browser"}
MARKER_OF_PROGRAM = dict.fromkeys(CLIS, "real_cli") | dict.fromkeys(("chromium", BROWSER), "browser")
ADVICE = "This test started {program}, but is not marked {marker}. Add that marker, or use a fake provider."


def pytest_itemcollected(item):
    """A fixture counts too if the test gets it through another, as `signed_in` brings `model`."""
    for fixture, marker in MARKER_OF_FIXTURE.items():
        if fixture in getattr(item, "fixturenames", ()):
            item.add_marker(marker)


@pytest.fixture(scope="session")
def stubs(tmp_path_factory):
    """A folder for each marker, with programs that note their start in `started`, and fail."""
    root = tmp_path_factory.mktemp("stubs")
    for program, marker in MARKER_OF_PROGRAM.items():
        advice = quote(ADVICE.format(program=program, marker=marker))
        (stub := root / marker / program).parent.mkdir(exist_ok=True)
        stub.write_text(
            f"#!/bin/sh\necho {advice} >&2\necho {advice} >> {quote(f'{root}/started')}\nexit 1\n"
        )
        stub.chmod(0o755)
    return root


@pytest.fixture(autouse=True)
def only_marked_programs(request, stubs, monkeypatch):
    """Stubs on PATH stop child processes too. A CLI in a wheel or an image is stopped as it is launched."""
    lacking = [name for name in MARKER_OF_FIXTURE.values() if not request.node.get_closest_marker(name)]
    folders = [*(stubs / marker for marker in lacking), PINNED, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    started, start = stubs / "started", Process.start

    async def guarded(spec, sandbox, folder):
        program = Path(spec.argv[0])
        written_by_the_test = program.is_relative_to(stubs.parent) and not program.is_relative_to(stubs)
        if program.name in CLIS and not written_by_the_test:
            started.write_text(advice := ADVICE.format(program=program.name, marker="real_cli"))
            raise AssertionError(advice)
        return await start(spec, sandbox, folder)

    if "real_cli" in lacking:
        monkeypatch.setattr(Process, "start", guarded)
    yield
    if started.exists():  # The test may have taken the failure for one that it expected.
        advice = started.read_text()
        started.unlink()
        pytest.fail(advice, pytrace=False)
