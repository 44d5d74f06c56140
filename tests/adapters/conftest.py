from functools import partial

import pytest


@pytest.fixture(autouse=True)
def shared_cache(home, tmp_path_factory, monkeypatch):
    """Copilot unpacks 235 MB into an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def make(make):
    """These tests are about the wires, and their mock servers are on the host's loopback."""
    return partial(make, boundary="host")
