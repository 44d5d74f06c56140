"""Tries a program, to learn whether a boundary can work here."""

import subprocess
from collections.abc import Mapping
from typing import NamedTuple

_SECONDS = 30


class Outcome(NamedTuple):
    """The last line of its output, or of its complaint."""

    worked: bool
    words: str


def probe(*command: str, env: Mapping[str, str] | None = None) -> Outcome:
    try:
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=env, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Outcome(False, f"no answer in {_SECONDS} s")
    except OSError as error:
        return Outcome(False, str(error))
    return Outcome(
        not ran.returncode, last_line((ran.stderr if ran.returncode else ran.stdout).decode(errors="replace"))
    )


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][-300:].rstrip(".")
