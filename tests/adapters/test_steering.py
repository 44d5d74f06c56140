"""Messages to a running turn on the real CLIs, beyond the conformance suite."""

import json
import time

from agentcell.testing import Call, Hold
from agentcell.toolsy import Yield
from support import once_told


def test_a_message_outlasts_a_denial_a_tool_that_ends_the_turn_and_a_value(make, model, provider, shell):
    def send(text):
        stream.send(text)
        time.sleep(0.2)  # For the CLI to read it.

    def decide(request):
        send("AT-THE-CARD")
        request.deny("MY-REASON")

    def finish() -> None:
        send("AT-THE-END")
        raise Yield("TOOL-SAID")

    thread = make(model.driver(provider), tools=[finish], approve=decide).thread("main")
    for call, mark, said in (
        (shell("touch x"), "AT-THE-CARD", "MY-REASON"),
        (Call("finish"), "AT-THE-END", "TOOL-SAID"),
    ):
        model.script(call, *once_told(mark))
        stream = thread.stream("Go")
        assert [entry.kind for entry in stream.result().transcript] == ["step", "user_message", "text"]
        assert (stream.result().text, said in model.requests[-1].text) == ("Steered.", True)

    def value(n):
        return Call("StructuredOutput", {"n": n}) if provider == "claude" else json.dumps({"n": n})

    model.script([hold := Hold(), value(1)], value(2))
    stream = thread.stream("Count", output=dict[str, int])
    hold.wait_until_reached()
    send("MY-MESSAGE")
    hold.release()
    assert (stream.result().value, model.requests[-1].text.count("MY-MESSAGE")) == ({"n": 2}, 1)
