"""Terminal IPython."""

import sys

import pexpect
import pytest

from agentcell.testing import Call, Hold


@pytest.mark.filterwarnings("ignore:.*use of forkpty:DeprecationWarning")
def test_text_streams_approvals_are_typed_and_ctrl_c_stops(model, workspace, signed_in):
    pause = Hold()
    model.script(
        ["So far \x1b]0;title\x07so good. ", pause, Call("run_python", {"code": "x = 6 * 7"})],
        "All done.",
        ["For ever. ", Hold()],
    )
    arguments = ["-m", "IPython", "--ext=agentcell", "--simple-prompt", "--no-banner", "--colors=nocolor"]
    with pexpect.spawn(sys.executable, arguments, cwd=workspace, encoding="utf-8", timeout=90) as terminal:
        for typed, expected in [
            ("%%agent\nWhat is the answer?\n\n\n", "So far so good."),
            (pause.release, "│ x = 6 * 7"),
            ("y\n", "All done."),
            (None, "In [2]"),
            ("%agent and then?\n", "For ever."),
            (terminal.sendintr, "Stopped."),
            ("print('x is', x)\n", "x is 42"),
        ]:
            typed() if callable(typed) else terminal.send(typed or "")
            terminal.expect_exact(expected)
            assert "Traceback" not in terminal.before
