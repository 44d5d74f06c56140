"""A provider's command line: the search for the CLI, and the refusal of flags that are not allowed."""

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentcell.driver import Driver, InProcessDriver, ProviderSpec
from agentcell.errors import NotInstalledError, UsageError
from agentcell.workcell.launch.wrappers import behind_shim
from agentcell.workcell.sandbox.boundary import Boundary


def executable_within(boundary: Boundary, driver: Driver) -> Path:
    """Return the CLI to run inside a boundary.

    An image brings its own CLIs, and finds them on its own PATH.
    """
    if boundary.image_id and not isinstance(driver, InProcessDriver):
        return Path(driver.executable or driver.spec.command)
    return find_executable(driver)


def find_executable(driver: Driver) -> Path:
    """Return the driver's CLI: the named program, else the one on PATH, else the vendor's wheel's.

    A provider that has no CLI runs in this Python.
    """
    spec = driver.spec
    if isinstance(driver, InProcessDriver):
        if driver.executable:
            raise UsageError(f"{spec.title} runs no program. Leave out executable=.")
        driver.installed()
        return Path(sys.executable)
    if driver.executable:
        if found := shutil.which(Path(driver.executable).expanduser()):
            return behind_shim(Path(found).absolute())
        raise NotInstalledError(
            f"{driver.executable} is not a program. Correct executable=, or leave it out."
        )
    if first := next(installed_clis(spec), None):
        return first
    raise NotInstalledError(
        f"{spec.title} is not installed: no `{spec.command}` on PATH. Run `{spec.install}`."
    )


def installed_clis(spec: ProviderSpec) -> Iterator[Path]:
    """Yield each installation of a provider's CLI: those on PATH, in its order, then the vendor's wheel's."""
    for folder in dict.fromkeys(os.get_exec_path()):
        if found := shutil.which(spec.command, path=folder):
            yield behind_shim(Path(found).absolute())
    if found := _bundled(spec.bundled):
        yield Path(found).absolute()


def _bundled(location: str | None) -> str | None:
    package, _, path = (location or "").partition("/")
    module = importlib.util.find_spec(package) if package else None
    return shutil.which(Path(module.origin).parent / path) if module and module.origin else None


def check_flags(spec: ProviderSpec, args: Sequence[str]) -> None:
    """Refuse whatever is not one of the provider's allowed flags with its value."""
    if isinstance(args, str):
        raise UsageError(f"args takes a list, not one string. Write args={args.split()!r}.")
    for word in args:
        if not (isinstance(word, str) and word.isprintable()):
            raise UsageError(f"args takes a list of one-line strings, and {word!r} is none.")
    words = iter(args)
    for word in words:
        flag, equals, _ = word.partition("=")
        if flag not in spec.flags or (equals and not spec.flags[flag]):
            raise _refusal(spec, word)
        if spec.flags[flag] and not equals:
            value = next(words, None)
            if value is None:
                raise UsageError(f"{flag} needs a value. Write {flag}=VALUE.")
            if value.startswith("-"):  # Some parsers would read it as the next flag.
                raise _refusal(spec, value)


def _refusal(spec: ProviderSpec, word: str) -> UsageError:
    # Only the name is quoted, since a value may be a secret.
    flag = re.split(r"[=\s]", word.strip())[0] or repr(word)
    flag = flag[:2] if re.match("-[^-]", flag) else flag  # The rest is a glued value, or more letters.
    flag = next((name for name in spec.unsafe_flags if _same(name, flag)), flag)
    if flag in spec.unsafe_flags:
        why = "is unsafe: it would let the provider skip approval, load code or reach further"
    else:
        why = "is not a flag that agentcell passes on"
    return UsageError(f"{flag} {why}. {spec.title} takes: {', '.join(spec.flags) or 'no flags'}.")


def _same(name: str, typed: str) -> bool:
    """Tell whether a typed flag is this one.

    Some parsers ignore the case of a long flag, but never that of a single letter.
    """
    return name.lower() == typed.lower() if name.startswith("--") else name == typed
