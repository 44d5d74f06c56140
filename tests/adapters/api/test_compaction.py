"""Conversations that outgrow the model's context."""

import json
import re

import pytest

from agentcell import RunError
from agentcell.testing import Call, HTTPError
from agentcell_api import API
from support import notices

LIMIT = 9000
"""The characters that the stand-in reads."""
TOO_LONG = {
    "openai": {"message": "Too many tokens.", "code": "context_length_exceeded"},
    "llama.cpp": {
        "code": 400,
        "message": "request (9100 tokens) exceeds the available context size (8192 tokens)",
        "type": "exceed_context_size_error",
    },
}


def facts(text):
    return sorted(set(re.findall(r"FACT\d+", text)))


def is_for_notes(text):
    return "Write only the notes" in text


def noting(otherwise):
    """A model whose notes are all the facts that it is shown."""
    return lambda request: (
        f"NOTES {facts(request.text)}" if is_for_notes(request.text) else otherwise(request)
    )


def test_a_full_thread_goes_on_from_a_summary_and_an_earlier_turn_stays_whole(make, fake_model, on_each_wire):
    driver = API(**vars(on_each_wire) | {"context_window": 1000})
    fake_model.script(*[noting(lambda _: "Noted.")] * 20)
    thread = make(driver).thread("main")
    first = thread.run("FACT1 " + "FILLER " * 50)
    assert (notices(first), first.transcript.context) == ([], 0.12)
    second = thread.run("FACT2 " + "x" * 2200)
    assert (second.text, second.usage.input_tokens) == ("Noted.", 200)
    assert "a summary has replaced" in notices(second)[0]
    assert notices(make(driver).thread("main", resume_only=True).run("Go on")) == []
    heard = fake_model.requests[-1].text
    assert (facts(heard), "FILLER" in heard, "x" * 2200 in heard) == (["FACT1", "FACT2"], False, True)
    thread.fork("earlier", at=first).run("Again")
    assert "FILLER" in fake_model.requests[-1].text


def test_in_mid_turn_the_request_is_kept_and_a_long_result_is_read_to_its_end(make, fake_model):
    def read() -> str:
        return " ".join(f"FACT{n} {'y' * 900}" for n in range(5))

    fake_model.script(Call("read"), *[noting(lambda _: "Done.")] * 9)
    result = make(fake_model.driver(API(context_window=1000)), tools=[read]).run("MY-REQUEST")
    heard = fake_model.requests[-1].text
    assert (result.text, len(notices(result))) == ("Done.", 1)
    assert (len(facts(heard)), heard.count("MY-REQUEST"), "yyy" in heard) == (5, 1, False)


@pytest.mark.parametrize("server", TOO_LONG)
def test_a_model_of_unknown_size_is_compacted_when_it_refuses(make, stand_in, server):
    def answer(request):
        text = request.body.decode()
        if len(text) > LIMIT:
            return 400, {"error": TOO_LONG[server]}
        choice = {"index": 0, "delta": {"content": str(facts(text))}, "finish_reason": "stop"}
        chunk = {
            "id": "1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "m",
            "choices": [choice],
        }
        return 200, f"data: {json.dumps(chunk)}\n\n".encode(), {"content-type": "text/event-stream"}

    thread = make(API(base_url=stand_in(answer).url)).thread("main")
    results = [thread.run(f"FACT{n} {'z' * 3000}") for n in range(6)]
    assert [len(facts(result.text)) for result in results] == [1, 2, 3, 4, 5, 6]
    assert [bool(notices(result)) for result in results] == [False, False, True, False, True, False]
    with pytest.raises(RunError, match="more than the model can read"):
        thread.run("z" * LIMIT)
    assert len(facts(thread.run("Go on").text)) == 6


@pytest.mark.parametrize("summary", ["", HTTPError(500)])
def test_a_summary_that_fails_loses_nothing(make, fake_model, summary):
    thread = make(fake_model.driver(API(context_window=1000))).thread("main")
    fake_model.script("Noted.", summary)
    thread.run("FACT1")
    with pytest.raises(RunError):
        thread.run("x" * 2500)
    fake_model.script("Here.")
    assert thread.run("Go on").text == "Here."
    assert "FACT1" in fake_model.requests[-1].text
