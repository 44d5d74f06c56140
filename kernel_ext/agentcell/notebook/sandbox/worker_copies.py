"""The sandbox's copies of the kernel's variables. Their files stay open, so that each can be made afresh."""

import gc
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from agentcell.notebook.data import version_of
from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.sandbox.copies import layout_of, read_copy

_UNREAD: Any = object()


@dataclass
class _Copy:
    """One copy. `version` is that of the kernel's value, and `is_bound` whether its name has it."""

    file: BinaryIO
    sizes: list[int]
    version: str
    value: Any = _UNREAD
    is_bound: bool = False

    def read(self) -> None:
        self.value = _UNREAD
        gc.collect(1)  # An old mapping counts towards the limit of memory.
        self.value = read_copy(self.file, self.sizes)


class Copies:
    """The copies for one namespace."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._copies: dict[str, _Copy] = {}
        self._discarded: set[str] = set()
        """The names that have lost what the code made of them, and that it has not been told of."""

    def take(self, loans: Mapping[str, Any], withdrawn: Collection[str]) -> tuple[list[str], dict[str, str]]:
        """Give their names these values, unless the code has its own there.

        Returns the names whose earlier changes are gone, and the errors by name.
        """
        for name in self._copies.keys() & {*withdrawn}:
            if self._copies.pop(name).is_bound:
                self._namespace.pop(name, None)
        errors = {name: attempt(partial(self._take, name, loan), repr) for name, loan in loans.items()}
        renewed = [
            name
            for name in loans
            if name in self._discarded and not errors[name] and self._copies[name].is_bound
        ]
        self._discarded -= {*renewed}
        return renewed, {name: error for name, error in errors.items() if error}

    def renew(self, drop: list[str], keep: list[str]) -> None:
        """Unbind the kernel's names, and make those copies again that the code has changed."""
        for name, module in list(sys.modules.items()):  # The user may have edited their files.
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if file.endswith(".py") and name != "__main__" and not is_library(name):
                del sys.modules[name]
        for name in drop:
            self._unbind(name)
        self._copies = {name: copy for name, copy in self._copies.items() if name in keep}
        for copy in self._copies.values():
            if _is_code(copy.value):
                copy.value = _UNREAD  # It may come from a module that has just been forgotten.
            elif copy.value is _UNREAD:
                with suppress(Exception):  # The step that needs it tries again, and reports that.
                    copy.read()

    def _unbind(self, name: str) -> None:
        value, copy = self._namespace.pop(name, _UNREAD), self._copies.get(name)
        if not (value is _UNREAD or _is_code(value) or (copy and copy.value is value)):
            self._discarded.add(name)
        if copy and copy.is_bound:
            copy.is_bound = False
            if (
                not _is_code(copy.value)
                and f"{version_of(copy.value)} {layout_of(copy.value)}" != copy.version
            ):
                copy.value = _UNREAD
                self._discarded.add(name)

    def _take(self, name: str, loan: Mapping[str, Any]) -> str:
        if loan["is_new"]:
            if name in self._copies and self._copies[name].is_bound:
                self._unbind(name)
            self._copies[name] = _Copy(Path(loan["file"]).open("rb"), loan["sizes"], loan["version"])  # noqa: SIM115
        copy = self._copies[name]
        if not (copy.is_bound or name in self._namespace):
            if copy.value is _UNREAD:
                copy.read()
            self._namespace[name], copy.is_bound = copy.value, True
        return ""


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, ModuleType)
