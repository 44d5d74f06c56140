"""The state of one mutable object, which can be put back into that very object.

So every name and container that holds the object sees it restored.
"""

import operator
import sys
from abc import ABC, abstractmethod
from collections import OrderedDict, deque
from collections.abc import Collection, Iterable
from types import FunctionType, ModuleType
from typing import Any

from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.data.sizes import size_of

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

    @abstractmethod
    def mark(self) -> object:
        """A small value that stands for what the object holds now."""

    def held(self) -> Iterable[Collection[Any]]:
        """Its items that are Python objects, in groups."""
        return ()

    def size(self) -> int:
        """The bytes that only this state keeps alive."""
        return size_of(self.old)


class ContainerState(State):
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

    def mark(self) -> object:
        items = self._items()
        if self._kind is bytearray:
            return hash(items)
        ids = list(map(id, [*items, *items.values()] if self._is_mapping else items))
        return hash(frozenset(ids) if self._kind is set else tuple(ids))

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


class DefinitionState(State):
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

    def mark(self) -> object:
        return {name: id(member) for name, member in self._members().items()}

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


def is_users_definition(value: Any) -> bool:
    if issubclass(type(value), ModuleType):
        return not is_library(value.__name__)
    return issubclass(type(value), type) and not is_library(value.__module__)
