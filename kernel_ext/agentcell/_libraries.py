"""Recognises the values of data libraries. None is imported: its values exist only once the user has."""

import sys


def is_a(value: object, *paths: str) -> bool:
    """Whether the value is an instance of a class named like `pandas.DataFrame`, if that is loaded."""
    # `isinstance` would ask for `__class__`, which wakes a lazy proxy.
    return is_subclass(type(value), *paths)


def is_subclass(kind: type, *paths: str) -> bool:
    for path in paths:
        module, _, name = path.rpartition(".")
        cls = getattr(sys.modules.get(module), name, None)
        if isinstance(cls, type) and issubclass(kind, cls):
            return True
    return False
