"""The parser of the magic's line. It has no shell's rules: in a prompt, a quote is just a quote."""

import difflib
import keyword
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentcell._text import encodable
from agentcell.errors import UsageError

_OPTION = re.compile(r"(--|[-\u2013\u2014])([A-Za-z][\w-]*)(=?)")
_LAST_VALUE = re.compile(r"\s*[\w.-]*\w")
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
_SHORT = {"a": "agent", "m": "model", "t": "thread", "o": "output"}
_ONLY_WITH_EACH = ("limit", "sample", "rows_per_request", "concurrency", "token_budget")
_NOT_WITH_EACH = ("thread", "fork", "new", "aside", "background", "fix")
_FIX = "Find the cause of this error, and correct the cell."
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


@dataclass(frozen=True)
class Arguments:
    """A magic's options and prompt. `None` means that the option was not given."""

    prompt: str = ""
    agent: str | None = None
    model: str | None = None
    effort: str | None = None
    thread: str | None = None
    fork: str | None = None
    new: bool = False
    aside: bool = False
    background: bool = False
    output: str | None = None
    type: str | None = None
    tools: tuple[str, ...] = ()
    approve: str | None = None
    share: str | None = None
    replay: str | None = None
    timeout: float | None = None
    max_steps: int | None = None
    fix: bool = False
    each: str | None = None
    limit: int | None = None
    sample: int | None = None
    rows_per_request: int | None = None
    concurrency: int | None = None
    token_budget: int | None = None

    def __post_init__(self) -> None:
        for name in _NOT_WITH_EACH if self.each else _ONLY_WITH_EACH:
            if getattr(self, name):
                problem = "does not go with" if self.each else "needs"
                raise UsageError(
                    f"--{name.replace('_', '-')} {problem} --each. `%%agent?` lists the options."
                )
        for name in ("new", "aside", "background") if self.fork else ():
            if getattr(self, name):
                raise UsageError(f"--fork and --{name} do not go together. Keep one.")
        if not self.prompt.strip() and not self.fix:
            raise UsageError("The prompt is empty. Write it on the lines below %%agent, or after %agent.")

    @property
    def text(self) -> str:
        """The prompt as it is sent."""
        return encodable(self.prompt if self.prompt.strip() else _FIX)

    @property
    def is_aside(self) -> bool:
        return self.aside or self.background


def _choice(choices: tuple[str, ...], text: str) -> str:
    if text.lower() not in choices:
        raise ValueError(f"one of {', '.join(choices)}")
    return text.lower()


def _name(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise ValueError("a variable's name")
    return text


def _names(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(re.findall(r"[^\s,\[\]()]+", text)))
    if not all(part.isidentifier() for name in names for part in name.split(".")):
        raise ValueError("names of functions, with commas between them")
    return names


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+(?:e\d+)?) *(s|m|min|h|)", text.lower())
    if not match or not 0 < float(match[1]) < math.inf:
        raise ValueError("a time above zero, such as 90, 90s or 5m")
    return float(match[1]) * _UNITS[match[2]]


def _count(text: str) -> int:
    match = re.fullmatch(r"([1-9][\d,_]*)([km]?)", text.lower())
    if not match:
        raise ValueError("a whole number above zero, such as 20 or 500k")
    return int(re.sub("[,_]", "", match[1])) * {"": 1, "k": 10**3, "m": 10**6}[match[2]]


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter

    with suppress(ValueError):
        if re.fullmatch(r"0|[\d.]+ *[a-zA-Z]+", text):  # A bare number could mean bytes or megabytes.
            return int(TypeAdapter(ByteSize).validate_python(text))
    raise ValueError("a size with its unit, such as 500MB or 4GB, or 0")


LIMITS: dict[str, Callable[[str], Any]] = {
    "undo_memory": _size,
    "try_memory": _size,
    "try_timeout": _seconds,
    "query_timeout": _seconds,
}
"""The settings that are no options of a cell, and are more than text."""
CHOICES = {
    "approve": ("ask", "deny", "sandboxed", "all"),
    "share": ("sample", "review"),
    "replay": ("auto", "only", "code", "never"),
}
_FLAGS = ("new", "aside", "background", "fix")
_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("agent", "model", "thread", "fork", "type", "each"), str),
    **dict.fromkeys(_ONLY_WITH_EACH, _count),
    "effort": str.lower,
    "output": _name,
    "tools": _names,
    **{name: partial(_choice, choices) for name, choices in CHOICES.items()},
    "timeout": _seconds,
    "max_steps": _count,
}
OPTIONS = tuple(sorted(f"--{name.replace('_', '-')}" for name in (*_FLAGS, *_READERS)))


