"""The `boundary` setting, and how much of it this machine can provide."""

import os
import shlex
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from agentcell.errors import SetupError, UsageError
from agentcell.workcell.network.hosts import Rule
from agentcell.workcell.sandbox.base import Sandbox
from agentcell.workcell.sandbox.bubblewrap import Bubblewrap
from agentcell.workcell.sandbox.container import IMAGE, Container

_NAMES = ("auto", "bubblewrap", "container", "host")
_FORM = (
    f"Write one of {', '.join(_NAMES)}, and behind it any of allow=HOST,HOST read=PATH image=NAME breakglass."
)


@dataclass(frozen=True)
class Boundary:
    """The parsed setting: what was asked for, or after `choose_boundary` what there is."""

    text: str
    name: str
    allow: tuple[Rule, ...] = ()
    read: tuple[Path, ...] = ()
    image: str = IMAGE
    breakglass: bool = False
    sandbox: Sandbox | None = None
    """`None` on the host."""
    fallback: str = ""
    """Why `auto` did not get its first choice, and how it could."""

    @property
    def image_id(self) -> str | None:
        """Where the system and the CLIs come from. `None` means from this machine."""
        return self.sandbox.image_id if self.sandbox else None

    def reads(self, path: Path) -> bool:
        """Whether one of its `read=` options shows a real path."""
        return any(path.is_relative_to(each.resolve()) for each in self.read)

    @property
    def shares_loopback(self) -> bool:
        return self.breakglass and self.name == "bubblewrap"


HOST = Boundary("host", "host")
NO_PROCESS = Boundary("none", "none")
"""The boundary of a run that starts no process, and so has nothing to confine."""


def parse_boundary(text: str) -> Boundary:
    """Read text such as `auto allow=example.org,localhost:5432 read=/data`."""
    if not isinstance(text, str):
        raise UsageError(f"Cannot read boundary={text!r}. {_FORM}")
    try:
        words = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError:
        raise UsageError(f"Cannot read boundary={text!r}: a quote is not closed.") from None
    fields: dict[str, Any] = {"name": words.pop(0) if words and words[0] in _NAMES else "auto"}
    for word in words:
        match word.split("=", 1):
            case ["breakglass"]:
                fields["breakglass"] = True
            case ["allow", hosts] if hosts:
                fields["allow"] = (*fields.get("allow", ()), *map(Rule.parse, hosts.split(",")))
            case ["read", path] if path:
                fields["read"] = (*fields.get("read", ()), _readable(path))
            case ["image", image] if image[:1].isalnum():
                fields["image"] = image
            case _:
                raise UsageError(f"There is no boundary {word!r}. {_FORM}")
    return Boundary(text.strip(), **fields)


def choose_boundary(text: str) -> Boundary:
    """Parse the setting, and find its sandbox on this machine.

    Raises `SetupError` if a named boundary cannot start. Only `auto` falls back.
    """
    asked = parse_boundary(text)
    sandbox, fallback = _find_sandbox(asked.name, asked.image, os.environ.get("PATH"))
    if sandbox is None:
        return Boundary(asked.text, "host", fallback=fallback)
    return replace(asked, name=sandbox.name, sandbox=sandbox, fallback=fallback)


def forget_choices() -> None:
    _find_sandbox.cache_clear()


@cache
def _find_sandbox(name: str, image: str, _path: str | None) -> tuple[Sandbox | None, str]:
    """Return the sandbox for a boundary's name, and the reason for any fallback.

    The result is cached, since each try starts a process. An error is not, so a named boundary works once it
    is fixed.
    """
    if name == "host":
        return None, ""
    if name != "auto":
        return Bubblewrap.find() if name == "bubblewrap" else Container.find(image), ""
    problems = []
    if sys.platform == "linux":
        try:
            return Bubblewrap.find(), ""
        except SetupError as error:
            problems.append(str(error))
    try:
        return Container.find(image), " ".join(problems)
    except SetupError as error:
        return None, " ".join([*problems, str(error)])


def _readable(text: str) -> Path:
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 - Path's own raises for an unknown user.
    if not os.path.exists(path):  # noqa: PTH110 - and this one for a name that is too long.
        raise UsageError(f"read={text} names nothing that exists. Correct it in the boundary setting.")
    if Path.home().resolve().is_relative_to(path.resolve()):
        raise UsageError(
            f"read={text} holds your home directory, and your keys with it. Name a folder in it."
        )
    return path
