"""The magic's line, as people type it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcell import UsageError
from agentcell.notebook.syntax.arguments import Arguments, parse


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("claude -m opus", {"agent": "claude", "model": "opus"}),
        ("--model=opus  -a claude ", {"agent": "claude", "model": "opus"}),
        ("-t “my trip”", {"thread": "my trip"}),
        ("-t 'my trip' # a comment", {"thread": "my trip"}),
        ("—approve ALL", {"approve": "all"}),
        ("-new\t--timeout 5m", {"new": True, "timeout": 300}),
        ("--tools a, b --tools db.query", {"tools": ("a", "b", "db.query")}),
        ("--tools [a, b]", {"tools": ("a", "b")}),
        ("--type dict[str, int] | None -o x", {"type": "dict[str, int] | None", "output": "x"}),
        ('--type Literal["a b", "]"] --aside', {"type": 'Literal["a b", "]"]', "aside": True}),
    ],
)
def test_options_as_typed(line, expected):
    assert parse(line, "\r\nHi\r\n") == Arguments("Hi", **expected)


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ("-o x what's -o for?", "what's -o for?"),
        ("-o x -- -m is an option", "-m is an option"),
        ("-o x -- codex has --model too", "codex has --model too"),
        ("-o x Claude, is ls -a or --newest right", "Claude, is ls -a or --newest right"),
        ("-o x is find -type f brand—new", "is find -type f brand—new"),
        ("-o x -5 is # negative", "-5 is # negative"),
    ],
)
def test_a_line_magics_prompt_begins_after_its_options(line, prompt):
    assert parse(line, None) == Arguments(prompt, output="x")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-o", "-o needs a value"),
        ("-o --new", "-o needs a value"),
        ("-o class", "takes a variable's name"),
        ("-m a -m b", "given twice"),
        ("--new=yes", "takes no value"),
        ("--timeout 0", "a time above zero"),
        ("-t 'open", "never closed"),
        ("--fork x --new", "do not go together"),
    ],
)
def test_a_wrong_line_names_its_fault(line, message):
    with pytest.raises(UsageError, match=message):
        parse(line, "Hi")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("codex --approve all plot it", "with `-a codex`"),
        ("--new claude why?", "with `-a claude`"),
        ("Gemini\tplot it", "with `-a gemini`"),
        ("api plot it", "with `-a api`"),
        ("plot it —Approve deny", "—Approve comes too late"),
        ("plot it -approve=deny", "-approve comes too late"),
        ("plot it --approve deny", "--approve comes too late"),
        ("mine --share=review read @df", "--share comes too late"),
        ("start over --new", "--new comes too late"),
        ("count them -o total", "-o comes too late"),
    ],
)
def test_an_option_in_a_line_magics_prompt_is_not_sent_as_prose(line, message):
    with pytest.raises(UsageError, match=f"{message}.*put `--` before"):
        parse(line, None)


PIECES = [
    "-o",
    "--type",
    "--tools",
    "--timeout",
    "--new",
    "--",
    "=",
    " ",
    "x",
    "[",
    "]",
    "'",
    "“",
    ",",
    "1",
    "#",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join), st.none() | st.text())
def test_any_line_parses_or_is_refused(line, cell):
    try:
        arguments = parse(line, cell)
    except UsageError:
        return
    assert arguments.prompt in (line if cell is None else cell)


@given(st.text().filter(str.strip))
def test_a_cells_prompt_loses_only_the_space_around_it(prompt):
    assert parse("", prompt).prompt.strip() == prompt.strip()


def test_a_prompt_may_still_begin_with_the_word_api():
    assert parse("API errors are in @log", None).prompt == "API errors are in @log"