def read_value(name: str, text: str, where: str) -> Any:
    """An option's value, from the line or from a setting. `where` names that place in an error."""
    try:
        return (_READERS | LIMITS).get(name, str)(text.strip())
    except ValueError as expected:
        raise UsageError(f"{where} takes {expected}, not {text!r}.") from None


def parse(line: str, cell: str | None) -> Arguments:
    """Read `%%agent [AGENT] [options]` with the prompt below, or `%agent [options] prompt`."""
    given: dict[str, Any] = {}
    rest = encodable(line.strip())
    while rest and not (cell is not None and rest.startswith("#")):
        if option := _OPTION.match(rest):
            rest = _take_option(option, rest, given)
        elif cell is None:
            break
        else:
            word, rest = _take_value(rest)
            if "agent" in given:
                advice = "The prompt goes on the lines below %%agent; for one line, use %agent."
                raise UsageError(f"Unexpected {word!r} among the options. {advice}")
            given["agent"] = word
    return Arguments(_line_prompt(rest) if cell is None else cell.strip("\r\n").rstrip(), **given)


def _line_prompt(text: str) -> str:
    """What follows the options of `%agent`. A misplaced option must not go to the model unnoticed."""
    from agentcell.agents.providers import provider_names

    if end_of_options := re.match(r"--\s+", text):
        return text[end_of_options.end() :]
    otherwise = "If it is part of the prompt, put `--` before the prompt."
    is_prose = not text or text.startswith("API")  # In capitals it is the word, and not the provider.
    if not is_prose and (first := text.split()[0].lower()) in provider_names():
        raise UsageError(f"On a %agent line, choose a provider with `-a {first}`. {otherwise}")
    if late := next(filter(_is_misplaced, _OPTION.finditer(text)), None):
        raise UsageError(f"{late[1]}{late[2]} comes too late: options go before the prompt. {otherwise}")
    return text


def _is_misplaced(option: re.Match[str]) -> bool:
    """One hyphen is common in prose about commands, so it counts only with a value at the very end."""
    text = option.string
    ours = _name_of(option) in (*_FLAGS, *_READERS) and text[option.start() - 1].isspace()
    return ours and (option[1] != "-" or bool(_LAST_VALUE.fullmatch(text, option.end())))


def _name_of(option: re.Match[str]) -> str:
    word = option[2].lower().replace("-", "_")
    return _SHORT.get(word, word)


def _take_option(option: re.Match[str], line: str, given: dict[str, Any]) -> str:
    typed, name, rest = option[0].rstrip("="), _name_of(option), line[option.end() :].lstrip()
    if name in _FLAGS and not option[3]:
        given[name] = True
        return rest
    if name not in _READERS:
        raise _unknown(typed, name)
    if name in given and name != "tools":
        raise UsageError(f"{typed} is given twice. Keep one.")
    text, rest = ("", rest) if _OPTION.match(rest) else _take_value(rest)
    if not text.strip():
        raise UsageError(f"{typed} needs a value. `%%agent?` lists the options.")
    value = read_value(name, text, typed)
    given[name] = (*given.get(name, ()), *value) if name == "tools" else value
    return rest


def _unknown(typed: str, name: str) -> UsageError:
    if name in _FLAGS:
        return UsageError(f"{typed} takes no value. Write just --{name}.")
    close = difflib.get_close_matches(f"--{name}", OPTIONS, 1, 0.7)
    near = f"Did you mean {close[0]}? " if close else ""
    return UsageError(f"There is no option {typed}. {near}`%%agent?` lists the options.")


def _take_value(text: str) -> tuple[str, str]:
    """A quoted text, or else up to the first space that is outside brackets and beside no `,` or `|`."""
    if closing := _QUOTES.get(text[:1]):
        value, closed, rest = text[1:].partition(closing)
        if not closed:
            raise UsageError(f"The quote in {text!r} is never closed. Add the {closing}.")
        return value, rest.lstrip()
    depth = 0
    for token in re.finditer(r"""\s*[,|]\s*|(?<=[\[(,= ])("[^"]*"|'[^']*')|\s+|.""", text):
        if token[0].isspace() and depth <= 0:
            return text[: token.start()], text[token.end() :]
        depth += (token[0] in "([{") - (token[0] in ")]}")
    return text, ""
