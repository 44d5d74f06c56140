"""The state of one mutable object, which can be put back into that very object.

So every name and container that holds the object sees it restored.
"""

import operator
import sys
from abc import ABC, abstractmethod
from collections import OrderedDict, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.data.kinds import ARRAY, attempt
from agentcell.notebook.data.sizes import size_of

PANDAS = ("pandas.DataFrame", "pandas.Series")
POLARS = ("polars.DataFrame", "polars.Series")
CONTAINERS: tuple[Any, ...] = (OrderedDict, dict, list, set, deque, bytearray)


class State(ABC):
    """What an object held at one moment.

    Attributes:
        value: The object itself.
        old: A stand-in for it as it was then. It must not be changed.
    """

    value: Any
    old: Any

    @abstractmethod
    def matches(self) -> bool:
        """Whether the object still holds the same. What lies inside its items is their own affair."""

    @abstractmethod
    def restore(self) -> None: ...

    def held(self) -> Iterable[Collection[Any]]:
        """Its items that are Python objects, in groups."""
        return ()

    def size(self) -> int:
        """The bytes that only this state keeps alive."""
        return size_of(self.old)


def cost_of(value: Any, *, copies: bool) -> int | None:
    """The bytes that `state_of` would copy at once. `None` for an object that has no state here."""
    if issubclass(type(value), CONTAINERS):
        return sys.getsizeof(value)
    if (
        _is_users_definition(value)
        or is_a(value, *POLARS)
        or (is_a(value, *PANDAS) and _copies_on_write() and not copies)
    ):
        return 0
    is_in_memory = is_a(value, *PANDAS, ARRAY) and not is_a(value, "numpy.memmap")
    return size_of(value) if is_in_memory else None


def state_of(value: Any, *, copies: bool) -> State:
    """Keep an object's state. With `copies`, pandas' copy-on-write is not relied on."""
    if issubclass(type(value), CONTAINERS):
        return _Container(value)
    if _is_users_definition(value):
        return _Definition(value)
    if is_a(value, *PANDAS):
        return _Pandas(value) if _copies_on_write() and not copies else _CopiedPandas(value)
    return _Polars(value) if is_a(value, *POLARS) else _Array(value)


def size_beside(old: Any, new: Any) -> int:
    """The bytes of a value, without the columns that it shares with the table that has replaced it."""
    return attempt(lambda: _size_beside(old, new), lambda _: size_of(old))


class _Container(State):
    """A list, dict, set or the like. It calls the built-in class, so none of a subclass's code runs."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._kind = kind = next(kind for kind in CONTAINERS if issubclass(type(value), kind))
        self._is_mapping = issubclass(kind, dict)
        self.old = self._items()

    def _items(self) -> Any:
        if self._is_mapping:
            return dict(self._kind.items(self.value))
        return bytes(self.value) if self._kind is bytearray else list(self._kind.__iter__(self.value))

    def matches(self) -> bool:
        kind, value, old = self._kind, self.value, self.old
        if kind is bytearray:
            return bool(self._items() == old)
        if kind is set:
            return {*map(id, self._items())} == {*map(id, old)}
        if kind.__len__(value) != len(old) or not all(map(operator.is_, kind.__iter__(value), old)):
            return False
        return not self._is_mapping or all(map(operator.is_, kind.values(value), old.values()))

    def restore(self) -> None:
        kind = self._kind
        kind.clear(self.value)
        if self._is_mapping:
            for key, item in self.old.items():
                kind.__setitem__(self.value, key, item)
        else:
            (kind.update if kind is set else kind.extend)(self.value, self.old)

    def held(self) -> Iterable[Collection[Any]]:
        return [self._members(self.old), [getattr(self.value, "__dict__", None)]]

    def _members(self, items: Any) -> Collection[Any]:
        return () if self._kind is bytearray else items.values() if self._is_mapping else items

    def size(self) -> int:
        present = set(map(id, self._members(self._items())))
        gone = [item for item in self._members(self.old) if id(item) not in present]
        return sys.getsizeof(self.old) + size_of(gone)


class _Definition(State):
    """A class or a module of the user's, whose attributes code can set."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.old = self._members()

    def _members(self) -> dict[str, Any]:
        """Without Python's own entries, some of which it adds on first use."""
        members = vars(self.value).items()
        return {k: v for k, v in members if not k.startswith(("__", "_abc_")) or type(v) is FunctionType}

    def matches(self) -> bool:
        now = self._members()
        return now.keys() == self.old.keys() and all(now[name] is self.old[name] for name in now)

    def restore(self) -> None:
        now = self._members()
        for name in now.keys() - self.old.keys():
            delattr(self.value, name)
        for name, member in self.old.items():
            if name not in now or now[name] is not member:
                setattr(self.value, name, member)

    def held(self) -> Iterable[Collection[Any]]:
        return [self.old.values(), getattr(self.value, "__bases__", ())]

    def size(self) -> int:
        return sys.getsizeof(self.old)


