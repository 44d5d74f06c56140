import itertools

import pytest

from agentcell import SQLStore


@pytest.fixture(params=["sqlite"])
def new_url(request, tmp_path):
    """Makes the URL of an empty database. Another backend is one more parameter here."""
    numbers = itertools.count()
    return {"sqlite": lambda: f"sqlite:///{tmp_path}/state/{next(numbers)}.db"}[request.param]


@pytest.fixture
def url(new_url):
    return new_url()


@pytest.fixture
def store(url):
    return SQLStore(url)
