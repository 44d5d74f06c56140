from functools import partial

import pytest


@pytest.fixture
def make(make):
    """These tests are about the wires, and their mock servers are on the host's loopback."""
    return partial(make, boundary="host")
