import pytest

from agentcell.driver import ModelChosen, Retrying, TextDelta, ToolCall, Usage


@pytest.mark.parametrize(
    ("event", "fields", "words"),
    [
        (ModelChosen, [None], "ModelChosen.model must be str, not NoneType"),
        (TextDelta, ["Hello", 7], "TextDelta.message must be str, not int"),
        (ToolCall, [{}, "Bash"], "ToolCall.id must be str, not dict"),
        (Retrying, ["Overloaded", "2"], "Retrying.attempt must be int, not str"),
        (Usage, [1, 0.5], "Usage.output_tokens must be int, not float"),
    ],
)
def test_an_event_refuses_what_the_store_could_not_read_back(event, fields, words):
    with pytest.raises(TypeError, match=words):
        event(*fields)
