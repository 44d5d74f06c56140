"""The kind of any value, and through that its summary and its description for a model."""

from collections.abc import Callable, Iterable
from inspect import getattr_static
from typing import Any

from agentcell.driver import Part
from agentcell.notebook.data.databases.connections import DATABASES
from agentcell.notebook.data.kinds import attempt, type_name
from agentcell.notebook.data.queries.language import Query
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.tables.dask_frames import DaskFrame
from agentcell.notebook.data.tables.duckdb_relations import DuckDBRelation
from agentcell.notebook.data.tables.frames import Frame
from agentcell.notebook.data.tables.geo_frames import GeoFrame
from agentcell.notebook.data.tables.ibis_tables import IbisTable
from agentcell.notebook.data.tables.polars_plans import PolarsPlan
from agentcell.notebook.data.tables.spark_frames import SparkFrame
from agentcell.notebook.data.text import LIMIT, clip, one_line
from agentcell.notebook.data.values.arrays import Array
from agentcell.notebook.data.values.charts import Figure, Visual
from agentcell.notebook.data.values.containers import Container
from agentcell.notebook.data.values.estimators import Estimator
from agentcell.notebook.data.values.files import DataFile
from agentcell.notebook.data.values.regressions import Regression
from agentcell.notebook.data.values.xarrays import LabelledArray

_KINDS: tuple[type[Source], ...] = (
    *(GeoFrame, Frame, PolarsPlan, DuckDBRelation, IbisTable, DaskFrame, SparkFrame),
    *DATABASES,
    *(Visual, Figure, Array, LabelledArray, Estimator, Regression, DataFile),
)
"""The first that holds a value is its kind."""


def source_of(value: object) -> Source:
    kind = next((kind for kind in _KINDS if kind.holds(value)), None)
    if kind is None and Container.holds(value):
        return Container(value, source_of)
    return (kind or Source)(value)


def summary(value: object) -> str:
    """Sum a value up in one short line, like `pandas DataFrame, 344 rows x 8 columns`.

    It holds none of the value's content, and none of a user's own code runs to make it.
    """
    name, size = type_name(value), attempt(lambda: source_of(value).summary(), lambda _: "")
    return one_line(f"{name}, {size}" if size else name, 120)


def describe(name: str, value: object) -> str:
    """Describe a value in at most 8,000 characters, under its name. It never raises, and runs no query."""
    return description(name, value)[0].text


def description(name: str, value: Any, *, is_mentioned: bool = False) -> tuple[Part, ...]:
    """Return the text that `describe` gives, and then any pictures. A mentioned value may describe itself."""
    if is_mentioned and getattr_static(type(value), "_repr_llm_", None):
        return described(name, value, lambda: [str(value._repr_llm_())])
    return described(name, value, source_of(value).describe)


def described(name: str, value: object, body: Callable[[], Iterable[str | Part]]) -> tuple[Part, ...]:
    """Return a description with the given body."""
    pieces: list[str | Part] = attempt(
        lambda: [*body()], lambda error: [f"Reading it raised {type(error).__name__}."]
    )
    text = "\n".join([f"{one_line(name, 100)}: {summary(value)}", *(x for x in pieces if isinstance(x, str))])
    # A lone surrogate, as in a badly decoded file name, could not be sent.
    text = clip(text.encode(errors="backslashreplace").decode(), LIMIT)
    return Part(text), *(piece for piece in pieces if isinstance(piece, Part))


def run_query(table: object, query: Query) -> str:
    """Answer a query with its total number of rows and a text table, in at most 8,000 characters.

    Raises:
        ToolError: The value is not a table, or the query does not suit it. The message says what to change.
    """
    return source_of(table).query(query)
