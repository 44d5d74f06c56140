"""What every kind of table has: columns by name, and an engine that computes a query's plan.

A plan only ever has columns called `c0`, `c1` and so on. So a label may be any value or appear twice, and a
name from the model is never read as SQL, or as a pattern as polars would read `*` or `^a.*$`.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar

import narwhals as nw

from agentcell.notebook.data.columns import Column, names_of, values_of
from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.data.queries.engine import Plan, answer
from agentcell.notebook.data.queries.language import Query
from agentcell.notebook.data.queries.names import find
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.text import one_line
from agentcell.notebook.data.text_columns import Disguise, disguise_of
from agentcell.toolsy import ToolError

ROW = "row"
"""The key of each row's position, in a table whose rows have an order."""

Values = dict[str, list[Any]]
"""Some rows, as the values of each column by its key."""


class Table(Source, ABC):
    """A table of any library."""

    INEXACT: ClassVar[tuple[str, ...]] = ("sum", "median")
    """The functions that its engine gets wrong without a word, if whole numbers are very large."""

    @property
    def is_private(self) -> bool:
        return False

    @property
    def has_nan(self) -> bool:
        """Whether its floats can be NaN as well as null."""
        return True

    @cached_property
    def columns(self) -> list[Column]:
        return self._columns()

    @cached_property
    def names(self) -> list[str]:
        return names_of(self.columns)

    @cached_property
    def keys(self) -> list[str]:
        return [f"c{position}" for position in range(len(self.columns))]

    def query(self, query: Query) -> str:
        with warnings.catch_warnings(action="ignore"):
            return attempt(lambda: answer(self, query), raise_failure)

    def server(self) -> str:
        """The server on which a query would run, where it may cost money. Nothing if there is none."""
        return ""

    def key(self, name: str, field: str) -> str:
        """Return what a plan calls the column that a query names in one of its fields."""
        return self.keys[find(name, self.names, field)]

    def name_of(self, key: str) -> str:
        """Return a column's name for a message."""
        return cell(self.names[self.keys.index(key)], 100)

    def disguise(self, key: str, plan: Plan) -> Disguise | None:
        """What a column of a plan really holds, if it is text only in its type."""
        is_text = plan.collect_schema()[key] in (nw.String, nw.Categorical)
        return disguise_of(self._sample(plan.select(key), key)) if is_text else None

    def shortcoming(self, function: str, dtype: object, grouped: Collection[str]) -> str:
        """Why its engine cannot give a figure exactly, if so. `grouped` has a grouping's functions."""
        return ""

    def literal(self, value: object) -> object:
        """A filter's value in the form that its engine reads rightly."""
        return value

    def with_whole_groups(self, plan: Plan, by: list[str]) -> Plan:
        """The plan for a figure that cannot be put together from those of parts of a group."""
        return plan

    def with_count(self, plan: Plan, key: str) -> Plan:
        """The plan with its number of rows in each of them, so that one pass gives both."""
        return plan.with_columns(**{key: nw.len()})

    def tie_breakers(self, plan: Plan, shown: list[str]) -> list[str]:
        """The keys that put rows in order when a query's own do not."""
        return [ROW]

    def head(self, plan: Plan, directions: Mapping[str, bool], limit: int) -> Values:
        """Compute the first rows, with `None` for a missing value. `directions` says which keys descend."""
        rows = self._head(plan, directions, limit).items()
        return {
            key: [None if isinstance(x, float) and math.isnan(x) else x for x in each] for key, each in rows
        }

    def count(self, plan: Plan) -> int:
        return int(self._fetch(plan.select(count=nw.len()))["count"][0])

    @abstractmethod
    def plan(self, computed: Collection[str], shown: Collection[str], *, numbered: bool) -> Plan:
        """Return a plan of only some columns, which shares their data.

        Args:
            computed: The keys of the columns to test, group or sort.
            shown: The keys of the columns that are only shown, and so are left as they are.
            numbered: Whether `tie_breakers` will be needed.
        """

    @abstractmethod
    def _columns(self) -> list[Column]:
        """Return its columns, and read no rows for that."""

    @abstractmethod
    def _sample(self, column: Plan, key: str) -> list[Any]:
        """Return some values of a column."""

    def _head(self, plan: Plan, directions: Mapping[str, bool], limit: int) -> Values:
        if directions:
            plan = plan.sort(list(directions), descending=list(directions.values()), nulls_last=True)
        return self._fetch(plan.head(limit))

    def _fetch(self, plan: Plan) -> Values:
        rows = plan.collect()
        return {key: values_of(rows[key].to_native()) for key in rows.columns}


def raise_failure(error: BaseException) -> str:
    """Turn an engine's error into one for the model."""
    if isinstance(error, ToolError):
        raise error
    reason = one_line(str(error).partition("\n")[0], 300)
    raise ToolError(f"The query failed with {type(error).__name__}: {reason}") from error
