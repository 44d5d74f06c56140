"""`output=`. Claude Code and `FakeChat` take a schema themselves; `Fake` stands for those that do not."""

import dataclasses
import json
import sys
import threading
import typing
from typing import Annotated, Any, Literal

import pytest
from pydantic import AfterValidator, BaseModel, field_validator

from agentcell import Notice, RunError, UsageError
from agentcell.testing import Call
from agentcell.toolsy import Yield
from fake_provider import Fake


class Even(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def is_even(cls, number):
        if number % 2:
            raise ValueError("MUST-BE-EVEN")
        return number


@dataclasses.dataclass
class Tree:
    children: list["Tree"]


def structured(value):
    return Call("StructuredOutput", value)


def saying(text):
    return f">>> say({text!r})"


def test_a_rule_that_only_the_host_knows_is_repaired_within_one_turn(model, make):
    model.script(structured({"number": 1}), structured({"number": 2}))
    thread = make().thread("main")
    result = thread.run("Pick one", output=Even)
    assert (result.value, json.loads(result.text)) == (Even(number=2), {"number": 2})
    assert "MUST-BE-EVEN" in model.requests[-1].text
    assert sum(isinstance(entry, Notice) for entry in result.transcript) == 1
    assert [turn.prompt for turn in thread.turns] == ["Pick one"]
    model.script("Plain again.")
    assert thread.run("And now?").value is None


def test_repair_is_bounded_and_the_text_is_kept(fake_model, make):
    fake_model.script(*(structured({"number": number}) for number in (1, 3, 5, 6)))
    thread = make().thread("main")
    with pytest.raises(RunError, match=r"after 2 corrections.*MUST-BE-EVEN") as failure:
        thread.run("Pick one", output=Even)
    result = failure.value.result
    assert (failure.value.reason, result.value, result.text) == ("invalid_output", None, '{"number": 5}')
    assert thread.turns == []


@pytest.mark.parametrize(
    ("kind", "sent", "value"),
    [
        (list[Even], [{"number": 2}], [Even(number=2)]),
        (Tree, {"children": [{"children": []}]}, Tree([Tree([])])),
        (dict[str, Any], {"result": {"a": 1}}, {"result": {"a": 1}}),
    ],
)
def test_a_type_that_is_no_plain_object_travels_inside_one(model, make, kind, sent, value):
    model.script(structured({"result": sent}))
    result = make().run("Go", output=kind)
    assert (result.value, json.loads(result.text)) == (value, sent)


def test_a_tool_that_ends_the_turn_gives_the_value(fake_model, make):
    def finish() -> None:
        raise Yield(Even(number=4))

    fake_model.script(Call("finish"))
    assert make(tools=[finish]).run("Go", output=Even).value == Even(number=4)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Even, 'Here it is:\n```json\n{"number": 2}\n```\nAnything else?', Even(number=2)),
        (Literal["yes", "no"], ' "no"\n', "no"),
        (dict[str, int], '{"result": 1}', {"result": 1}),
        (int | None, "null", None),
    ],
)
def test_without_native_support_the_schema_is_in_the_prompt(make, store, kind, text, value):
    result = make(Fake()).thread("main").run(saying(text), output=kind)
    assert (result.value, result.text) == (value, text)
    assert b"must match this schema" in store.checkpoint(result.id).files["history"]


@pytest.mark.parametrize(
    ("kind", "text", "problem"),
    [
        (int, "", "Invalid JSON"),
        (int, "```\n1\n```\n```\n2\n```", "Invalid JSON"),
        (list[Any], "[" * 100_000, "recursion limit"),
        (Annotated[int, AfterValidator(lambda number: 1 / number)], "0", "ZeroDivisionError"),
    ],
    ids=["empty", "two values", "deep", "a validator that raises"],
)
def test_an_answer_that_is_no_value_is_sent_back(make, kind, text, problem):
    with pytest.raises(RunError) as failure:
        make(Fake()).run(saying(text), output=kind)
    notices = [entry.text for entry in failure.value.result.transcript if isinstance(entry, Notice)]
    assert (failure.value.reason, len(notices)) == ("invalid_output", 2)
    assert problem in notices[0]


def test_the_standard_typed_dict_works_or_names_the_one_that_does(make):
    class Row(typing.TypedDict):
        size: int

    def add(rows: list[Row]) -> None: ...

    if sys.version_info >= (3, 12):
        assert make(Fake(), tools=[add]).run(saying('[{"size": 1}]'), output=list[Row]).value == [{"size": 1}]
        return
    with pytest.raises(UsageError, match="from typing_extensions import TypedDict"):
        make().stream("Go", output=list[Row])
    with pytest.raises(UsageError, match=r"'rows' of add.*from typing_extensions import TypedDict"):
        make(tools=[add])
    add.__defaults__ = (None,)
    with pytest.warns(UserWarning, match="typing_extensions"):
        make(tools=[add])


@pytest.mark.parametrize("kind", [threading.Event, 5, "Forecast", {"type": "object"}, Even(number=2)])
def test_what_is_no_type_is_refused_before_a_start(make, kind):
    with pytest.raises(UsageError, match=r"not a type that JSON can hold|not a JSON Schema"):
        make().stream("Go", output=kind)
