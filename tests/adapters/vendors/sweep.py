"""Every sign-in and every documented error, on the real CLIs. It takes minutes, so it runs only by name.

tests/offline .venv/bin/pytest tests/adapters/vendors/sweep.py
"""

import pytest

from vendor_cases import FAILURES, SIGN_INS, check_failure, check_same_requests

pytestmark = pytest.mark.usefixtures("model")
WITH_CLI = [name for name in SIGN_INS if not name.startswith("api-")]


@pytest.mark.parametrize("sign_in", WITH_CLI)
def test_sign_in(make, vendor, bubblewrap, sign_in):
    check_same_requests(make, vendor, bubblewrap, sign_in)


@pytest.mark.parametrize(
    ("sign_in", "name"), [(sign_in, name) for sign_in in WITH_CLI for name in FAILURES.get(sign_in, ())]
)
def test_failure(make, vendor, bubblewrap, sign_in, name):
    check_failure(make, vendor, bubblewrap, sign_in, name)
