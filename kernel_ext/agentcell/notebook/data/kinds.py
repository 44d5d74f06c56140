"""The classes of data, and the name and the dimensions of any value.

It imports none of the value's libraries, and runs none of the user's code. `attempt` is for the callers that
do have to run such code.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from agentcell._libraries import is_a
from agentcell._text import plural
from agentcell.notebook.data.text import one_line

T = TypeVar("T")

FRAMES = ("pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch")
SERIES = ("pandas.Series", "polars.Series", "pyarrow.ChunkedArray", "pyarrow.Array")
PANDAS = ("pandas.DataFrame", "pandas.Series")
POLARS = ("polars.DataFrame", "polars.Series")
LAZY = "polars.LazyFrame"
ARRAY = "numpy.ndarray"
_NAMED = {"dask", "ibis", "matplotlib", "numpy", "pandas", "polars", "pyarrow", "pyspark", "xarray"}
_NAMED |= {"datafusion", "narwhals", "psycopg", "psycopg2", "sqlalchemy", "sqlite3"}
_UNITS: dict[Any, str] = {
    str: "character",
    **dict.fromkeys([bytes, bytearray], "byte"),
    **dict.fromkeys([list, tuple, dict, set, frozenset, deque], "item"),
}


def is_data(value: object) -> bool:
    """Tell whether the value is a NumPy array, or a table of pandas, polars or pyarrow.

    A table is a frame, a lazy frame or a Series.
    """
    return is_a(value, *FRAMES, *SERIES, LAZY, ARRAY)


def library_of(value: object) -> str:
    """Return the top-level package that defines the value's class."""
    return str(type(value).__module__).partition(".")[0]


def attempt(action: Callable[[], T], otherwise: Callable[[BaseException], T]) -> T:
    """Run code that is not ours, and turn any failure into a result. Only an interrupt gets through."""
    try:
        return action()
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in polars is no Exception, and nor is a stray `sys.exit`.
        return otherwise(error)


def type_name(value: object) -> str:
    """Return the name of the value's class, with its library where several have a class of that name."""
    library, name = library_of(value).lstrip("_"), one_line(type(value).__name__, 60)
    return f"{library} {name}" if library in _NAMED else name


def shape_of(value: Any) -> tuple[int, ...] | None:
    """Return the dimensions of a table or array, or the length of a built-in container. Otherwise None."""
    # Each class is asked rather than the value, which passes over whatever a user's subclass overrides.
    classes: tuple[Any, ...] = type(value).__mro__
    for cls in classes:
        if any(cls is sized for sized in _UNITS):
            return (cls.__len__(value),)
        if str(cls.__module__).partition(".")[0] in {"pandas", "polars", "pyarrow", "numpy"}:
            if is_a(value, *FRAMES, ARRAY):
                return tuple(cls.shape.__get__(value))
            if is_a(value, *SERIES, "pandas.Index"):
                return (cls.__len__(value),)
    return None


def unit_of(value: object) -> str:
    """Return what the first dimension of the value counts."""
    if is_a(value, *FRAMES, *SERIES):
        return "row"
    return next((unit for cls, unit in _UNITS.items() if issubclass(type(value), cls)), "item")


def dimensions(value: Any) -> str:
    """Return the size of a table, an array or a built-in container in words. Otherwise nothing."""
    shape = shape_of(value)
    if shape is None:
        return ""
    if is_a(value, ARRAY):
        return f"shape {shape}, {'structured' if value.dtype.names else value.dtype}"
    return " x ".join(map(plural, shape, (unit_of(value), "column")))
