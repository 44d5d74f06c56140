"""Which variables a prompt mentions, in any script."""

from types import SimpleNamespace

import pytest
from IPython.core.completer import CompletionContext, CompletionSplitter

from agentcell.notebook.syntax import completion
from agentcell.notebook.tools.variables import Variables

NAMES = ("sales", "sales2", "df", "x", "cache", "销售", "销售额", "매출", "売上", "да", "बिक्री", "café", "μ")


def read(prompt, names=NAMES):
    return Variables(SimpleNamespace(user_ns=dict.fromkeys(names, 1), user_ns_hidden={}), prompt, None)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Plot @sales, (@df) and @sales.profit's", "sales df"),
        ("请分析@sales的趋势和@df的收入/成本", "sales df"),
        ("请分析＠ｓａｌｅｓ２，看@df.profit和@x.sum()", "sales2 df x"),
        ("比较@销售额和@销售的趋势", "销售额 销售"),
        ("@sales를 @매출과 비교해", "sales 매출"),
        ("この@salesの傾向と@売上を", "sales 売上"),
        ("ดูที่@salesหน่อย و@df ב@x", "sales df x"),
        ("@बिक्री का @да", "बिक्री да"),
        ("@cafe\u0301 @\u00b5", "café μ"),
        ("@sales\n@df\n\ndef f(): ...", "sales df"),
        ("请分析@df.age的分布", "df"),
        ("Plot @sales/@df, and @x/1000.", "sales df x"),
        ("@salesman @sales_2024的 @sales3 @данные @xα @销售abc", ""),
        ("ann@sales.com josé@sales.example ann@sales a1@df", ""),
        ("写信给张三@sales.com吧 иван@sales.рф 田中＠sales.co.jp", ""),
        ("@sales/2024.csv ./@sales a/@df C:\\@df @@df https://a.example/@df", ""),
        ("```\n@cache\n@df.setter\n@x(\n    1,\n)\nasync def f():\n    @sales  # why\n    class A: ...", ""),
    ],
)
def test_what_a_prompt_mentions(prompt, expected):
    assert read(prompt).mentioned == expected.split()


@pytest.mark.parametrize(
    ("prompt", "typed", "near"),
    [
        ("@salse and @salse", "salse", "sales"),
        ("请分析@salse的趋势", "salse", "sales"),
        ("@Sales", "Sales", "sales"),
        ("@fd", "fd", "df"),
    ],
)
def test_a_near_miss_is_named(prompt, typed, near):
    assert read(prompt).notices() == [
        f"There is no variable {typed}, so nothing is attached for it. Did you mean @{near}?"
    ]


def test_a_variable_that_is_not_there_yet_is_named_and_an_address_is_not():
    (notice,) = read("Ask bob@salse.com about @orders, @sales and @salse/a, 请分析@收入的趋势").notices()
    assert notice.startswith("There is no variable orders,")
    assert notice.endswith("first run its cell.")


def test_a_recording_of_the_release_holds_although_it_lacks_a_mention_that_was_not_known_then():
    assert read("请分析@sales的趋势").compare({}, 1) == {}
    assert read("Plot @sales").compare({}, 1) == {"sales": "changed"}


@pytest.mark.parametrize(
    ("prompt", "then", "now", "changed"),
    [
        ("看@销售额的", ["销售额"], ["销售额", "销售"], []),
        ("看@销售额的", [], ["销售额"], ["销售额"]),
        ("看@销售额的", ["销售"], ["销售", "销售额"], ["销售额"]),
        ("看@销售额的", ["销售额"], [], ["销售额"]),
        ("Plot @sales", [], ["sales"], ["sales"]),
        ("Ask @someone", [], ["sales"], []),
    ],
)
def test_a_recording_ends_when_a_mention_means_another_variable(prompt, then, now, changed):
    recorded = read(prompt, then)
    recorded.note_inputs(recorded.mentioned)
    likenesses = read(prompt, now).compare(recorded.digests, 3)
    assert [name for name, likeness in likenesses.items() if likeness == "changed"] == changed


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Plot @sa", ["Plot @sales"]),
        ("请分析@sa", ["请分析@sales"]),
        ("请分析＠ｓａ", ["请分析＠sales"]),
        ("看@销", ["看@销售"]),
        ("ann@sa", []),
    ],
)
def test_tab_completes_a_mention_in_any_script(line, expected):
    shell = SimpleNamespace(user_ns={"sales": 1, "销售": 2}, user_ns_hidden={})
    shell.Completer = SimpleNamespace(custom_matchers=[])
    completion.install(shell)
    (match,) = shell.Completer.custom_matchers
    token = CompletionSplitter().split_line(line)
    context = CompletionContext(token, f"%%agent\n{line}", len(line), 1, None)
    assert [line.removesuffix(token) + each.text for each in match(context)["completions"]] == expected


def test_a_files_name_is_no_mention_of_the_variable_that_begins_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("sales.csv", "df-2026.tar.gz", "salse.txt", "x"):
        (tmp_path / name).touch()
    found = read("Read @sales.csv, (@df-2026.tar.gz) and @salse.txt. Then plot @x.")
    assert (found.mentioned, found.notices()) == (["x"], [])
    assert read("Plot @sales.profit").mentioned == ["sales"]
