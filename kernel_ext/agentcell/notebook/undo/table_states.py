"""The states of NumPy's arrays, and of the frames and Series of pandas and polars."""

import operator
import sys
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data import version_of
from agentcell.notebook.data.kinds import PANDAS, attempt
from agentcell.notebook.data.sizes import size_of
from agentcell.notebook.undo.states import State


class _DataState(State):
    def mark(self) -> object:
        return version_of(self.value)


class ArrayState(_DataState):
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
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # As of NumPy 2.5.
                value.dtype, value.shape = old.dtype, old.shape
        if not _same_bits(self._plain, old):
            value.flags.writeable = True
            self._plain[...] = old
        value.flags.writeable = self._was_writeable

    def held(self) -> Iterable[Collection[Any]]:
        cells = [self.old.ravel()] if self.old.dtype.kind == "O" else []
        return [*cells, [getattr(self.value, "__dict__", None)]]


class PolarsState(_DataState):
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


class PandasState(_DataState):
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


class CopiedPandasState(PandasState):
    """A pandas frame or Series that is copied, since its memory may be written to.

    The old values go back into that same memory, since views and arrays may share it.
    """

    def __init__(self, value: Any) -> None:
        self.value, self.old = value, _with_own_labels(value.copy())
        self.old.index = value.index.copy(deep=True)
        self._sharing = _with_own_labels(value.copy(deep=False))

    def matches(self) -> bool:
        return _same_pandas(self.value, self._sharing) and _same_pandas(self._sharing, self.old)

    def restore(self) -> None:
        for shared, old in zip(_columns(self._sharing), _columns(self.old), strict=True):
            if not _same_column(shared, old):
                with suppress(ValueError, TypeError):  # Not every kind of column can be written to.
                    shared.array[:] = old.array
        self._become(self._sharing if _same_pandas(self._sharing, self.old) else self.old.copy())

    def size(self) -> int:
        return size_of(self.old) + size_beside(self._sharing, self.value)


def size_beside(old: Any, new: Any) -> int:
    """The bytes of a value, without the columns that it shares with the table that has replaced it."""
    return attempt(lambda: _size_beside(old, new), lambda _: size_of(old))


def copies_on_write() -> bool:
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
        all(map(_same_labels, one.axes, other.axes))
        and (one.ndim == 2 or repr(one.name) == repr(other.name))
        and repr((one.attrs, one.flags)) == repr((other.attrs, other.flags))
        and all(map(_same_column, _columns(one), _columns(other)))
    )


def _same_labels(one: Any, other: Any) -> bool:
    return bool(one.identical(other)) and getattr(one, "levshape", ()) == getattr(other, "levshape", ())


def _same_column(one: Any, other: Any) -> bool:
    if repr(one.dtype) != repr(other.dtype) or one.dtype != other.dtype:
        return False
    if _memory_of(one) == _memory_of(other) is not None:
        return True
    if isinstance(one.dtype, sys.modules["numpy"].dtype):
        return _same_bits(one.to_numpy(), other.to_numpy())
    inside = [getattr(each.array, "_ndarray", None) for each in (one, other)]  # Texts, times and categories.
    return _same_bits(*inside) if inside[0] is not None else bool(one.array.equals(other.array))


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
