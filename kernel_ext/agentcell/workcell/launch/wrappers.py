"""Wrappers, which stand on PATH in the place of a program: shell scripts, and version managers' shims.

A shim reads its manager's settings in the user's home, which no provider has. So the manager is asked here.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MANAGERS = {  # The variable that names its folder, that folder by default, and where the shims are in it.
    "asdf": ("ASDF_DATA_DIR", "~/.asdf", "shims"),
    "mise": ("MISE_DATA_DIR", "~/.local/share/mise", "shims"),
    "nodenv": ("NODENV_ROOT", "~/.nodenv", "shims"),
    "volta": ("VOLTA_HOME", "~/.volta", "bin"),
}
_ANSWER_SECONDS = 10
_INTERPRETER = re.compile(rb"#! *(?:\S*/env +(?:-S +)?)?(\S+)")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh", "fish")
_PASSING_ON = re.compile(r"""^[ \t]*(?:exec +)?([^#\s].*\$(?:@|\{@\}|\*|argv).*)""", re.MULTILINE)
_SCRIPT_CHARACTERS = 16_384


def is_wrapper(program: Path) -> bool:
    return _is_shell_script(program) or _manager_of(program) is not None


def interpreter_of(program: Path) -> str:
    """Return what a script names on its first line. It is empty for any other program."""
    with suppress(OSError), program.open("rb") as file:
        if script := _INTERPRETER.match(file.readline(256)):
            return script[1].decode(errors="replace")
    return ""


def wrapped_commands(program: Path) -> Iterator[list[str]]:
    """Yield the words of each line by which a shell script passes on its arguments.

    The only variable that is filled in is `$basedir`, the script's own folder in the shims of pnpm.
    """
    if not _is_shell_script(program):
        return
    with suppress(OSError), program.open(encoding="utf-8", errors="replace") as file:
        for line in _PASSING_ON.findall(file.read(_SCRIPT_CHARACTERS).replace("\\\n", " ")):
            with suppress(ValueError):  # A quote that another line closes.
                yield [word.replace("$basedir", str(program.parent)) for word in shlex.split(line)]


def behind_shim(program: Path) -> Path:
    """Return the program that a shim stands for. Any other is itself, as is a shim that leads nowhere."""
    name = _manager_of(program)
    if not (name and program.exists() and (manager := shutil.which(name))):
        return program
    real = _ask(manager, program)
    if real and not real.exists():  # That version has been removed since.
        _ask.cache_clear()
        real = _ask(manager, program)
    return real or program


def _is_shell_script(program: Path) -> bool:
    return Path(interpreter_of(program)).name in _SHELLS


def _manager_of(program: Path) -> str | None:
    """Return the name of the version manager among whose shims a program lies."""
    for name, (variable, default, shims) in _MANAGERS.items():
        if program.parent == Path(os.path.expanduser(os.environ.get(variable) or default), shims):  # noqa: PTH111
            return name
    return None


@cache
def _ask(manager: str, shim: Path) -> Path | None:
    """Ask in the home folder, so that no file of a workspace chooses the program."""
    try:
        answer = subprocess.check_output(
            [manager, "which", shim.name],
            cwd=Path.home(),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_ANSWER_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    real = Path(os.fsdecode(answer.strip()))
    return real if real.is_absolute() and shutil.which(real) else None
