"""Every type that pydantic takes works as an output and as a tool's argument, on every provider."""

import json

import pytest
from jsonschema import Draft7Validator, Draft202012Validator
from pydantic import TypeAdapter

from agentcell import tool
from agentcell.driver.schemas import portable
from agentcell.testing import Call
from generated_types import LEAVES, MANY_CHOICES, generated, together
from support import cases, notices

LARGE = 2**53 + 1


def expected(kind, value):
    return repr(TypeAdapter(kind).validate_json(json.dumps(value)))


def taking(kind, got):
    def take(value):
        got.append(repr(value))

    take.__annotations__ = {"value": kind}
    return tool(take, description="Take it.")


def answering(provider, kind, value):
    is_wrapped = provider != "gemini" and "properties" not in TypeAdapter(kind).json_schema()
    sent = {"result": value} if is_wrapped else value
    return Call("StructuredOutput", sent) if provider == "claude" else json.dumps(sent)


def test_a_portable_schema_takes_the_type_s_values_in_every_dialect():
    for kind, value in [*LEAVES, *generated(seed=1, count=cases(50))]:
        schema = portable(TypeAdapter(kind).json_schema())
        json.dumps(schema, allow_nan=False)
        for dialect in (Draft7Validator, Draft202012Validator):
            dialect(schema).validate(value)


def test_generated_types_go_in_and_out_with_no_cli(make, fake_model):
    for kind, value in generated(seed=2, count=cases(10)):
        fake_model.script(Call("take", {"value": value}), answering("api", kind, value))
        result = make(fake_model.driver("api"), tools=[taking(kind, got := [])]).run("Go", output=kind)
        assert [*got, repr(result.value)] == [expected(kind, value)] * 2


def test_all_kinds_of_type_at_once_go_in_and_out_of_a_cli(make, model, provider):
    kind, value = together([*LEAVES, *generated(seed=3, count=5)])
    output, answer = together([(kind, value), (int, LARGE)])
    model.script(Call("take", {"value": value}), answering(provider, output, answer))
    result = make(model.driver(provider), tools=[taking(kind, got := [])]).run("Go", output=output)
    assert (got, repr(result.value), notices(result)) == (
        [expected(kind, value)],
        expected(output, answer),
        [],
    )
    assert "prefixItems" in json.dumps(model.requests[-1].body)  # The model is told the order.


@pytest.mark.parametrize("provider", ["claude"])
def test_a_schema_too_long_for_an_argument_and_a_number_too_large_for_javascript(make, model, provider):
    kind, value = MANY_CHOICES
    calls = [Call("take", {"value": number}) for number in (LARGE, str(LARGE))]
    model.script(*calls, answering(provider, kind, value))
    result = make(tools=[taking(int, got := [])]).run("Go", output=kind)
    assert (result.value, value in model.requests[0].text) == (value, True)
    assert [text.partition(",")[0] for text in notices(result)] == [f"take got the number {LARGE - 1}"]
    assert f"The tool got the number {LARGE - 1}." in model.requests[1].text
    assert got == [str(LARGE - 1), str(LARGE)]  # The advice works.
