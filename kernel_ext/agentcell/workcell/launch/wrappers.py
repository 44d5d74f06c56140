"""Wrappers, which stand on PATH in the place of a program: scripts, and version managers' shims.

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

_MANAGERS = {  # Where each may keep its shims.
    "asdf": ("$ASDF_DATA_DIR/shims", "~/.asdf/shims"),
    "mise": ("$MISE_DATA_DIR/shims", "$XDG_DATA_HOME/mise/shims", "~/.local/share/mise/shims"),
    "nodenv": ("$NODENV_ROOT/shims", "~/.nodenv/shims"),
    "volta": ("$VOLTA_HOME/bin", "~/.volta/bin"),
}
_ANSWER_SECONDS = 10
_INTERPRETER = re.compile(rb"#! *(?:\S*/env +(?:-S +)?)?(\S+)")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh", "fish")
_RUNTIMES = ("node", "bun")
"""The interpreters of the CLIs themselves."""
_ASSIGNMENT = re.compile(r"(?<![\w$-])([A-Z][A-Z\d_]*)=")
_PASSING_ON = re.compile(r"""^[ \t]*(?:exec +)?(\S.*\$(?:@|\{@\}|\*|argv).*)""", re.MULTILINE)
_SCRIPT_CHARACTERS = 16_384


def is_wrapper(program: Path) -> bool:
    """Tell whether a program is a shim, or a script that cannot be the CLI itself."""
    is_script = bool(_script(program)) and Path(interpreter_of(program)).name not in _RUNTIMES
    return is_script or manager_of(program) is not None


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
    for line in _PASSING_ON.findall(_shell_code(program)):
        with suppress(ValueError):  # A quote that another line closes.
            yield [word.replace("$basedir", str(program.parent)) for word in shlex.split(line)]


def assigned_variables(program: Path) -> set[str]:
    """Return the names of the variables that a shell script sets."""
    return set(_ASSIGNMENT.findall(_shell_code(program)))


def behind_shim(program: Path) -> Path:
    """Return the program that a shim stands for. Any other is itself, as is a shim that leads nowhere."""
    name = manager_of(program)
    if not (name and program.exists() and (manager := _find_manager(name, program))):
        return program
    real = _ask(manager, program)
    if real and not real.exists():  # That version has been removed since.
        _ask.cache_clear()
        real = _ask(manager, program)
    return real or program


def manager_of(program: Path) -> str | None:
    """Return the name of the version manager among whose shims a program lies."""
    for name, folders in _MANAGERS.items():
        if program.parent in (Path(os.path.expanduser(os.path.expandvars(each))) for each in folders):  # noqa: PTH111
            return name
    return None


def _script(program: Path) -> str:
    """Return the start of a program's text, which is empty for a binary."""
    with suppress(OSError), program.open(encoding="utf-8", errors="replace") as file:
        return "" if "\0" in (text := file.read(_SCRIPT_CHARACTERS)) else text
    return ""


def _shell_code(program: Path) -> str:
    """Return the lines of a shell script that are no comments. It is empty for any other program."""
    if Path(interpreter_of(program)).name not in _SHELLS:
        return ""
    return re.sub(r"(?m)^[ \t]*#.*", "", _script(program)).replace("\\\n", " ")


def _find_manager(name: str, shim: Path) -> str | None:
    """Look on PATH, and then where the shim leads. A desktop's PATH often has the shims alone."""
    called = (command for command, *_ in wrapped_commands(shim) if Path(command).name == name)
    return next(filter(None, map(shutil.which, (name, str(shim.resolve().with_name(name)), *called))), None)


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
