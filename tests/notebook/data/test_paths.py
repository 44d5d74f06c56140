"""Paths to values, checked against Python's own evaluation of them."""

import os
from collections import defaultdict, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcell.notebook.data.paths import PathError, parse_path, value_at
from agentcell.notebook.tools.variables import Variables

KEYS = st.one_of(st.text(max_size=4), st.integers(-9, 9), st.tuples(st.integers(0, 9), st.text(max_size=2)))


@dataclass(slots=True)
class Slotted:
    inner: object


HOLDERS = [SimpleNamespace, Slotted, namedtuple("Fields", "inner")]


class Trap(dict):
    @property
    def secret(self):
        pytest.fail("A property ran.")

    def __getitem__(self, key):
        pytest.fail("__getitem__ ran.")

    def __getattr__(self, name):
        pytest.fail("__getattr__ ran.")


@given(st.lists(st.one_of(KEYS, st.sampled_from([*HOLDERS, list])), max_size=6), st.sampled_from(["", " "]))
def test_a_path_leads_where_python_would(steps, space):
    value, text = (target := object()), ""
    for step in steps:
        if step is list:
            value, text = [None, value], f"[-1]{text}"
        elif step in HOLDERS:
            value, text = step(inner=value), f".inner{text}"
        else:
            value, text = {step: value}, f"[{space}{step!r}{space}]{text}"
    for written in (f"root{text}", str(parse_path(f"root{text}"))):
        assert value_at(written, {"root": value}) is eval(written, {"root": value}) is target


@pytest.mark.parametrize(
    "path",
    [
        *("trap.secret", "trap.other", "trap['b']", "trap.__class__", "trap.get", "counts['new']"),
        *(
            "box.module.environ",
            "box._hidden",
            "trap[key]",
            "trap['a'] + 1",
            "trap.get('a')",
            "trap[0:1]",
            "",
        ),
    ],
)
def test_no_code_runs_and_nothing_changes(path):
    namespace = {"trap": Trap(a=1), "counts": defaultdict(int), "box": SimpleNamespace(module=os, _hidden=1)}
    with pytest.raises(PathError):
        value_at(path, namespace)
    assert (value_at("trap['a']", namespace), namespace["counts"]) == (1, {})


@pytest.mark.parametrize(
    ("prompt", "mentioned"),
    [
        ('Plot @config["user"].', ["config['user']"]),
        ("@config[“user”] and @config[ 'user' ]", ["config['user']"]),
        ("请分析@run.metrics的趋势", ["run.metrics"]),
        (
            "@run.metrics.auc, @sales.price and @sales['price']",
            ["run.metrics.auc", "sales.price", "sales['price']"],
        ),
        ("@sales.head() or @sales[sales.price > 1]", ["sales"]),
        ("@config. Then @limit.Thanks", ["config", "limit"]),
        ("@config['usr']", []),
        ("@config[key]", []),
        ("@config.get('user')", []),
        ("@run.metrics.nope", []),
    ],
)
def test_a_mention_of_a_path_means_that_value_alone(prompt, mentioned):
    namespace = {
        "config": {"user": "ada", "password": "made-up"},
        "run": SimpleNamespace(metrics=SimpleNamespace(auc=0.9), token="made-up"),
        "sales": pd.DataFrame({"price": [1]}),
        "limit": 3,
    }
    variables = Variables(SimpleNamespace(user_ns=namespace, user_ns_hidden={}), prompt, None)
    assert variables.mentioned == mentioned
    assert any("Nothing is attached" in each for each in variables.notices()) == (not mentioned)
