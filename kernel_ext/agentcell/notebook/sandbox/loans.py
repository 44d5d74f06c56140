"""The loans to one sandbox: which of the kernel's variables it may have copies of, and which it has."""

import ast
import itertools
import pkgutil
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from agentcell._libraries import is_a
from agentcell.notebook import data
from agentcell.notebook.data.databases.database import Database
from agentcell.notebook.data.digests.code import is_code
from agentcell.notebook.data.imports import import_path
from agentcell.notebook.data.kinds import LAZY, attempt, library_of
from agentcell.notebook.data.sizes import describe_size, size_of
from agentcell.notebook.data.tables.lazy_table import LazyTable
from agentcell.notebook.sandbox.copies import RemoteValueError, TooLargeError, layout_of, write_copy
from agentcell.notebook.tracing.names import StepNames
from agentcell.notebook.tracing.tracer import is_ipythons
from agentcell.notebook.tracing.versions import ANY_ORDER, Versions

_MAX_DEPTH = 5
_OF_CHARTS = {
    "altair",
    "IPython",
    "matplotlib",
    "mpl_toolkits",
    "pandas",
    "PIL",
    "plotly",
    "seaborn",
    "sklearn",
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_REMOTE = "leads to data elsewhere, so it is not copied. Use query_table, query_sql or run_python."
_INSTEAD = "Use query_table, or have run_python put the rows and columns that you need in a new variable."


class Loan(TypedDict):
    """A copy, as the sandbox is told of it. It has the file already, unless `is_new`."""

    file: str
    sizes: list[int]
    version: str
    is_new: bool


@dataclass
class Order:
    """What one step gets.

    Attributes:
        loans: The copies of the variables that it names.
        refusals: Why it gets none of the other variables that it names.
        withdrawn: The names that it has had copies of, and now must not use.
        earlier: The sandbox's own variables that it reads, and that an earlier turn has made.
    """

    loans: dict[str, Loan] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    withdrawn: list[str] = field(default_factory=list)
    earlier: list[str] = field(default_factory=list)


@dataclass
class _Copy:
    version: str
    file: str
    sizes: list[int]
    globals: set[str]
    is_sent: bool = False


class Loans:
    """The books of one sandbox.

    Args:
        shell: The kernel's.
        versions: Those of its variables.
        folder: Where the copies' files go.
        limit: The most bytes of one copy.
    """

    def __init__(self, shell: Any, versions: Versions, folder: Path, limit: int) -> None:
        self._namespace: dict[str, Any] = shell.user_ns
        self._shell = shell
        self._versions, self._folder, self._limit = versions, folder, limit
        self._numbers = itertools.count()
        self._copies: dict[str, _Copy] = {}
        self._uses: dict[str, Collection[str]] = {}
        """For each name that the sandbox's code has bound: the globals that its functions may read."""
        self._earlier: set[str] = set()
        self._recent: set[str] = set()

    def order(self, names: StepNames, mentioned: Mapping[str, str]) -> Order:
        """Write the copies that a step needs, on the main thread. `mentioned` has each `mention_mark`."""
        order, seen, waiting = Order(), set[str](), deque(names.read)
        while waiting:
            if (name := waiting.popleft()) in seen:
                continue
            seen.add(name)
            waiting += self._uses.get(name, ())
            if not self._is_kernels(name):
                order.earlier += [name] * (name in self._earlier)
            elif isinstance(copy := self._copy(name, mentioned), str):
                order.refusals[name] = f"{name} ({data.summary(self._namespace[name])}) {copy}"
            else:
                order.loans[name] = Loan(
                    file=copy.file, sizes=copy.sizes, version=copy.version, is_new=not copy.is_sent
                )
                waiting += sorted(copy.globals)
        order.withdrawn = sorted(seen & self._copies.keys() - order.loans.keys())
        return order

    def note_sent(self, order: Order, names: StepNames) -> None:
        """Note that the sandbox has an order, and the step's code."""
        for name in order.loans:
            self._copies[name].is_sent = True
        self.forget(order.withdrawn)
        self._recent.update(order.loans)
        has_functions = any(isinstance(node, _DEFINITIONS) for node in ast.walk(names.tree))
        self._uses |= dict.fromkeys(names.bound, names.read if has_functions else ())
        self._earlier -= names.certain

    def take_recent(self) -> set[str]:
        """The names that steps have had copies of since this was last asked, and so may well need again."""
        recent, self._recent = self._recent, set()
        return recent

    def forget(self, names: Iterable[str]) -> None:
        """Note the copies that the sandbox does not have after all."""
        for name in names:
            self._copies.pop(name, None)

    def clear_folder(self) -> None:
        """Remove the files. The sandbox holds open those that it has been sent."""
        self.forget([name for name, copy in self._copies.items() if not copy.is_sent])
        for file in list(self._folder.glob("*")):
            file.unlink(missing_ok=True)

    def renewal(self, *, is_new_turn: bool) -> dict[str, list[str]]:
        """The message after which the kernel's names mean the kernel's values again."""
        kernels = [name for name in list(self._namespace) if self._is_kernels(name)]
        dropped = [*kernels, *self._copies]
        self.forget(self._copies.keys() - {*kernels})
        self._uses = {name: uses for name, uses in self._uses.items() if name not in dropped}
        self._earlier = {*self._uses} if is_new_turn else self._earlier & {*self._uses}
        return {"drop": dropped, "keep": list(self._copies)}

    def _is_kernels(self, name: object) -> bool:
        """Whether the user has a variable of this name. IPython's own are not theirs."""
        if not isinstance(name, str) or name.startswith("__") or name not in self._namespace:
            return False
        return not is_ipythons(self._shell, name, self._namespace.get(name))

    def _copy(self, name: str, mentioned: Mapping[str, str]) -> _Copy | str:
        """A variable's copy, or else why there is none."""
        value = self._namespace[name]
        if isinstance(data.source_of(value), Database | LazyTable):
            return _REMOTE
        imported = None if (is_shared := _is_shared(value, _MAX_DEPTH)) else import_path(name, value)
        if not (is_shared or imported or is_mentioned(name, value, mentioned, self._versions)):
            return f"is private, so it is not copied. Ask the user to mention @{name}, or use run_python."
        if (size := size_of(value)) > self._limit:
            return self._too_large(size)
        version = str(imported or f"{self._versions.of(name).partition(ANY_ORDER)[0]} {layout_of(value)}")
        # What cannot be compared may have changed whenever the kernel has run anything.
        version += f" {self._versions.era}" * version.startswith(data.UNKNOWN)
        if (held := self._copies.get(name)) and held.version == version:
            return held
        path = self._folder / str(next(self._numbers))
        sent = _Import(*imported) if imported else value
        written = attempt(lambda: write_copy(sent, path, self._namespace, self._limit), self._failure)
        if isinstance(written, str):
            return written
        self._copies[name] = _Copy(version, str(path), *written)
        return self._copies[name]

    def _failure(self, error: BaseException) -> Any:
        if isinstance(error, TooLargeError):
            return self._too_large(error.args[0])
        if isinstance(error, RemoteValueError):
            return _REMOTE
        if isinstance(error, OSError | MemoryError):
            return f"could not be copied: {getattr(error, 'strerror', None) or 'memory is short'}. {_INSTEAD}"
        return f"cannot be copied ({type(error).__name__}). Use run_python."  # Its text may quote the value.

    def _too_large(self, size: int) -> str:
        return f"takes {describe_size(size)}, and a copy may take {describe_size(self._limit)}. {_INSTEAD}"


def mention_mark(name: str, value: object, versions: Versions) -> str:
    """What stays the same while a variable is what was mentioned. A function's globals may change."""
    if isinstance(source := data.source_of(value), Database):
        return attempt(source.location, lambda _: str(id(value)))
    return str(id(value)) if is_code(value) else versions.of(name)


def is_mentioned(name: str, value: object, mentioned: Mapping[str, str], versions: Versions) -> bool:
    """Whether a variable still holds what it held when it was mentioned."""
    return name in mentioned and mentioned[name] == mention_mark(name, value, versions)


@dataclass
class _Import:
    """An import that the sandbox does for itself, so that nothing of ours goes along."""

    module: str
    name: str

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (f"{self.module}:{self.name}",)


def _is_shared(value: Any, depth: int) -> bool:
    """Whether an agent may see a value that was not mentioned. A lazy frame's plan may hold a password."""
    if type(value) in (list, tuple, dict) or is_a(
        value, "collections.defaultdict", "collections.OrderedDict"
    ):
        items = value.values() if isinstance(value, dict) else value
        return bool(depth and value) and all(_is_shared(item, depth - 1) for item in items)
    if is_a(value, LAZY, "ipywidgets.Widget"):
        return False
    is_chart = library_of(value) in _OF_CHARTS  # Any other object that has a figure may hold more.
    return data.is_data(value) or (is_chart and (data.is_figure(value) or data.is_visual(value)))
