"""Messages to a running turn, on providers that are not steerable, and what is kept of them."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from pydantic import AfterValidator

from agentcell import ApprovalRequest, RunError, TextDelta, UsageError, UserMessage, cli
from agentcell.agents.providers import default_store
from agentcell.testing import Call, Hold
from fake_provider import KEY, Fake
from support import notices, once_told


def messages(result):
    return [entry.text for entry in result.transcript if isinstance(entry, UserMessage)]


def kinds(result):
    return [entry.kind for entry in result.transcript]


@pytest.fixture
def late_store(store, monkeypatch):
    """Holds every turn up before its provider starts, until the returned event is set."""
    go, acquire = threading.Event(), store.acquire
    monkeypatch.setattr(store, "acquire", lambda thread: go.wait(30) and acquire(thread))
    return go


def steered(thread, model, text):
    model.script(["Before. ", hold := Hold()], "After.")
    stream = thread.stream("FIRST-PROMPT")
    hold.wait_until_reached()
    stream.send(text)
    hold.release()
    return stream.result()


def test_messages_sent_before_the_provider_is_up_go_with_the_prompt(make, late_store):
    stream = make().thread("main").stream("Go")
    for text in ("one", "two", "one"):
        stream.send(text)
    late_store.set()
    assert stream.result().text.split() == ["Go", "one", "two", "one"]
    assert messages(stream.result()) == ["one", "two", "one"]


def test_a_message_leaves_a_card_open_and_its_step_whole(make, fake_model, workspace):
    fake_model.script(Call("Bash", {"command": "touch done"}), *once_told("MY-MESSAGE"))
    with make().stream("Go") as stream:
        for event in stream:
            if isinstance(event, ApprovalRequest):
                stream.send("MY-MESSAGE")
                event.approve()
    assert (kinds(stream.result()), stream.result().text) == (["step", "user_message", "text"], "Steered.")
    assert (workspace / "done").exists()


def test_a_host_tool_runs_to_its_end_and_no_further_one_begins(make, fake_model):
    def work() -> str:
        ran.append(stream.send("MY-MESSAGE"))
        return "TOOL-SAID"

    ran = []
    fake_model.script([Call("work"), Call("work")], *once_told("MY-MESSAGE"))
    stream = make(tools=[work]).stream("Go")
    assert (stream.result().text, len(ran)) == ("Steered.", 1)
    assert "TOOL-SAID" in fake_model.requests[-1].text


def test_a_message_that_races_with_the_end_is_either_answered_or_refused(make):
    def send_until_refused(name):
        sent = []
        while True:
            try:
                stream.send(text := f"<{name}{len(sent)}>")
            except UsageError as error:
                return sent, str(error)
            sent.append(text)
            time.sleep(0.0005 * len(sent) ** 2)  # Ever longer, so that the turn can end.

    thread = make().thread("main")
    thread.run("Start")
    with ThreadPoolExecutor(2) as pool:
        for turn in range(10):
            stream = thread.stream("Go")
            for sent, refusal in list(pool.map(send_until_refused, (f"a{turn}-", f"b{turn}-"))):
                assert "The turn has ended" in refusal
                assert [text for text in messages(stream.result()) if text in sent] == sent
                assert [stream.result().text.count(text) for text in sent] == [1] * len(sent)


def test_a_message_that_comes_while_a_value_is_checked_gets_a_new_value(make, fake_model):
    def check(value):
        if value == {"n": 1}:
            stream.send("MY-MESSAGE")
        return value

    fake_model.script(*(Call("StructuredOutput", {"n": n}) for n in (1, "two", 2)))
    stream = make().stream("Count", output=Annotated[dict[str, int], AfterValidator(check)])
    assert (stream.result().value, messages(stream.result())) == ({"n": 2}, ["MY-MESSAGE"])


def test_a_message_that_a_stopped_turn_never_got_is_reported_and_stored(make, store):
    with make().thread("main").stream(">>> say('Busy'); hang()") as stream:
        next(event for event in stream if isinstance(event, TextDelta))
        stream.send(f"Use {KEY}")
    with pytest.raises(RunError) as failure:
        stream.result()
    expected = "The turn ended before the agent got this message: Use [redacted]"
    assert (notices(failure.value.result), messages(failure.value.result)) == ([expected], [])
    assert store.turn(stream.id).events[-2].text == expected
    with pytest.raises(UsageError, match="The turn has ended"):
        stream.send("Late")


@pytest.mark.parametrize(("text", "words"), [(" \n", "is empty"), (None, "is text"), (["a"], "is text")])
def test_only_text_is_taken(make, text, words):
    with make().stream(">>> hang()") as stream, pytest.raises(UsageError, match=words):
        stream.send(text)


def test_a_message_is_masked_shown_and_told_to_the_next_provider(make, fake_model, capsys):
    (key,) = fake_model.driver(Fake()).credentials.values()
    store = default_store()
    result = steered(make(store=store).thread("main"), fake_model, f"MY-MESSAGE {key}")
    assert (result.text, messages(result)) == ("After.", ["MY-MESSAGE [redacted]"])
    cli.execute(["show", "main"])
    assert "[User] MY-MESSAGE [redacted]" in capsys.readouterr().out
    primed = make(Fake(), store=store).thread("main").run("Go on").text
    assert "Assistant: Before.\n\nUser: MY-MESSAGE [redacted]\n\nAssistant: After." in primed
