"""The backup before a step: every variable's binding, and the state of all that it can reach."""

import ast
import datetime
import enum
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cache, partial
from itertools import islice
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from agentcell._libraries import is_a, is_subclass
from agentcell.notebook.data.digests.code import globals_read
from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.data.imports import import_path
from agentcell.notebook.data.kinds import ARRAY, PANDAS, POLARS, attempt, is_data
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.sizes import size_of
from agentcell.notebook.tracing.names import step_names
from agentcell.notebook.undo.states import (
    CONTAINERS,
    ContainerState,
    DefinitionState,
    State,
    is_users_definition,
)
from agentcell.notebook.undo.table_states import (
    ArrayState,
    CopiedPandasState,
    PandasState,
    PolarsState,
    copies_on_write,
)

MAX_OBJECTS = 500_000
"""The most lists, dicts and other mutable objects that one step's backup holds."""
ALWAYS_COPIED = 100 * 10**6
"""The bytes up to which a pandas table is copied. A library may write past copy-on-write."""
TOO_LARGE = "too large to keep"

ABSENT: Any = object()
"""The binding of a name that has none."""
RELEASED: Any = object()
"""The binding of a name whose value was too large to hold on to."""

_ANY_NAME = re.compile(r"(?<![\w.])(globals|locals|vars)\(\)|(?<![\w.])(eval|exec)\(|__main__|user_ns|'run'")
_RAW_MEMORY = re.compile(
    r"\.array\b|\.values\[.*\] *\S?=[^=]|\bcopy\w* *= *False|writeable|setflags|\._(mgr|values)\b"
)
"""The ways round pandas' copy-on-write."""
_SCALARS = (str, bytes, int, float, complex, type(None), Decimal, Fraction, datetime.date, datetime.time)
_FIXED = (*_SCALARS, datetime.timedelta, datetime.tzinfo, range, slice, PurePath, enum.Enum, re.Pattern)
_FIXED_IN_LIBRARIES = (
    *("numpy.generic", "numpy.dtype", "numpy.ufunc", "pandas.Period", "pandas.Interval"),
    *("pandas.api.typing.NAType", "polars.Expr", "polars.LazyFrame", "pyarrow.Table", "pyarrow.ChunkedArray"),
)
_OF_ATTRIBUTES = (
    *("types.SimpleNamespace", "argparse.Namespace", "sklearn.base.BaseEstimator"),
    *("scipy.sparse.spmatrix", "scipy.sparse.sparray"),
)
"""The classes of libraries whose attributes are all their state."""
_MAX_TABLES = 100
_MAX_DEPTH = 3


@dataclass
class Reach:
    """What can be reached from one variable.

    Attributes:
        states: Those of its objects, by their ids.
        gap: Why some of it is not kept, if that is so.
        is_shared: Whether some of it is kept only by pandas' copy-on-write.
    """

    states: dict[int, State] = field(default_factory=dict)
    gap: str = ""
    is_shared: bool = False


