import dataclasses
import datetime
import enum
import functools
import inspect
import threading
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field, field_validator

from agentcell.errors import UsageError
from agentcell.toolsy import Extractor, Progress, RunEnv, Tool, tool


class Unit(enum.Enum):
    CELSIUS = "C"
    KELVIN = "K"


class Place(BaseModel, strict=True):
    city: str
    since: datetime.date


class Node(BaseModel):
    children: list["Node"] = []


@tool(read_only=True)
def weather(place: Place, unit: Unit = Unit.CELSIUS, days: Annotated[int, Field(ge=1)] = 1) -> list[float]:
    """Forecast the weather.

    Never far ahead.

    Args:
        place: Where.
        unit: The scale.

    Returns:
        One a day.
    """
    return [place.since.day + (273 if unit is Unit.KELVIN else 0)] * days


OSLO = {"city": "Oslo", "since": "2020-01-02"}


def test_hints_and_docstring_make_the_manifest():
    manifest = weather.manifest
    assert (manifest.name, manifest.description) == ("weather", "Forecast the weather.\n\nNever far ahead.")
    assert manifest.read_only
    assert manifest.input_schema["required"] == ["place"]
    assert manifest.input_schema["properties"] == {
        "place": {"$ref": "#/$defs/Place", "description": "Where."},
        "unit": {"$ref": "#/$defs/Unit", "description": "The scale.", "default": "C"},
        "days": {"type": "integer", "minimum": 1, "default": 1},
    }
    assert manifest.output_schema == {
        "type": "array",
        "items": {"type": "number"},
        "description": "One a day.",
    }


def test_the_function_stays_callable():
    assert weather(Place(city="Oslo", since=datetime.date(2020, 1, 2)), days=2) == [2, 2]
    assert weather.__name__ == "weather"
    assert list(inspect.signature(weather).parameters) == ["place", "unit", "days"]


def test_enums_dates_and_nested_models_arrive_typed(session_of):
    assert session_of(weather).call("weather", {"place": OSLO, "unit": "K"}).decode(list[float]) == [275]


def test_a_validation_error_names_what_to_fix(session_of):
    error = session_of(weather).call("weather", {"place": {"city": "Oslo"}, "days": 0, "mood": 1}).error
    assert error.code == "VALIDATION_FAILED"
    assert sorted(error.fixable) == ["days", "mood", "place"]
    assert "place.since: Field required" in error.message


def test_awkward_parameter_names(session_of):
    @tool
    def awkward(id: int, /, self: str, schema: str, *, model_config: int = 4, _hidden: int = 5):
        return [id, self, schema, model_config, _hidden]

    arguments = {"id": 1, "self": "a", "schema": "b", "model_config": 2, "_hidden": 3}
    assert list(awkward.manifest.input_schema["properties"]) == list(arguments)
    assert session_of(awkward).call("awkward", arguments).decode(list) == [1, "a", "b", 2, 3]
    assert awkward(1, self="a", schema="b") == [1, "a", "b", 4, 5]


def test_no_hints_and_no_docstring(session_of):
    def pair(a, b=2, *rest):
        return a, b

    assert (tool(pair).manifest.description, tool(pair).manifest.output_schema) == ("", None)
    assert session_of(pair).call("pair", {"a": [1]}).decode(list) == [[1], 2]


def test_a_docstring_that_cannot_be_parsed_is_used_whole():
    def odd():
        """Odd.

        :  :
        """

    assert tool(odd).manifest.description == "Odd.\n\n:  :"


def test_field_defaults_none_defaults_and_extra_keywords(session_of):
    def search(limit: int = Field(5, le=9), after: int = None, **weights: float):  # noqa: RUF013
        return [limit, after, weights]

    session = session_of(search)
    assert session.call("search", {"after": None, "title": 2}).decode(list) == [5, None, {"title": 2}]
    assert sorted(session.call("search", {"limit": 10, "title": "x"}).error.fixable) == ["limit", "title"]


def test_a_default_with_no_json_form_is_kept_and_hidden(session_of):
    frame, lock = pd.DataFrame({"a": [1]}), threading.Lock()

    def same(table: pd.DataFrame = frame, guard=lock):
        return table is frame and guard is lock

    session = session_of(same, policies=[lambda env: env.arguments["guard"] is lock])
    assert session.manifests["same"].input_schema["properties"] == {"guard": {}}
    assert session.call("same").decode(bool) is True


@pytest.mark.parametrize("hint", [pd.DataFrame, "NotImported"])
def test_a_required_parameter_needs_a_json_form(hint):
    def clean(table: hint): ...

    with pytest.raises(UsageError, match="parameter 'table'"):
        tool(clean)


def test_string_hints_resolve_one_by_one(session_of):
    def scale(unit: "Unit", env: "RunEnv") -> "NotImported":  # noqa: F821
        return [unit.name, env.call.name]

    assert session_of(scale).call("scale", {"unit": "K"}).decode(list) == ["KELVIN", "scale"]


