"""A temporary change to one attribute of one object."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def patched(target: object, name: str, value: object) -> Iterator[None]:
    """Give the object an attribute of its own for the length of a block. Its class is left alone."""
    own = vars(target)
    put = partial(setattr, target) if isinstance(target, type) else own.__setitem__
    undo = partial(put, name, own[name]) if name in own else partial(own.pop, name, None)
    put(name, value)
    try:
        yield
    finally:
        undo()
