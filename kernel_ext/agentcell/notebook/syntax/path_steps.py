"""The steps that follow a name in a path, such as `["sales"]` or `.metrics`, as they are typed."""

import ast
import re
import unicodedata
from typing import NamedTuple

MAX_STEPS = 10
_NAME = r"[^\W\d]\w*"
_TEXT = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|[\u201c\u2018][^\n\u201d\u2019]*[\u201d\u2019]"""
"""Also in the curly quotes that some keyboards type."""
_KEY = rf"-?\d{{1,18}}|True|False|None|{_TEXT}"
_KEYS = rf"(?:{_KEY})(?:\s*,\s*(?:{_KEY}))*"
_STEP = re.compile(rf"\.(?P<attribute>{_NAME})|\[\s*(?P<keys>{_KEYS}|\(\s*{_KEYS}\s*,?\s*\))\s*\]")


class Step(NamedTuple):
    """A key or an attribute."""

    key: object
    is_attribute: bool = False

    def __str__(self) -> str:
        return f".{self.key}" if self.is_attribute else f"[{self.key!r}]"


def read_steps(text: str) -> tuple[tuple[Step, ...], str]:
    """Return the steps with which a text begins, and the rest of it."""
    steps = list[Step]()
    while len(steps) < MAX_STEPS and (match := _STEP.match(text)):
        try:
            steps.append(_step(match))
        except (SyntaxError, ValueError):
            break
        text = text[match.end() :]
    return tuple(steps), text


def _step(match: re.Match[str]) -> Step:
    if match["attribute"]:
        return Step(unicodedata.normalize("NFKC", match["attribute"]), is_attribute=True)
    keys = re.sub(_TEXT, lambda text: text[0] if text[0][0] in "'\"" else repr(text[0][1:-1]), match["keys"])
    return Step(ast.literal_eval(keys))