def test_methods_partials_callable_objects_and_wrappers(session_of):
    class Adder:
        async def __call__(self, a: int):
            return a + 1

        def method(self, a: int, b: int = 2):
            return a + b

    @functools.wraps(Adder().__call__)
    def wrapper(**arguments):
        return Adder()(**arguments)

    fixed = tool(functools.partial(Adder().method, b=3), name="fixed")
    session = session_of(Adder(), Adder().method, fixed, tool(wrapper, name="wrapper"))
    results = {name: session.call(name, {"a": 1}).decode(int) for name in session.manifests}
    assert results == {"Adder": 2, "fixed": 4, "method": 3, "wrapper": 2}
    assert session.call("fixed", {"a": 1, "b": 9}).error.fixable == ("b",)


def test_a_generators_output_schema_leaves_progress_out():
    def count() -> Iterator[Progress | int]:
        yield 1

    assert tool(count).manifest.output_schema == {"type": "integer"}


@pytest.mark.parametrize(
    ("value", "mime", "text"),
    [
        ("héllo", "text/plain", "héllo"),
        (None, "application/json", "null"),
        (datetime.date(2020, 1, 2), "text/plain", "2020-01-02"),
        ({"n": np.int64(3), "x": float("nan")}, "application/json", '{"n":3,"x":null}'),
        (np.bool_(True), "application/json", "true"),
        (pd.DataFrame({"a": [1]}), "text/plain", "   a\n0  1"),
        ([b"\xff"], "text/plain", "[b'\\xff']"),
        (b"raw", "application/octet-stream", "raw"),
    ],
)
def test_any_return_value_becomes_a_chunk(session_of, value, mime, text):
    result = session_of(tool(lambda: value, name="give")).call("give").result
    assert (result.mime, result.text) == (mime, text)


def test_replace_changes_a_copy(session_of):
    renamed = weather.replace(name="forecast", dangerous=True)
    assert renamed.manifest == dataclasses.replace(weather.manifest, name="forecast", dangerous=True)
    assert not weather.manifest.dangerous
    assert session_of(renamed).call("forecast", {"place": OSLO}).decode(list) == [2]


def test_a_replaced_schema_is_enforced_beside_the_handlers_own(session_of):
    session = session_of(weather.replace(input_schema={"properties": {"days": {"maximum": 2}}}))
    assert session.call("weather", {"place": OSLO, "days": 3}).error.fixable == ("days",)
    assert session.call("weather", {"days": 2}).error.fixable == ("place",)


@pytest.mark.parametrize(
    "options", [{"name": ""}, {"name": "a b"}, {"completion": "stop"}, {"readonly": True}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(UsageError):
        weather.replace(**options)


def test_a_crash_in_a_validator_is_not_blamed_on_the_arguments(session_of, raises_code):
    class Broken(BaseModel):
        x: int

        @field_validator("x")
        @classmethod
        def crash(cls, value):
            raise KeyError(value)

    def use(broken: Broken): ...

    session = session_of(use)
    for method in (session.check, session.call):
        with raises_code("INTERNAL"):
            method("use", {"broken": {"x": 1}})


def test_an_extractor_works_alone(raises_code):
    extractor = Extractor(Place)
    assert extractor.schema["required"] == ["city", "since"]
    assert extractor.parse(OSLO) == Place(city="Oslo", since=datetime.date(2020, 1, 2))
    with raises_code("VALIDATION_FAILED", match="since"):
        extractor.parse('{"city": "Oslo"}')


def test_a_recursive_type_has_an_object_at_the_top():
    schema = Extractor(Node).schema
    assert (schema["type"], "$ref" in schema) == ("object", False)
    assert Extractor(schema).parse({"children": [{}]}) == {"children": [{}]}


def test_a_dynamic_tool_validates_against_its_own_copy_of_the_schema(session_of):
    schema = {
        "properties": {"id": {"$ref": "#/$defs/id"}, "$ref": {"default": {"$ref": "only data"}}},
        "$defs": {"id": {"type": "integer"}},
        "required": ["id"],
        "additionalProperties": False,
    }

    def fetch(arguments, env: RunEnv):
        return [arguments, env.call.id]

    session = session_of(Tool.dynamic(fetch, schema))
    schema["required"].clear()
    assert session.call("fetch", {"id": 1}, id="c1").decode(list) == [{"id": 1}, "c1"]
    assert session.call("fetch", {"other": 1}).error.fixable == ("id", "other")
    assert "is not of type 'integer'" in session.call("fetch", {"id": "x" * 9999}).error.message
    assert session.call("fetch", "[]").error.code == "SCHEMA_INVALID"


def test_a_proxy_gets_the_json_that_was_validated(session_of):
    echo = Tool.proxy(lambda text: text, {"properties": {"n": {"maximum": 1}}}, name="echo")
    assert session_of(echo).call("echo", '{"n": 99, "n": 1}').result.text == '{"n":1}'


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "https://example.invalid/schema.json"},
        {"properties": {"a": {"items": {"$ref": "other.json"}}}},
        {"$dynamicRef": "https://example.invalid/#node"},
        {"$ref": "#/$defs/absent"},
        {"type": "integr"},
        {"$schema": 1},
    ],
)
def test_remote_references_and_invalid_schemas_are_refused(schema):
    with pytest.raises(UsageError):
        Tool.dynamic(lambda arguments: None, schema, name="bad")
