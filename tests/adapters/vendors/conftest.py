from contextlib import closing

import pytest

from support import require
from vendor import Vendor


@pytest.fixture
def vendor(request, tmp_path, monkeypatch):
    """The stand-in, as this test's proxy. Its replies come from `model`, or else from `fake_model`."""
    model = request.getfixturevalue("model" if "model" in request.fixturenames else "fake_model")
    with closing(Vendor(model)) as vendor:
        for name, value in vendor.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield vendor


@pytest.fixture
def bubblewrap():
    require("bwrap", "install bubblewrap")
    return "bubblewrap"