class Backup:
    """The backup for one step, within a budget of bytes.

    Attributes:
        bindings: The value of each variable before the step.
        reached: For the variables that its code can use, by name or through the notebook's functions.
    """

    def __init__(self, namespace: dict[str, Any], source: str, budget: int) -> None:
        """`source` is the step's code as plain Python."""
        self.bindings = _variables(namespace)
        self.reached: dict[str, Reach] = {}
        self._namespace = namespace
        self._states: dict[int, State] = {}
        self._room = budget
        self._is_raw = bool(_RAW_MEMORY.search(source))
        self._is_fixed: Callable[[type], bool] = cache(_is_fixed)
        names = step_names(source)
        self._waiting = deque(names.read if names else ())
        if not names or _ANY_NAME.search(source):
            self._waiting += (name for name in self.bindings if not name.startswith("_"))
        for name in _deleted(names.tree) & self.bindings.keys() if names else ():
            if size_of(self.bindings[name]) > budget:  # The step may need that memory.
                self.bindings[name] = RELEASED
        while self._waiting:
            name = self._waiting.popleft()
            if name not in self.reached and self.bindings.get(name, RELEASED) is not RELEASED:
                self.reached[name] = self._walk(self.bindings[name])

    def changed_states(self) -> dict[int, State]:
        """Those that no longer match their objects."""
        return {
            id: state for id, state in self._states.items() if not attempt(state.matches, lambda _: False)
        }

    def all_states(self) -> dict[int, State]:
        return dict(self._states)

    def rebound(self) -> list[str]:
        """The names that are new, are gone, or have another value. An import that is new is left out."""
        now = _variables(self._namespace)
        pairs = (
            (name, self.bindings.get(name, ABSENT), now.get(name, ABSENT)) for name in self.bindings | now
        )
        return [
            name
            for name, old, new in pairs
            if not (_is_same(old, new) or (old is ABSENT and import_path(name, new)))
        ]

    def tables(self, name: str) -> list[tuple[str, Any, Any]]:
        """The tables and arrays that a variable is or holds: each one's path, and it before and after."""
        pairs = self._pairs(name, self.bindings.get(name), self._namespace.get(name), _MAX_DEPTH)
        return attempt(lambda: list(islice(pairs, _MAX_TABLES)), lambda _: [])

    def _pairs(self, path: str, old: Any, new: Any, depth: int) -> Iterator[tuple[str, Any, Any]]:
        state = self._states.get(id(old))
        before = state.old if state else old
        if is_data(before) and is_data(new):
            if old is not new or (state and not attempt(state.matches, lambda _: False)):
                yield path, before, new
        elif depth and issubclass(type(old), dict) and type(new) is type(old):
            for key in (key for key in islice(before, _MAX_TABLES) if key in new):
                yield from self._pairs(f"{path}[{cell(key, 40)}]", before[key], new[key], depth - 1)
        elif depth and type(old) in (list, tuple) and type(new) is type(old) and len(before) == len(new):
            for at in range(min(len(new), _MAX_TABLES)):
                yield from self._pairs(f"{path}[{at}]", before[at], new[at], depth - 1)

    def _walk(self, root: Any) -> Reach:
        reach, seen, waiting = Reach(), dict[int, Any](), [root]
        while waiting and len(seen) <= MAX_OBJECTS:
            if id(value := waiting.pop()) in seen or self._is_fixed(type(value)):
                continue
            seen[id(value)] = value
            groups = attempt(partial(self._keep, value, reach), lambda _: None)
            if groups is None:
                reach.gap = reach.gap or f"a {type(value).__name__} cannot be kept"
            for group in groups or ():
                if not all(map(self._is_fixed, set(map(type, group)))):
                    waiting.extend(group)
        reach.gap = TOO_LARGE if waiting else reach.gap
        return reach

    def _keep(self, value: Any, reach: Reach) -> list[Collection[Any]] | None:
        """Keep one object's state, and return what it holds. `None` if that cannot be known."""
        if id(value) not in self._states:
            if not (way := self._way_to_keep(value)):
                return self._inside(value)
            if way[1] > self._room or len(self._states) >= MAX_OBJECTS:
                reach.gap = TOO_LARGE
                return []
            self._states[id(value)], self._room = way[0](value), self._room - way[1]
        state = reach.states[id(value)] = self._states[id(value)]
        reach.is_shared |= type(state) is PandasState
        return list(state.held())

    def _way_to_keep(self, value: Any) -> tuple[Callable[[Any], State], int] | None:
        """The kind of state for an object, if there is one, and the bytes that it copies at once."""
        if issubclass(type(value), CONTAINERS):
            return ContainerState, sys.getsizeof(value)
        if is_users_definition(value):
            return DefinitionState, 0
        if is_a(value, *POLARS):
            return PolarsState, 0
        if is_a(value, *PANDAS):
            size = size_of(value)
            is_copied = size <= self._room and (size <= ALWAYS_COPIED or self._is_raw)
            return (CopiedPandasState, size) if is_copied or not copies_on_write() else (PandasState, 0)
        return (
            (ArrayState, size_of(value)) if is_a(value, ARRAY) and not is_a(value, "numpy.memmap") else None
        )

    def _inside(self, value: Any) -> list[Collection[Any]] | None:
        """What an object holds that has no state of its own."""
        kind = type(value)
        if issubclass(kind, tuple | frozenset):
            return [value]
        if kind is FunctionType and value.__globals__ is self._namespace:
            self._waiting += globals_read(value.__code__)
            cells = [each.cell_contents for each in value.__closure__ or ()]
            return [[value.__defaults__, value.__kwdefaults__, vars(value), *cells]]
        if parts := _WRAPPED.get(kind):
            return [parts(value)]
        if issubclass(kind, type | ModuleType | FunctionType):
            return []
        if is_a(value, *_OF_ATTRIBUTES) or _is_users_own(kind):
            return [[vars(value), kind]]
        return None


_WRAPPED: Mapping[type, Callable[[Any], list[Any]]] = {
    MethodType: lambda method: [method.__self__, method.__func__],
    BuiltinFunctionType: lambda method: [method.__self__],
    partial: lambda each: [each.func, each.args, each.keywords],
    property: lambda each: [each.fget, each.fset],
    **dict.fromkeys((staticmethod, classmethod, type(cache(len))), lambda each: [each.__wrapped__]),
}


def _variables(namespace: Mapping[Any, Any]) -> dict[str, Any]:
    """Without Python's own, such as the record of the warnings that it has given."""
    items = list(namespace.items())
    return {name: value for name, value in items if isinstance(name, str) and not name.startswith("__")}


def _is_fixed(kind: type) -> bool:
    """Whether a class's instances never change."""
    return issubclass(kind, _FIXED) or is_subclass(kind, *_FIXED_IN_LIBRARIES)


def _is_users_own(kind: type) -> bool:
    """Whether a class is the user's from top to bottom, and has all its state in its instances' dicts."""
    own = [cls for cls in kind.__mro__ if cls.__module__ not in ("abc", "typing") and cls is not object]
    return bool(own) and not any(is_library(cls.__module__) or vars(cls).get("__slots__") for cls in own)


def _is_same(old: object, new: object) -> bool:
    is_plain = type(old) is type(new) and type(old) in (str, bytes, int, float)
    return old is new or (is_plain and old == new)


def _deleted(tree: ast.AST) -> set[str]:
    nodes: Iterable[ast.AST] = ast.walk(tree)
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)}
