import gc
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("agentcell.testing.conformance", "support", "vendor_cases")

from agentcell import Agent, SQLStore, cli  # noqa: E402
from agentcell.testing import ScriptedModel  # noqa: E402
from fake_provider import Fake, FakeChat  # noqa: E402
from support import cases  # noqa: E402

pytest_plugins = ["real_programs", "containers"]

settings.register_profile(
    "quick",
    max_examples=cases(100),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_collection_finish():
    """What is imported by now stays. Looking through it for garbage would cost each worker seconds."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has a home of its own, and no setting or key of whoever runs it."""
    folder = tmp_path_factory.mktemp("home")
    for name in os.environ.keys() - {"PATH", "LANG", "TERM", "CI"}:
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    # Shared, since into an empty cache Copilot unpacks 235 MB, and matplotlib lists every font.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    return folder


@pytest.fixture
def model():
    """The scripted model of a test that runs a real CLI. It marks the test `real_cli`."""
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def fake_model():
    """The scripted model of a test that runs `FakeChat`."""
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def signed_in(model, monkeypatch):
    """Saves a Claude login that points at the scripted model, as `agentcell login` does."""
    with monkeypatch.context() as patch:
        patch.setenv("KEY", "sk-ant-api03-made-up-key-for-a-scripted-model")
        cli.execute(["login", "claude", "--from-env", "KEY", "--base-url", model.url])


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def store(tmp_path):
    return SQLStore(tmp_path / "state" / "threads.db")


@pytest.fixture(scope="session")
def postgres():
    from postgres import Server

    with closing(Server()) as server:
        yield server


@pytest.fixture(scope="module")
def mcp_url():
    command = [sys.executable, Path(__file__).parent / "adapters" / "mcp_server.py", "--http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.kill()


@pytest.fixture
def default_driver(request):
    """The real Claude Code in a test that has `model`, `FakeChat` with `fake_model`, and otherwise `Fake`."""
    if "model" in request.fixturenames:
        return request.getfixturevalue("model").driver("claude")
    if "fake_model" in request.fixturenames:
        return request.getfixturevalue("fake_model").driver(FakeChat())
    return Fake()


@pytest.fixture
def default_boundary():
    return "auto"


@pytest.fixture
def make(default_driver, default_boundary, workspace, store):
    """Makes Agents, and closes them."""
    agents = []

    def make(driver=None, **options):
        defaults = {"workspace": workspace, "store": store, "boundary": default_boundary, "timeout": 120}
        agents.append(Agent(driver or default_driver, **defaults | options))
        return agents[-1]

    yield make
    for agent in agents:
        agent.close()
