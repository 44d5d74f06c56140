"""The frames and Series of Dask."""

import sys
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import narwhals as nw

from agentcell._libraries import is_a
from agentcell._text import plural
from agentcell.notebook.data.columns import Column, columns_of, has_labels, values_of
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.queries.names import ELSEWHERE, refusal
from agentcell.notebook.data.queries.top_rows import top_rows
from agentcell.notebook.data.tables.lazy_table import LazyTable
from agentcell.notebook.data.tables.table import Values
from agentcell.notebook.data.text_columns import SAMPLE

_UNKNOWN_CATEGORIES = "__UNKNOWN_CATEGORIES__"
_FAN_IN = 32
"""How many partitions' first rows one task merges."""


class DaskFrame(LazyTable):
    """A frame in partitions, which the user's own scheduler computes. A named index counts as a column."""

    CLASSES = ("dask.dataframe.DataFrame", "dask.dataframe.Series")

    @property
    def has_nan(self) -> bool:
        return False

    @cached_property
    def _frame(self) -> Any:
        frame = self.value
        if is_a(frame, "dask.dataframe.Series"):
            frame = frame.to_frame("value" if frame.name is None else frame.name)
        return frame

    @cached_property
    def _levels(self) -> list[Column]:
        """Those of its index, unless that only numbers the rows."""
        empty = self._frame._meta
        return [each for each in columns_of(empty) if each.in_index] if has_labels(empty.index) else []

    def describe(self) -> Iterable[str]:
        return [plural(self.value.npartitions, "partition"), *super().describe()]

    def shortcoming(self, function: str, dtype: object, grouped: Collection[str]) -> str:
        problems = {
            "Dask only estimates a whole column's median.": function == "median" and not grouped,
            "Dask loses the digits of a group's deviation.": function == "std" and grouped,
            "Dask takes no n_unique in one query with a median.": {"median", "n_unique"} <= {*grouped},
            "Dask does not keep to the order of categories here.": function in ("min", "max")
            and dtype == nw.Enum,
        }
        return next((words for words, holds in problems.items() if holds), "")

    def with_whole_groups(self, plan: Plan, by: list[str]) -> Plan:
        """Or a value would count as distinct once in every partition that has it."""
        shuffled: Plan = nw.from_native(plan.to_native().shuffle(on=by))
        return shuffled

    def tie_breakers(self, plan: Plan, shown: list[str]) -> list[str]:
        return []

    def plan(self, computed: Collection[str], shown: Collection[str], *, numbered: bool) -> Plan:
        frame = super().plan(computed, shown, numbered=numbered).to_native()
        types = {key: fit for key in computed if (fit := self._fit(key, frame.dtypes[key])) is not None}
        plan: Plan = nw.from_native(frame.astype(types) if types else frame)
        return plan

    def _fit(self, key: str, dtype: Any) -> object:
        """The type in which to compute on a column, if not its own."""
        if dtype == "object":
            raise refusal(f"{self.name_of(key)} has Python objects, whose kinds are unknown. {ELSEWHERE}")
        if is_a(dtype, "pandas.CategoricalDtype") and not dtype.ordered:  # Else its order is an accident.
            if _UNKNOWN_CATEGORIES in dtype.categories:
                raise refusal(f"{self.name_of(key)} has categories that Dask does not know yet. {ELSEWHERE}")
            kind = dtype.categories.dtype
            return {"O": "string", "i": "Int64", "b": "boolean"}.get(kind.kind, kind)
        return dtype.numpy_dtype if is_a(dtype, "pandas.ArrowDtype") and dtype.kind == "f" else None

    def _columns(self) -> list[Column]:
        return [*self._levels, *(Column(*pair) for pair in self._frame.dtypes.items())]

    def _select(self, positions: dict[str, int]) -> Any:
        frame, levels = self._frame, len(self._levels)
        if levels or frame.columns.nlevels > 1:
            keys = self.keys

            def by_key(part: Any) -> Any:  # It goes to the workers by value.
                named = part.set_axis(keys[levels:], axis=1)
                return named.reset_index(names=keys[:levels]) if levels else named

            return frame.map_partitions(by_key, meta=by_key(frame._meta), clear_divisions=True)[
                list(positions)
            ]
        labels = {frame.columns[at]: key for key, at in positions.items()}
        return frame[list(labels)].rename(columns=labels)

    def _sample(self, column: Plan, key: str) -> list[Any]:
        values = column.to_native()[key].dropna()
        return values_of(values.head(SAMPLE)) or values_of(values.head(SAMPLE, npartitions=-1))

    def _head(self, plan: Plan, directions: Mapping[str, bool], limit: int) -> Values:
        """Each partition gives its own first rows. Dask's `sort_values` would shuffle all of them."""
        frame, find, concat = plan.to_native(), top_rows(directions, limit), sys.modules["pandas"].concat
        merge = sys.modules["dask"].delayed(lambda parts: find(concat(parts, ignore_index=True)))
        parts = frame.map_partitions(find, meta=frame._meta, enforce_metadata=False).to_delayed()
        while len(parts) > 1:
            parts = [merge(parts[start : start + _FAN_IN]) for start in range(0, len(parts), _FAN_IN)]
        return {key: values_of(each) for key, each in parts[0].compute().items()}
