"""The lock on a saved login."""

import pytest
from filelock import FileLock

from agentcell import CredentialError, cli
from agentcell.workcell import credentials
from agentcell.workcell.paths import state_folder


@pytest.mark.usefixtures("signed_in")
def test_a_login_that_stays_locked_is_left_alone_with_advice(monkeypatch):
    monkeypatch.setattr(credentials, "_LOCK_SECONDS", 0)
    login = state_folder() / "logins" / "claude.json"
    with (
        FileLock(login.with_suffix(".lock")),
        pytest.raises(CredentialError, match="Let it finish or end it"),
    ):
        cli.execute(["logout", "claude"])
    assert login.exists()
    cli.execute(["logout", "claude"])
    assert not login.exists()
