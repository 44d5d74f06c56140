"""A stored answer is reused until something that its tools, skills or workspace hold changes."""

import json
import string
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from agentcell import MapError, Skill
from agentcell.toolsy import Registry, RunEnv
from fake_rows import replying, row_of

SHOP = '''
import json
from pathlib import Path

prices, calls = {"tea": 3, "jam": 4}, []

def taxed(amount):
    return amount * json.loads(Path("rate.json").read_text())

def price(item: str) -> int:
    """What an item costs."""
    calls.append(item)
    return taxed(prices[item])
'''


@pytest.fixture
def ask(make, sent, workspace, monkeypatch):
    """Maps with a model that passes on what the tool `price` says."""

    async def reply(prompt, host):
        sent.append(item := row_of(prompt.text))
        return (await host.call_tool("price", {"item": item})).parts[0].text

    monkeypatch.chdir(workspace)
    Path("rate.json").write_text("1")
    return lambda tools, **options: make(replying(reply), tools=tools).map(
        "Price it.", ["tea", "jam"], output=int, tools=True, concurrency=1, **options
    )


def shop(source=SHOP):
    """The variables of a new kernel that has run some code."""
    exec(source, namespace := {"__name__": "__main__"})
    return namespace


@pytest.mark.parametrize(
    ("change", "values"),
    [
        ("prices['tea'] = 5", [5, 4]),
        (SHOP.replace("taxed(prices[item])", "taxed(prices[item]) + 1"), [4, 5]),
        ("def taxed(amount): return amount * 10", [30, 40]),
        ("Path('rate.json').write_text('2')", [6, 8]),
    ],
    ids=["a value", "its code", "a function that it calls", "a file"],
)
def test_a_change_behind_a_tool_asks_again(ask, change, values):
    ask([(kernel := shop())["price"]])
    assert ask([shop()["price"]], token_budget=0).values == [3, 4]
    exec(change, kernel)
    assert ask([kernel["price"]]).values == values


def test_a_method_depends_on_its_object_and_on_the_file_that_this_names(ask):
    class Shop:
        def __init__(self):
            self.file, self.fee = Path("rate.json"), 0

        def price(self, item: str) -> int:
            """What an item costs."""
            return int(self.file.read_text()) + self.fee

    ask([Shop().price])
    dearer = Shop()
    assert ask([dearer.price], token_budget=0).values == [1, 1]
    dearer.fee = 1
    assert ask([dearer.price]).values == [2, 2]
    dearer.file.write_text("7")
    assert ask([dearer.price]).values == [8, 8]


@pytest.mark.parametrize(
    ("setup", "text"),
    [
        ("files = {'rates': [Path('rate.json')]}", "files['rates'][0].read_text()"),
        ("class Config: pass\nconfig = Config()\nconfig.file = 'rate.json'", "Path(config.file).read_text()"),
        ("class Rates:\n def load(self): return Path('rate.json').read_text()", "Rates().load()"),
        (
            "import functools\n@functools.lru_cache(0)\ndef load(): return Path('rate.json').read_text()",
            "load()",
        ),
        ("", "Path('~/rate.json').expanduser().read_text()"),
    ],
    ids=["in collections", "in an object", "in a method", "behind a decorator", "under the home folder"],
)
def test_a_file_counts_wherever_a_tool_keeps_its_name(ask, workspace, monkeypatch, setup, text):
    monkeypatch.setenv("HOME", str(workspace))
    source = f"{SHOP}\n{setup}\ndef taxed(amount): return amount * int({text})"
    ask([shop(source)["price"]])
    assert ask(tools := [shop(source)["price"]], token_budget=0).values == [3, 4]
    Path("rate.json").write_text("2")
    assert ask(tools).values == [6, 8]


def test_a_change_in_what_a_session_hands_its_tools_asks_again(ask):
    def price(item: str, env: RunEnv) -> int:
        """What an item costs."""
        return env.require("prices")[item] + env.state.get("fee", 0)

    session = Registry([price]).session(env=RunEnv(prices=(prices := {"tea": 3, "jam": 4})))
    ask(session)
    prices["tea"] = 5
    assert ask(session).values == [5, 4]
    session.state["fee"] = 1
    assert ask(session).values == [6, 5]


def test_what_its_own_tools_change_does_not_make_a_batch_begin_again(ask):
    kernel = shop()
    with pytest.raises(MapError):
        ask([kernel["price"]], token_budget=1)
    for _ in range(2):
        assert ask([kernel["price"]]).values == [3, 4]
    assert kernel["calls"] == ["tea", "jam"]


def test_a_change_of_a_skill_a_server_or_the_workspace_asks_again(ask, sent, workspace, tmp_path):
    def is_reused(**options):
        with suppress(MapError):
            return ask(tools, token_budget=0, **given | options).values == [3, 4]
        return False

    (skill := tmp_path / "units").mkdir()
    (skill / "SKILL.md").write_text("---\ndescription: For prices.\n---\nSee the table.")
    (skill / "table.csv").write_text("euros")
    tools, given = [shop()["price"]], {"skills": [skill]}
    ask(tools, **given)
    assert is_reused(timeout=5, approve="all")
    for changed in (
        {"skills": [Skill("units", "For prices.", "Use cents.")]},
        {"skills": []},
        {"mcp": {"crm": {"command": "crm"}}},
        {"workspace": skill},
        {"approve": "deny"},
    ):
        assert not is_reused(**changed)
    here, there = ({"crm": {"command": "crm", "cwd": folder}} for folder in ("here", "there"))
    ask(tools, mcp=here, **given)
    assert (is_reused(mcp=here), is_reused(mcp=there)) == (True, False)
    for file in (skill / "table.csv", workspace / "AGENTS.md"):
        assert ask(tools, **given).values == [3, 4]
        file.write_text("Use cents.")
        assert not is_reused()


def test_notes_are_forgotten_with_the_answers_and_not_counted_as_rows(ask, store, sent):
    tools = [shop()["price"]]
    ask(tools, sample=2)
    assert store.forget_answers() == 2
    assert ask(tools).progress.reused == 0


def stored_batches(agent, **options):
    """The batches of `answers-2.json`. The tool is a library's, since bytecode differs between Pythons."""
    skills = [Skill("units", "For measurements.", "Use SI units.")]
    return [
        agent.map("Describe it.", ["tea"], tools=True, workspace="/", skills=skills, **options),
        agent.map("Describe it.", [Image.new("L", (2, 2))], sample=1, **options),
    ]


def test_answers_in_format_2_keep_opening(quick, store):
    store.keep_answers(json.loads(Path(__file__).with_name("answers-2.json").read_text()))
    with_tools, with_image = stored_batches(quick(tools=[string.capwords]), token_budget=0)
    assert (with_tools.values, with_image.values, with_image.estimate.tokens) == (["tea"], ["<image 1>"], 10)
