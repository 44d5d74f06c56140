"""Telling what a value is, without importing its library or running its code."""

from collections.abc import Callable
from typing import TypeVar

from agentcell._libraries import is_a

T = TypeVar("T")

FRAMES = ("pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch")
SERIES = ("pandas.Series", "polars.Series", "pyarrow.ChunkedArray", "pyarrow.Array")
LAZY = "polars.LazyFrame"
ARRAY = "numpy.ndarray"


def is_table(value: object) -> bool:
    """Whether the value is a frame, a lazy frame or a Series."""
    return is_a(value, *FRAMES, *SERIES, LAZY)


def is_data(value: object) -> bool:
    """Whether the value is a pandas, polars or pyarrow frame, lazy frame or Series, or a NumPy array."""
    return is_table(value) or is_a(value, ARRAY)


def library_of(value: object) -> str:
    """The top-level package that defines the value's class."""
    return str(type(value).__module__).partition(".")[0]


def attempt(action: Callable[[], T], otherwise: Callable[[BaseException], T]) -> T:
    """Run code that is not ours, and turn any failure into a result. Only an interrupt gets through."""
    try:
        return action()
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in polars is no Exception, and nor is a stray `sys.exit`.
        return otherwise(error)
