"""The calls of the magic that a cell's text holds, read without running it."""

import re
from contextlib import suppress
from dataclasses import dataclass

from agentcell.errors import UsageError
from agentcell.notebook.syntax.arguments import Arguments, parse

_CELL = re.compile(r"\s*(?:%%(?:time|capture)\b.*\n\s*)?%%agent(?:[^\S\n]+(.*))?(?:\n|\Z)")
_OTHER_CELL_MAGIC = re.compile(r"\s*%%(?!(?:time|capture)\b)")
_LINE = re.compile(r"([ \t]*)%agent[ \t]+([^\s?].*)")
_TOKEN = re.compile(
    r"(?P<magic>^[ \t]*[%!].*)|(?P<comment>#.*)"
    r"""|(?P<string>(?P<long>"{3}|'{3})(?:\\[\s\S]|[^\\])*?(?P=long)|(?P<quote>["'])(?:\\.|[^\\\n])*?(?P=quote))""",
    re.MULTILINE,
)
"""The parts of a cell that are not plain code. Python's own tokenizer fails on the quotes in a prompt."""


@dataclass(frozen=True)
class WrittenCall:
    """A call as a cell's text has it. One that `runs_once` stands in no loop, branch or function."""

    arguments: Arguments
    runs_once: bool


def written_calls(source: str) -> list[WrittenCall]:
    """The `%%agent` call that a cell is, or the `%agent` lines in it. Any that do not parse are left out."""
    source = source.replace("\r\n", "\n")
    found: list[tuple[str, str | None, bool]]
    if first := _CELL.match(source):
        found = [(first[1] or "", source[first.end() :], True)]
    else:
        lines = (_LINE.match(token["magic"] or "") for token in _TOKEN.finditer(source))
        is_code = not _OTHER_CELL_MAGIC.match(source)
        found = [(line[2], None, is_code and not line[1]) for line in lines if line]
    calls = []
    for options, body, runs_once in found:
        with suppress(UsageError):
            calls.append(WrittenCall(parse(options, body), runs_once))
    return calls


def magic_calls(source: str) -> list[Arguments]:
    """The arguments of a cell's `written_calls`."""
    return [call.arguments for call in written_calls(source)]


def is_agent_cell(source: str) -> bool:
    """Whether all of the cell is one `%%agent` call."""
    return bool(_CELL.match(source.replace("\r\n", "\n")))


def has_late_cell_call(source: str) -> bool:
    """Whether `%%agent` stands below code or a comment, where IPython would not take it for a cell magic."""
    if "%%agent" not in source or source.lstrip().startswith("%%"):
        return False
    return any(re.match(r"%%agent(\s|$)", token["magic"] or "") for token in _TOKEN.finditer(source))


def without_comments(source: str) -> str:
    return _TOKEN.sub(lambda token: "" if token["comment"] else token[0], source)


def python_in(source: str, *, strings: bool) -> str:
    """A cell's Python, without comments and magics, and with or without its strings."""
    if is_agent_cell(source):
        return ""
    return _TOKEN.sub(lambda token: token[0] if strings and token["string"] else "", source)
