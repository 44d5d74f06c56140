"""Small helpers that tests in several folders use."""

import json
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from agentcell import Notice
from agentcell.testing import Call, Hold

ROOT = Path(__file__).parent.parent
_FEW_CASES = "FEW_CASES" in os.environ
IMPATIENT = "from agentcell.notebook.turns import controller; controller.PATIENCE_SECONDS[None] = 0.1"
"""A cell after which a kernel hardly waits for its first widget to answer."""

NO_EXPORTER = "from agentcell.notebook.data.pictures import export; export.find_spec = lambda name: None"
"""Makes a kernel one that lacks the extra `charts`, and so starts no browser for a Plotly chart."""


def cases(count):
    """How many cases a seeded test draws. Under `make quick` that is a fifth."""
    return count // 5 if _FEW_CASES else count


def slow_cases(*values):
    """The values of a parameter for a test that takes seconds. `make quick` tries only the first."""
    return values[:1] if _FEW_CASES else values


def python(code):
    """A step of a script, in which the agent runs code in the kernel."""
    return Call("run_python", {"code": code})


def tried(code):
    """A step of a script, in which the agent runs code on copies."""
    return Call("try_python", {"code": code})


def heard(model):
    """The test's prompts, such as `say-a`, in the conversation that the model was sent last."""
    return prompts_in(model.requests[-1])


def prompts_in(request):
    """Those of a request, without the ones that it only tells of as unfinished."""
    return re.findall(r"\bsay-(\w+)", re.sub(r"(?s)<unfinished>.*?</unfinished>", "", request.text))


def last_result(request):
    """The newest tool result in a request to the model, as JSON text, without its random id."""
    blocks = [b for m in request.body["messages"] if isinstance(m["content"], list) for b in m["content"]]
    result = [block for block in blocks if block["type"] == "tool_result"][-1]
    return json.dumps({key: result[key] for key in result if key != "tool_use_id"}, ensure_ascii=False)


def once_told(mark):
    """Replies that answer only a request with the mark. One without is about to be interrupted."""
    return [lambda request: "Steered." if mark in request.text else Hold()] * 2


def notices(result):
    return [entry.text for entry in result.transcript if isinstance(entry, Notice)]


def require(program, hint):
    """The path of a system program. Without it the test is skipped, or fails under CI."""
    return shutil.which(program) or missing(program, hint)


def missing(what, hint):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is missing: {hint}")


def eventually(condition, seconds=30):
    """Wait for something that no event announces, such as the end of a process."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def command_line(process):
    """The arguments of a process. One that has ended, as any may at any moment, has none."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def _supervisors(parent):
    """Each with whether it is that of a `try_python` sandbox."""
    lines = ((child, " ".join(command_line(child))) for child in psutil.Process(parent).children())
    return [(child, "sandbox.worker" in line) for child, line in lines if "supervisor.py" in line]


def supervisors(parent=None):
    """One for each provider process that a process has running."""
    return [each for each, is_sandbox in _supervisors(parent) if not is_sandbox]


def sandboxes(parent):
    return [each for each, is_sandbox in _supervisors(parent) if is_sandbox]


def provider_processes(parent=None):
    """The supervisors, those of sandboxes too, and all that they have started."""
    found = []
    for supervisor, _ in _supervisors(parent):
        with suppress(psutil.NoSuchProcess):  # Any may end at any moment.
            found += [supervisor, *supervisor.children(recursive=True)]
    return found
