"""The change report: what a step of code did to a namespace, without any of its values."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from types import ModuleType
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.kinds import ARRAY, FRAMES, attempt, shape_of, type_name, unit_of
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import clip, fitting, listing, one_line

_FIRST_ITEMS = 100
_ROOM = 400


class Snapshot:
    """The outline of a namespace at one moment: identities, shapes and columns.

    No data is read or kept alive, so its cost does not grow with the number of rows. The price is that cells
    overwritten in place go unnoticed. Modules and names that start with `_` are skipped.
    """

    def __init__(self, namespace: Mapping[str, object]) -> None:
        self._outlines = {
            name: _outline(value)
            for name, value in list(namespace.items())
            if isinstance(name, str) and not name.startswith("_") and not issubclass(type(value), ModuleType)
        }

    def changes(self, namespace: Mapping[str, object]) -> str:
        """Say what is different now, like `sales: 18.2M -> 11.4M rows; new: margins`, or nothing."""
        before, after = self._outlines, Snapshot(namespace)._outlines
        reshaped, changed = [], []
        for name, new in after.items():
            if old := before.get(name):
                if differences := ", ".join(_differences(old, new)):
                    reshaped.append(clip(f"{one_line(name, 60)}: {differences}", _ROOM - 2))
                elif not old.is_same(new):
                    changed.append(name)
        parts = fitting(reshaped, _ROOM, gap=2)
        if len(parts) < len(reshaped):
            parts.append(f"{len(reshaped) - len(parts):,} more changed shape")
        groups = {
            "changed": changed,
            "new": [name for name in after if name not in before],
            "deleted": [name for name in before if name not in after],
        }
        parts += [f"{verb}: {_names(names)}" for verb, names in groups.items() if names]
        return "; ".join(parts)


@dataclass(frozen=True)
class _Outline:
    kind: str
    unit: str
    shape: tuple[int, ...] | None
    columns: tuple[tuple[object, object], ...]
    mark: object
    referent: Callable[[], object] | None

    def is_same(self, other: "_Outline") -> bool:
        # A new object often gets the address of the one that it replaced. A dead reference gives that away.
        return self.mark == other.mark and (self.referent is None or self.referent() is not None)


def _outline(value: Any) -> _Outline:
    return _Outline(
        kind=type_name(value),
        unit="" if is_a(value, ARRAY) else unit_of(value),
        shape=None if type(value) in (str, bytes) else attempt(lambda: shape_of(value), lambda _: None),
        columns=attempt(lambda: _columns(value), lambda _: ()),
        mark=_mark(value),
        referent=attempt(lambda: weakref.ref(value), lambda _: None),
    )


def _mark(value: Any) -> object:
    """Return a mark of the value, which changes when its name is bound to another one."""
    if type(value) in (list, tuple, set, dict):  # These have no weak references, so their first items help.
        items = islice(value.values() if type(value) is dict else value, _FIRST_ITEMS)
        return id(value), *map(_identity, items)
    return _identity(value)


def _identity(value: Any) -> object:
    if type(value) in (float, complex):
        return repr(value)
    if type(value) is int and value.bit_length() < 10_000:
        return value
    if type(value) in (str, bytes) and len(value) < 10_000:
        return hash(value)
    return id(value)


def _columns(value: Any) -> tuple[tuple[object, object], ...]:
    if is_a(value, "pandas.DataFrame"):
        # Only the name of a type is kept: a categorical one holds its categories.
        return tuple(zip(value.columns.tolist(), (dtype.name for dtype in value.dtypes), strict=True))
    if is_a(value, "polars.DataFrame"):
        return tuple(zip(value.columns, (dtype.base_type() for dtype in value.dtypes), strict=True))
    return tuple((field.name, field.type) for field in value.schema) if is_a(value, *FRAMES) else ()


def _differences(old: _Outline, new: _Outline) -> Iterator[str]:
    if old.kind != new.kind:
        yield f"{old.kind} -> {new.kind}"
        return
    if old.shape is not None and new.shape is not None:
        if not new.unit and old.shape != new.shape:
            yield f"shape {old.shape} -> {new.shape}"
        elif old.shape[:1] != new.shape[:1]:
            yield f"{_counts(old.shape[0], new.shape[0])} {new.unit}s"
    if attempt(lambda: old.columns != new.columns, lambda _: True):  # `pandas.NA` refuses to be compared.
        yield from _column_differences(old, new)


def _column_differences(old: _Outline, new: _Outline) -> Iterator[str]:
    before, after = ([(_label(label), dtype) for label, dtype in each.columns] for each in (old, new))
    had, has = (Counter(label for label, _ in columns) for columns in (before, after))
    known = set(before)
    groups = {
        "added": list(has - had),
        "dropped": list(had - has),
        "retyped": [label for label, dtype in after if label in had and (label, dtype) not in known],
    }
    for verb, labels in groups.items():
        if labels:
            yield f"{verb} column{'s' if len(labels) > 1 else ''} {_names(labels)}"
    if before != after and not any(groups.values()):
        yield "reordered columns"


def _label(label: object) -> str:
    return label if type(label) is str else cell(label, 60)


def _names(names: list[str]) -> str:
    return listing([one_line(name, 60) for name in names], 100)


def _counts(old: int, new: int) -> str:
    """Round both counts, unless that would hide the difference."""
    if _rounded(old) == _rounded(new):
        return f"{old:,} -> {new:,}"
    return f"{_rounded(old)} -> {_rounded(new)}"


def _rounded(count: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M")):
        if count >= size:
            return f"{count / size:.1f}{letter}"
    return f"{count:,}"
