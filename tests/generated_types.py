"""Random types that pydantic takes, each with a JSON value of it."""

import collections
import dataclasses
import datetime as dt
import enum
import ipaddress
import math
import random
import re
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from pydantic import BaseModel, Field, RootModel, create_model
from typing_extensions import TypeAliasType, TypedDict


class Tree(BaseModel):
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: int = 0


class Awkward(BaseModel, extra="allow", json_schema_extra={"x-owner": "R&D", "$id": "no uri"}):
    """100% "quoted" <text> & ${MORE}."""

    type: str = Field(alias="$ref", deprecated=True, examples=["a"], json_schema_extra={"unit": "kg"})
    properties: float = Field(math.inf, le=math.inf, examples=[math.nan])
    required: bool = Field(False, json_schema_extra={"required": True, "nullable": True})


Nested = TypeAliasType("Nested", "int | list[Nested]")
MANY_CHOICES = (Literal[tuple(f"category-number-{n:05}" for n in range(6000))], "category-number-05999")

LEAVES = [
    (int, -3),
    (float, 2.5),
    (bool, False),
    (str, 'größer "a"\n```\n😀'),
    (bytes, "raw"),
    (type(None), None),
    (Any, {"result": [1, None]}),
    (dict, {"a b": {}}),
    (list, [1, "a"]),
    (tuple[()], []),
    (Decimal, "1.10"),
    (Annotated[Decimal, Field(max_digits=5, decimal_places=2)], "12.50"),
    (Fraction, "1/3"),
    (complex, "1+2j"),
    (dt.date, "2024-02-29"),
    (dt.datetime, "2024-02-29T12:00:00"),
    (dt.time, "12:30"),
    (dt.timedelta, "PT1.5S"),
    (uuid.UUID, "12345678-1234-5678-1234-567812345678"),
    (Path, "a/b.csv"),
    (re.Pattern, "(?P<a>b)+"),
    (ipaddress.IPv4Network, "10.0.0.0/8"),
    (pydantic.HttpUrl, "https://example.org/größer"),
    (pydantic.SecretStr, "word"),
    (pydantic.Json[list[int]], "[1]"),
    (pydantic.JsonValue, [{"a": 1}]),
    (pydantic.Base64Str, "YQ=="),
    (Annotated[str, Field(pattern=r"(?i)^(?P<code>[a-z]\-\d)\z")], "A-1"),
    (Annotated[str, Field(pattern=r"^\w+$", max_length=6)], "größer"),
    (Annotated[float, Field(multiple_of=0.1, gt=0)], 0.3),
    (Annotated[dt.date, Field(gt=dt.date(2020, 1, 1))], "2024-02-29"),
    (Annotated[int, Field(ge=0, lt=2**64)], 7),
    (Literal[1, "a", None, True], None),
    (Literal["only"], "only"),
    (enum.Enum("Colour", {"RED": "red", "PAIR": 2}), 2),
    (enum.IntFlag("Rights", "READ WRITE"), 2),
    (set[int], [1, 1, 2]),
    (frozenset[str], ["a"]),
    (dict[int, bool], {"1": True}),
    (dict[Literal["a", "b"], int], {"a": 1}),
    (dict[Annotated[str, Field(pattern=r"(?i)^k")], int], {"K": 1}),
    (collections.Counter[str], {"a": 2}),
    (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "dog"}),
    (Tree, {"children": [{}]}),
    (Nested, [1, [2]]),
    (Awkward, {"$ref": "a", "more": 1}),
    (create_model("Empty"), {}),
]


def _containers(name, first, one, second, other):
    fields, record = [("result", first), ("größe", second)], {"result": one, "größe": other}
    return [
        lambda: (list[first], [one, one]),
        lambda: (collections.deque[first], [one]),
        lambda: (tuple[first, ...], [one]),
        lambda: (tuple[first, second], [one, other]),
        lambda: (dict[str, first], {"result": one}),
        lambda: (list[first] | None, [one]),
        lambda: (list[first] | dict[str, second], {"key": other}),
        lambda: (RootModel[list[first]], [one]),
        lambda: (NamedTuple(name, fields), [one, other]),
        lambda: (TypedDict(name, dict(fields)), record),
        lambda: (dataclasses.make_dataclass(name, fields), record),
        lambda: (create_model(name, **{key: (kind, ...) for key, kind in fields}), record),
        lambda: (create_model(name, result=(first, Field(description="The one"))), {"result": one}),
    ]


def _draw(rng, depth):
    if depth == 0:
        return rng.choice(LEAVES)
    first, second = (_draw(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice(_containers(f"Record{rng.randrange(10**6)}", *first, *second))()


def generated(seed, count):
    """Pairs of a type and a JSON value, nested up to three deep."""
    rng = random.Random(seed)
    return [_draw(rng, rng.randint(1, 3)) for _ in range(count)]


def together(pairs):
    """One type that holds all of these, with its value."""
    return tuple[tuple(kind for kind, _ in pairs)], [value for _, value in pairs]
