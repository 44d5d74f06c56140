"""Tries a program, to learn whether a boundary can work here."""

import subprocess
from collections.abc import Mapping

_SECONDS = 30


def probe(*command: str, env: Mapping[str, str] | None = None) -> tuple[bool, str]:
    """Whether it worked, and the last line of its output or of its complaint."""
    try:
        ran = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=env,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {_SECONDS} s"
    except OSError as error:
        return False, str(error)
    return not ran.returncode, last_line(ran.stderr if ran.returncode else ran.stdout)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][-300:].rstrip(".")
