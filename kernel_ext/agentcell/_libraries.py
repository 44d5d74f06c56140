"""Recognises the values of data libraries. None is imported: its values exist only once the user has."""

import sys


def is_a(value: object, *paths: str) -> bool:
    """Whether the value is an instance of a class named like `pandas.DataFrame`, if that is loaded."""
    for path in paths:
        module, _, name = path.rpartition(".")
        cls = getattr(sys.modules.get(module), name, None)
        # `isinstance` would ask for `value.__class__`, which wakes a lazy proxy.
        if isinstance(cls, type) and issubclass(type(value), cls):
            return True
    return False
