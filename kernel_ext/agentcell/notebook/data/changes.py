"""The change report: what a step of code did to the variables."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.data.kinds import ARRAY, FRAMES, attempt, shape_of, type_name, unit_of
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import clip, fitting, listing, one_line
from agentcell.notebook.data.value_changes import value_changes

_ROOM = 600

Tables = Callable[[str], Iterable[tuple[str, Any, Any]]]
"""Gives the tables and arrays that have changed in a variable: each one's path, and it before and after."""


class Snapshot:
    """The outline of a namespace at one moment: types, shapes and columns.

    No data is read or kept alive. Modules and names that start with `_` are skipped, and an imported
    class or function is no news.
    """

    def __init__(self, namespace: Mapping[str, object]) -> None:
        variables = {
            name: value
            for name, value in list(namespace.items())
            if isinstance(name, str) and not name.startswith("_") and not issubclass(type(value), ModuleType)
        }
        self._outlines = {name: _outline(value) for name, value in variables.items()}
        self._imports = {name for name, value in variables.items() if _is_of_library(name, value)}

    def reshaped(self, later: "Snapshot") -> list[str]:
        """The names whose outline differs in a later snapshot."""
        pairs = ((name, self._outlines.get(name), new) for name, new in later._outlines.items())
        return [name for name, old, new in pairs if old and any(_differences(old, new))]

    def report(self, later: "Snapshot", changed: Iterable[str], tables: Tables, *, examples: bool) -> str:
        """Say what is different, like `sales: 18.2M -> 11.4M rows; new: margins`, or nothing.

        Args:
            later: The snapshot after the step.
            changed: The names that are known to have changed.
            tables: What their values are compared by.
            examples: Whether a changed value of a table is quoted. That of any other variable never is.
        """
        before, after, changed = self._outlines, later._outlines, {*changed, *self.reshaped(later)}
        detailed, others = list[str](), list[str]()
        for name in (name for name in after if name in before and name in changed):
            found = {name: list(_differences(before[name], after[name]))}
            for path, old, new in tables(name) if sum(map(len, detailed)) < _ROOM else ():
                shapes = _differences(_outline(old), _outline(new))
                found[path] = [*shapes, *value_changes(old, new, examples=examples)]
            lines = [f"{one_line(path, 60)}: {', '.join(words)}" for path, words in found.items() if words]
            detailed += (clip(line, _ROOM - 2) for line in lines)
            others += [name] * (not lines)
        parts = fitting(detailed, _ROOM, gap=2)
        if len(parts) < len(detailed):
            parts.append(f"{len(detailed) - len(parts):,} more changed")
        groups = {
            "changed": others,
            "new": [name for name in after if name not in before and name not in later._imports],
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


def _is_of_library(name: str, value: Any) -> bool:
    return (
        issubclass(type(value), type | FunctionType)
        and value.__name__ == name
        and is_library(value.__module__)
    )


def _outline(value: Any) -> _Outline:
    return _Outline(
        kind=type_name(value),
        unit="" if is_a(value, ARRAY) else unit_of(value),
        shape=None if type(value) in (str, bytes) else attempt(lambda: shape_of(value), lambda _: None),
        columns=attempt(lambda: _columns(value), lambda _: ()),
    )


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