class _Array(State):
    """A NumPy array. A subclass's mask or unit is among its attributes, which are kept like any others."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.old = self._plain.copy(order="K")
        self._was_writeable = value.flags.writeable

    @property
    def _plain(self) -> Any:
        ndarray = sys.modules["numpy"].ndarray
        return ndarray.view(self.value, ndarray)

    def matches(self) -> bool:
        return self.value.flags.writeable == self._was_writeable and _same_bits(self._plain, self.old)

    def restore(self) -> None:
        value, old = self.value, self.old
        if (value.dtype, value.shape) != (old.dtype, old.shape):
            value.dtype, value.shape = old.dtype, old.shape
        if not _same_bits(self._plain, old):
            value.flags.writeable = True
            self._plain[...] = old
        value.flags.writeable = self._was_writeable

    def held(self) -> Iterable[Collection[Any]]:
        cells = [self.old.ravel()] if self.old.dtype.kind == "O" else []
        return [*cells, [getattr(self.value, "__dict__", None)]]


class _Polars(State):
    """A polars frame or Series. A clone shares its memory until one of them changes."""

    def __init__(self, value: Any) -> None:
        self.value, self.old = value, value.clone()

    def matches(self) -> bool:
        value, old = (x if is_a(x, "polars.DataFrame") else x.to_frame() for x in (self.value, self.old))
        return bool(value.schema == old.schema and all(map(_same_polars, value, old)))

    def restore(self) -> None:
        polars, old = sys.modules["polars"], self.old.clone()
        if is_a(old, "polars.DataFrame"):
            polars.DataFrame.__init__(self.value, old)
        else:
            polars.Series.__init__(self.value, old.name, old)

    def held(self) -> Iterable[Collection[Any]]:
        columns = self.old.get_columns() if is_a(self.old, "polars.DataFrame") else [self.old]
        return (each.to_list() for each in columns if each.dtype == sys.modules["polars"].Object)

    def size(self) -> int:
        return size_beside(self.old, self.value)


class _Pandas(State):
    """A pandas frame or Series under copy-on-write. It shares its memory until the frame changes."""

    def __init__(self, value: Any) -> None:
        self.value, self.old = value, _with_own_labels(value.copy(deep=False))

    def matches(self) -> bool:
        return _same_pandas(self.value, self.old)

    def restore(self) -> None:
        self._become(self.old.copy(deep=False))

    def _become(self, other: Any) -> None:
        self.value.__setstate__(other.__getstate__())

    def held(self) -> Iterable[Collection[Any]]:
        old = self.old
        dtypes = old.dtypes if old.ndim == 2 else [old.dtype]
        places = (at for at, dtype in enumerate(dtypes) if dtype == "object")
        return ((old.iloc[:, at] if old.ndim == 2 else old).to_numpy() for at in places)

    def size(self) -> int:
        return size_beside(self.old, self.value)


class _CopiedPandas(_Pandas):
    """A pandas frame or Series whose memory may be written to, as in pandas 2.

    The old values go back into that same memory, since views and arrays may share it.
    """

    def __init__(self, value: Any) -> None:
        self.value, self.old = value, _with_own_labels(value.copy())
        self._sharing = _with_own_labels(value.copy(deep=False))

    def matches(self) -> bool:
        return super().matches() and _same_pandas(self._sharing, self.old)

    def restore(self) -> None:
        for shared, old in zip(_columns(self._sharing), _columns(self.old), strict=True):
            if not _same_column(shared, old):
                with suppress(ValueError, TypeError):  # Not every kind of column can be written to.
                    shared.array[:] = old.array
        self._become(self._sharing if _same_pandas(self._sharing, self.old) else self.old.copy())

    def size(self) -> int:
        return size_of(self.old) + size_beside(self._sharing, self.value)


def _is_users_definition(value: Any) -> bool:
    if issubclass(type(value), ModuleType):
        return not is_library(value.__name__)
    return issubclass(type(value), type) and not is_library(value.__module__)


def _copies_on_write() -> bool:
    pandas = sys.modules["pandas"]
    return int(pandas.__version__.partition(".")[0]) >= 3 or pandas.options.mode.copy_on_write is True


def _with_own_labels(table: Any) -> Any:
    """No copy of pandas' has labels of its own, and `df.columns.values[0] = "a"` writes into them."""
    table.index = table.index.copy()
    if table.ndim == 2:
        table.columns = table.columns.copy(deep=True)
    return table


