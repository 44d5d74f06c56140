"""What the tracer takes for the inputs of untidy steps, and which differences in their results count."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from IPython.core.inputtransformer2 import TransformerManager

from agentcell.driver import Part
from agentcell.notebook.replay.results import difference
from agentcell.notebook.steps.capture import STDOUT
from agentcell.notebook.tracing.tracer import Tracer
from agentcell.notebook.tracing.traces import Trace
from agentcell.notebook.tracing.versions import Versions

FILES = {
    "a.csv": "x\n1\n",
    "b.csv": "x\n2\n",
    "data/m1.csv": "x\n3\n",
    "data/m2.csv": "x\n4\n",
    ".raw/c.csv": "x\n5\n",
    "own_helpers.py": "import own_rates, polars\ndef load(): return polars.read_csv('b.csv')\n",
    "own_rates.py": "RATE = 1\n",
}
SET_UP = """
import glob, os, sqlite3, duckdb, polars as pl
from pathlib import Path
def write(name, text="x\\n9\\n"): Path(name).write_text(text)
"""


class Notebook:
    """A namespace whose steps are traced. Magics and shell commands do nothing."""

    def __init__(self, set_up):
        magics = SimpleNamespace(system=lambda *_: None, run_line_magic=lambda *_: None)
        hidden = {"get_ipython": lambda: magics, "Out": {}}
        self.shell = SimpleNamespace(
            user_ns={"__name__": "__main__", **hidden},
            user_ns_hidden=hidden,
            transform_cell=TransformerManager().transform_cell,
            display_formatter=SimpleNamespace(format=None),
        )
        self.run(SET_UP + set_up)

    def run(self, code):
        exec(self.shell.transform_cell(code), self.shell.user_ns)

    def record(self, *steps):
        tracer = Tracer(self.shell, Versions(self.shell.user_ns))
        for code in steps:
            with tracer.tracing(code, code, SimpleNamespace(is_speaking=lambda: True, displays=[])):
                self.run(code)
        return [Trace(**trace) for trace in tracer.traces.values()]

    def inputs(self, traces, likeness):
        compared = (
            Tracer(self.shell, Versions(self.shell.user_ns)).compare_inputs(trace) for trace in traces
        )
        return {name for each in compared for name in each if each[name] == likeness}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
        os.utime(name, (0, 0))
    yield
    for name in ("own_helpers", "own_rates"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("set_up", "step", "change", "expected"),
    [
        ("P = 'a.csv'\ndef load(): return pl.read_csv(P)", "load()", "write(P)", "a.csv"),
        ("class C: pass\nc = C(); c.p = 'a.csv'", "pl.read_csv(c.p)", "write('a.csv')", "a.csv"),
        ("class C:\n def f(s): pl.read_csv('a.csv')\nc = C()", "c.f()", "write('a.csv')", "a.csv"),
        (
            "import functools\nf = functools.cache(lambda: pl.read_csv('a.csv'))",
            "f()",
            "write('a.csv')",
            "a.csv",
        ),
        ("f = (lambda p: lambda: pl.read_csv(p))('a.csv')", "f()", "write('a.csv')", "a.csv"),
        ("", "pl.read_csv(Path.cwd() / 'a.csv')", "write('a.csv')", "a.csv"),
        ("", "pl.read_csv(Path('a.txt').with_suffix('.csv'))", "write('a.csv')", "a.csv"),
        ("", "duckdb.sql('select * from a.csv').fetchall()", "write('a.csv')", "a.csv"),
        ("import own_helpers", "own_helpers.load()", "write('b.csv')", "b.csv"),
        ("", "if 1: p = 'a.csv'\nelse: p = 'b.csv'\npl.read_csv(p)", "write('a.csv')", "a.csv"),
        ("", "pl.read_csv('data/m{}.csv'.format(1))", "write('data/m1.csv')", "data/m*.csv"),
        ("", "pl.read_csv('data/m%d.csv' % 1)", "write('data/m1.csv')", "data/m*.csv"),
        ("", "pl.read_csv('data/*.csv')", "os.rename('data/m2.csv', 'data/m3.csv')", "data/*.csv"),
        ("", "open('.raw/c.csv').close()", "write('.raw/c.csv')", ".raw/c.csv"),
        ("", "os.path.exists('fixes.csv')", "write('fixes.csv')", "fixes.csv"),
        ("", "!wc -l a.csv", "write('a.csv')", "a.csv"),
        ("", "%run own_rates.py --all", "write('own_rates.py')", "own_rates.py"),
        ("import own_rates", "from own_rates import RATE", "write('own_rates.py')", "own_rates.py"),
        ("", "import own_helpers", "write('own_rates.py')", "own_rates.py"),
        ("t = 1; q = 'select * from t'", "len(q)", "t = 2", "t"),
        ("t = 1\ndef f(): return 'x > @t'", "f()", "t = 2", "t"),
        ("t = u = 1", "len('select * from t as a, u')", "u = 2", "u"),
        ("_3 = Out[3] = 1", "Out[3] + 1", "_3 = Out[3] = 2", "_3"),
        ("t = 1", "if 0: t = 5\n---\nt + 1", "t = 2", "t"),
        ("t = 1", "if 0: t = 5\nt + 1", "t = 2", "t"),
        ("t = 1", "for i in [1]:\n  if i: t = t * i", "t = 2", "t"),
    ],
)
def test_a_changed_input_is_named(set_up, step, change, expected):
    notebook = Notebook(set_up)
    traces = notebook.record(*step.split("\n---\n"))
    assert not notebook.inputs(traces, "changed")
    notebook.run(change)
    assert notebook.inputs(traces, "changed") == {expected}


@pytest.mark.parametrize(
    ("set_up", "step", "change"),
    [
        ("r = [0]", "try:\n  r = [1]\n  len(r)\nexcept OSError:\n  r = []\nlen(r)", "del r"),
        ("r = [0]", "if 1:\n  r = [1]\n  len(r)", "del r"),
        ("r = [0]", "for i in [1]:\n  r = [i]\nlen(r)", "del r"),
        ("e = 1", "try: 1 / 0\nexcept Exception as e: str(e)", "e = 2"),
        ("", "glob.glob('*.csv')", "write('plot.png')"),
        ("", "list(Path('data').glob('*.csv'))", "write('data/plot.png')"),
        ("row = {'data': 1}", "row['data']", "write('data/m1.csv')"),
        ("", "pl.DataFrame({'x': [1]}).write_csv('a.csv')", "os.remove('a.csv')"),
        ("", "os.makedirs('data', exist_ok=True)\nwrite('data/m1.csv', 'x\\n3\\n')", "write('data/b.csv')"),
    ],
)
def test_what_a_step_does_not_read_may_change(set_up, step, change):
    notebook = Notebook(set_up)
    traces = notebook.record(step)
    notebook.run(change)
    assert not notebook.inputs(traces, "changed")


@pytest.mark.parametrize(
    ("set_up", "step", "expected"),
    [
        ("", "write('a.csv', Path('a.csv').read_text() * 2)", {"a.csv"}),
        ("", "(pl.read_csv('a.csv') * 2).write_csv('a.csv')", {"a.csv"}),
        ("", "write('a.csv')\nPath('a.csv').read_text()", set()),
        ("write('s.db', '')", "sqlite3.connect('bd.s'[::-1]).close()", {"s.db"}),
    ],
)
def test_a_file_that_cannot_be_compared_is_unknown(set_up, step, expected):
    notebook = Notebook(set_up)
    assert notebook.inputs(notebook.record(step), "unknown") == expected


@pytest.mark.parametrize(
    ("code", "old", "new", "differs"),
    [
        ("print(f'{count()} late orders')", "12 late orders", "15 late orders", True),
        ("print(len(x.unique()), 'users')", "12 users", "15 users", True),
        ("for x in top(): print(f'{x}')", "Ann\nBob", "Bob\nAnn", True),
        ("print(wallet())", "0x52908400098527886E0F", "0xde709f2102306220921a", True),
        ("print(rows())", "2024-01-01 10:00:00,120", "2024-01-01 10:00:00,450", True),
        ("print(x)", "profit_time 3", "profit_time 4", True),
        ("q('group by k')", " k n\n0 a 1\n1 b 2", " k n\n0 b 2\n1 a 1", False),
        ("for x in {'a', 'b'}: print(x)", "a\nb", "b\na", False),
        ("x", "<Model at 0x7f00aa001000>", "<Model at 0x7f00bb002000>", False),
        ("log()", "2024-01-01 10:00:00,120 INFO a", "2024-01-02 11:00:00,450 INFO a", False),
    ],
)
def test_only_noise_is_left_aside_in_a_result(code, old, new, differs):
    before, after = ([Part(mime=STDOUT, text=text)] for text in (old, new))
    assert bool(difference(before, after, code)) == differs
