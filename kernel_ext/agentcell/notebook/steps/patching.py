"""A temporary change to one attribute of one object."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def patched(target: object, name: str, value: object) -> Iterator[None]:
    """Give the object an attribute of its own for the length of a block. Its class is left alone."""
    own = vars(target)
    earlier = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        own.pop(name, None)
        own.update(earlier)