def _columns(table: Any) -> list[Any]:
    return [column for _, column in table.items()] if table.ndim == 2 else [table]


def _same_pandas(one: Any, other: Any) -> bool:
    return (
        all(a.identical(b) for a, b in zip(one.axes, other.axes, strict=True))
        and (one.ndim == 2 or repr(one.name) == repr(other.name))
        and repr((one.attrs, one.flags)) == repr((other.attrs, other.flags))
        and all(map(_same_column, _columns(one), _columns(other)))
    )


def _same_column(one: Any, other: Any) -> bool:
    if repr(one.dtype) != repr(other.dtype) or one.dtype != other.dtype:
        return False
    if _memory_of(one) == _memory_of(other) is not None:
        return True
    if isinstance(one.dtype, sys.modules["numpy"].dtype):
        return _same_bits(one.to_numpy(), other.to_numpy())
    return bool(one.array.equals(other.array))


def _memory_of(column: Any) -> str | None:
    """Where a pandas column's values lie, if that can be told."""
    array = column.array
    names = ("_data", "_mask") if hasattr(array, "_mask") else ("_ndarray", "_pa_array")
    parts = [getattr(array, name) for name in names if hasattr(array, name)]
    return repr([getattr(part, "__array_interface__", id(part)) for part in parts]) if parts else None


def _same_bits(one: Any, other: Any) -> bool:
    """Compare two arrays, so that NaN equals itself and a Python object equals only itself."""
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    if one.dtype.kind in "biufmM" and one.itemsize <= 8:
        one, other = one.view(f"u{one.itemsize}"), other.view(f"u{one.itemsize}")
    elif one.dtype.kind not in "TV":
        return bool(one.tobytes() == other.tobytes())
    if one.dtype.names:  # The padding between fields holds whatever was in memory.
        return all(_same_bits(one[name], other[name]) for name in one.dtype.names)
    return bool((one == other).all())


def _same_polars(one: Any, other: Any) -> bool:
    if one.dtype == sys.modules["polars"].Object:
        return len(one) == len(other) and all(map(operator.is_, one.to_list(), other.to_list()))
    return bool(one.equals(other, check_dtypes=True))


def _size_beside(old: Any, new: Any) -> int:
    if is_a(old, *PANDAS) and is_a(new, *PANDAS):
        theirs = set(map(_memory_of, _columns(new))) - {None}
        return size_of(old) - sum(each.nbytes for each in _columns(old) if _memory_of(each) in theirs)
    if is_a(old, "polars.DataFrame") and is_a(new, "polars.DataFrame"):
        return sum(
            size_of(each) for each in old if not (each.name in new and _same_polars(each, new[each.name]))
        )
    return size_of(old)
