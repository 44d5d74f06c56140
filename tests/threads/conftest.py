import itertools

import pytest

from agentcell import SQLStore
from support import slow_cases


@pytest.fixture(params=slow_cases("sqlite", "postgres"))
def new_url(request, tmp_path):
    """Makes the URL of an empty database."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    numbers = itertools.count()
    return lambda: f"sqlite:///{tmp_path}/state/{next(numbers)}.db"


@pytest.fixture
def url(new_url):
    return new_url()


@pytest.fixture
def store(url):
    return SQLStore(url)
