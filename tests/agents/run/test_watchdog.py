"""The limit on a turn's steps, and the notice about a silent model."""

from itertools import pairwise

import anyio
import pytest

from agentcell import Notice, RunError, UsageError
from agentcell.agents.run import watchdog
from agentcell.testing import Call, Hold
from agentcell.toolsy import Progress
from support import notices


@pytest.mark.parametrize(("limit", "ran"), [(2, 2), (3, 3), (None, 3)])
def test_no_step_runs_past_the_limit(fake_model, make, limit, ran):
    calls = []

    def count() -> None:
        calls.append(1)

    fake_model.script(*[Call("count")] * 3, "Done.")
    stream = make(tools=[count], max_steps=1).stream("Go", max_steps=limit)
    if ran < 3:
        with pytest.raises(RunError, match="limit of 2 steps") as failure:
            stream.result()
        assert failure.value.reason == "halted"
    else:
        assert stream.result().text == "Done."
    assert len(calls) == ran


@pytest.mark.parametrize("limit", [0, -1, 2.5, "9", True])
def test_a_limit_is_a_count(make, limit):
    with pytest.raises(UsageError, match="is no count"):
        make(max_steps=limit)


def test_a_silence_gets_one_notice_and_a_slow_tool_none(fake_model, make, monkeypatch):
    async def slow():
        monkeypatch.setattr(watchdog, "SILENT_SECONDS", 0.02)
        yield Progress(0)
        await anyio.sleep(0.1)

    fake_model.script(Call("slow"), [silence := Hold(), "Done."])
    with make(tools=[slow]).stream("Go") as stream:
        for event in stream:
            if isinstance(event, Notice):
                silence.release()
    kinds = [event.kind for event in stream]
    assert kinds.index("notice") > kinds.index("tool_result")
    assert notices(stream.result())[0] == "The model has sent nothing for 0.02 s. It may be thinking."
    assert ("notice", "notice") not in pairwise(kinds)
