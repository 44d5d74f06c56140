"""Paths to values, such as `tables["sales"]` or `run.metrics`. Following one runs none of the user's code."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import getattr_static
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.kinds import type_name
from agentcell.notebook.syntax.path_steps import Step, read_steps

_WITH_COLUMNS = ("geopandas", "pandas", "polars", "xarray")
_ABSENT = object()


class PathError(LookupError):
    """The error for a path that leads nowhere. Its message quotes no value."""


@dataclass(frozen=True)
class ValuePath:
    """A variable and the steps from it. Its `str` is the same however it was typed."""

    name: str
    steps: tuple[Step, ...] = ()

    def __str__(self) -> str:
        return "".join([self.name, *map(str, self.steps)])

    @property
    def parent(self) -> "ValuePath":
        return ValuePath(self.name, self.steps[:-1])

    def follow(self, namespace: Mapping[str, Any]) -> Any:
        """Return its value, or raise `PathError`."""
        if not self.steps:
            if self.name not in namespace:
                raise PathError(f"There is no variable {self.name[:100]!r}.")
            return namespace[self.name]
        holder, step = self.parent.follow(namespace), self.steps[-1]
        value = _attribute(holder, str(step.key)) if step.is_attribute else _item(holder, step.key)
        if value is _ABSENT:
            what = "plain attribute" if step.is_attribute else "plain item"
            raise PathError(f"{self.parent} ({type_name(holder)}) has no {what} {step.key!r:.100}.")
        return value


def parse_path(text: str) -> ValuePath:
    """Read a text that is a whole path, or raise `PathError`."""
    name, rest = re.split(r"(?=[.[])|$", text.strip().removeprefix("@"), maxsplit=1)
    steps, rest = read_steps(rest)
    if rest or not name.isidentifier():
        raise PathError(f"{text[:100]!r} is neither a name nor a path of literal keys and plain attributes.")
    return ValuePath(name, steps)


def value_at(path: str, namespace: Mapping[str, Any]) -> Any:
    """Return the value of a name or of a path, or raise `PathError`."""
    return namespace[path] if path in namespace else parse_path(path).follow(namespace)


def leads_anywhere(path: str, namespace: Mapping[str, Any]) -> bool:
    try:
        value_at(path, namespace)
    except PathError:
        return False
    return True


def prefixes(path: ValuePath) -> Iterator[ValuePath]:
    """Yield a path and those that lead to it, the longest first."""
    return (ValuePath(path.name, path.steps[:end]) for end in range(len(path.steps), -1, -1))


def _item(holder: Any, key: Any) -> object:
    """The built-in class is asked, so a `defaultdict` gains no entry."""
    kind = type(holder)
    if issubclass(kind, dict):
        return dict.get(holder, key, _ABSENT)
    for base in (list, tuple):
        if (
            issubclass(kind, base)
            and type(key) is int
            and -base.__len__(holder) <= key < base.__len__(holder)
        ):
            return base.__getitem__(holder, key)
    return _column(holder, key)


def _attribute(holder: Any, name: str) -> object:
    if name.startswith("_") or issubclass(type(holder), ModuleType | FunctionType):
        return _ABSENT
    found = getattr_static(holder, name, _ABSENT)
    if type(found) is MemberDescriptorType or is_a(found, "_collections._tuplegetter"):  # A slot or a field.
        try:
            return found.__get__(holder)
        except (AttributeError, TypeError):
            return _ABSENT
    if found is _ABSENT:  # As in scikit-learn's `Bunch`.
        is_bunch = issubclass(type(holder), dict) and hasattr(type(holder), "__getattr__")
        return _item(holder, name) if is_bunch else _column(holder, name)
    return _ABSENT if hasattr(type(found), "__get__") else found


def _column(holder: Any, label: object) -> object:
    """A frame's column or a dataset's variable, by the method of the library's own class."""
    if is_a(holder, "pandas.DataFrame", "polars.DataFrame", "xarray.Dataset"):
        own: Any = next(cls for cls in type(holder).__mro__ if cls.__module__.startswith(_WITH_COLUMNS))
        if label in (holder.variables if is_a(holder, "xarray.Dataset") else holder.columns):
            return own.__getitem__(holder, label)
    return _ABSENT
