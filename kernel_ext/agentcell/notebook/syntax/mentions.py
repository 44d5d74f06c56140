"""The `@names` in a prompt, in any script, told apart from e-mail addresses, files and decorators."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from agentcell.notebook.syntax.path_steps import Step, read_steps

SIGNS = "@\uff20\ufe6b"
"""Also the full-width and the small one, which East Asian keyboards type."""

_MAX_WORD = 200
_PLAIN = re.compile(r"(?<![\w@./\\])@([^\W\d]\w*)(?![\w/])")
_DOMAIN = re.compile(
    r"[\w-]+(?:\.[\w-]+)*?\.(?:[a-z]{2}|com|org|net|edu|gov|biz|dev|app|xyz|info|email|online|tech"
    r"|рф|укр|中国|公司|한국|日本|ไทย|भारत)(?![a-z0-9_(])",
    re.IGNORECASE,
)
_PATH = re.compile(r"/(?!@|\d+(?![\w/.-]*[^\W\d]))")
"""What goes on from a folder's name. A mention or a number after the slash makes a ratio."""
_FILE = re.compile(r"[\w.-]+\.[A-Za-z0-9]+")
_DEFINITION = re.compile(r"\s*(?:async\s+def|def|class)\s+\w+\s*[(:\[]")
_DECORATOR = re.compile(r"\s*@[\w.]+\s*(?:[(#].*)?")
_CONTINUATION = re.compile(r"\s+\S|[)#]")
_ALPHABETS_OF_NAMES = ("LATIN", "GREEK")
_WITH_NO_SPACES = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
"""Scripts in which a word or a particle follows a name directly."""


@dataclass(frozen=True)
class Mention:
    """An `@` and the word after it. In `@sales的趋势`, only the variables can tell where the name ends."""

    word: str
    names: tuple[str, ...]
    """What it may mean, longest first, in the normal form that Python gives to names."""
    is_plain: bool
    """Whether the word stands between spaces or punctuation, after an ASCII sign."""
    steps: tuple[tuple[Step, ...], ...] = ((),)
    """What may follow the whole word, as in `@run.metrics`, longest first."""
    goes_on: bool = False
    """Whether a bracket follows that holds no literal key."""


def find_mentions(prompt: str) -> Iterator[Mention]:
    for line in _without_decorators(prompt.splitlines()):
        for sign in re.finditer(f"[{SIGNS}]", line):
            before = line[max(0, sign.start() - _MAX_WORD) : sign.start()]
            rest = line[sign.end() : sign.end() + _MAX_WORD]
            word = "".join(takewhile(lambda character: f"a{character}".isidentifier(), rest))
            if not (word.isidentifier() and can_follow(before)):
                continue
            if _last_letter(before) and _DOMAIN.match(_normal(rest)):
                continue
            if (file := _FILE.match(rest)) and os.path.isfile(file[0]):  # noqa: PTH113 - It never raises.
                continue
            names = [_normal(word[:end]) for end in range(len(word) - 1, 0, -1) if _can_end(word, end)]
            whole = [] if _PATH.match(rest, len(word)) else [word, _normal(word)]
            plain = _PLAIN.match(line, sign.start())
            is_plain, (steps, after) = bool(plain and plain[1] == word), read_steps(rest[len(word) :])
            yield Mention(
                word, tuple(dict.fromkeys([*whole, *names])), is_plain, _readings(steps), after[:1] == "["
            )


def _readings(steps: tuple[Step, ...]) -> tuple[tuple[Step, ...], ...]:
    """The steps, and those in which the last attribute ends where the next word may begin."""
    last = str(steps[-1].key) if steps and steps[-1].is_attribute else ""
    shorter = (last[:end] for end in range(len(last) - 1, 0, -1) if _can_end(last, end))
    return steps, *((*steps[:-1], Step(name, is_attribute=True)) for name in shorter)


def can_follow(text: str) -> bool:
    """Whether a mention can come directly after this text, which a user name or a folder would end like."""
    if text.endswith("/"):
        return bool(re.search(r"(?<![\w/])@\w+/$", text))
    return not (text.endswith((*SIGNS, ".", "\\")) or _is_of_names(_last_letter(text)))


def _can_end(word: str, end: int) -> bool:
    following = word[end]
    if _is_of_names(following) or _is_mark(following):
        return False
    return _is_of_names(_last_letter(word[:end])) or _script(following).startswith(_WITH_NO_SPACES)


def _without_decorators(lines: list[str]) -> list[str]:
    kept, is_above_definition = [], False
    for line in reversed(lines):
        if is_above_definition and _DECORATOR.fullmatch(line):
            continue
        is_above_definition = bool(
            _DEFINITION.match(line) or (is_above_definition and _CONTINUATION.match(line))
        )
        kept.append(line)
    return kept[::-1]


def _last_letter(text: str) -> str:
    """The letter, digit or underscore that a text ends in, under any accents. Otherwise nothing."""
    last = next((character for character in reversed(text) if not _is_mark(character)), "")
    return last if last.isalnum() or last == "_" else ""


def _is_of_names(character: str) -> bool:
    """Whether it would go on a Latin name, where a letter of another script begins the next word."""
    plain = _normal(character)[:1]
    return plain == "_" or plain.isdigit() or _script(plain).startswith(_ALPHABETS_OF_NAMES)


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def _script(character: str) -> str:
    return unicodedata.name(_normal(character)[0], "") if character else ""


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)
