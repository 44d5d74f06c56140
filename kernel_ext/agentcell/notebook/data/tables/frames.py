"""Tables in memory: the frames and Series of pandas, polars and pyarrow."""

import sys
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar

import narwhals as nw

from agentcell._libraries import is_a
from agentcell._text import plural
from agentcell.notebook.data.columns import Column, columns_of, rows_of, values_of
from agentcell.notebook.data.kinds import FRAMES, PANDAS, POLARS, SERIES
from agentcell.notebook.data.queries import pandas_types
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.queries.names import ELSEWHERE, refusal
from agentcell.notebook.data.queries.top_rows import top_rows
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.tables.profiles import profile
from agentcell.notebook.data.tables.schemas import schema_lines, typed
from agentcell.notebook.data.tables.table import ROW, Table, Values
from agentcell.notebook.data.text import ROOM, grid
from agentcell.notebook.data.text_columns import SAMPLE, Disguise

_ROWS = 5


class Frame(Table):
    """A frame or a Series in memory. The levels of a pandas index count as columns."""

    CLASSES: ClassVar[tuple[str, ...]] = (*FRAMES, *SERIES)

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._is_pandas = is_a(value, *PANDAS)
        self._mixtures: dict[str, str] = {}

    @property
    def has_nan(self) -> bool:
        return not self._is_pandas  # There, NaN is the null.

    def describe(self) -> Iterable[str]:
        if not self.columns:
            return []
        table, lines, facts = self.value, ["Columns:"], cache(profile)
        if is_a(table, "pandas.DataFrame") and table.columns.nlevels > 1:
            lines = [f"Columns (a MultiIndex with levels {cell(list(table.columns.names), 100)}):"]
        styles = [
            lambda each: ", ".join(filter(None, [typed(each), facts(each).nulls, facts(each).values])),
            lambda each: f"{typed(each)}, {facts(each).nulls}",
        ]
        lines += schema_lines(self.columns, styles)
        room = ROOM - sum(len(line) + 1 for line in lines)
        return lines + _first_rows(self.columns, room) if len(table) else lines

    def disguise(self, key: str, plan: Plan) -> Disguise | None:
        return Disguise(mixture) if (mixture := self._mixtures.get(key)) else super().disguise(key, plan)

    def shortcoming(self, function: str, dtype: object, grouped: Collection[str]) -> str:
        is_estimate = function == "median" and grouped and not is_a(self.value, *PANDAS, *POLARS)
        return "pyarrow only estimates a group's median." if is_estimate else ""

    def tie_breakers(self, plan: Plan, shown: list[str]) -> list[str]:
        return [] if self._is_pandas else [ROW]

    def plan(self, computed: Collection[str], shown: Collection[str], *, numbered: bool) -> Plan:
        columns = {key: self.columns[int(key[1:])].read() for key in sorted({*computed, *shown})}
        if self._is_pandas:
            columns = {
                key: self._fit(key, each) if key in computed else each for key, each in columns.items()
            }
            columns = {key: each.reset_index(drop=True) for key, each in columns.items()}
            native = sys.modules["pandas"].DataFrame(columns, copy=False)
        elif is_a(self.value, *POLARS):
            native = sys.modules["polars"].DataFrame(columns)
        else:
            native = sys.modules["pyarrow"].table(columns)
        frame: nw.DataFrame[Any] = nw.from_native(native, eager_only=True)
        return (frame.with_row_index(ROW) if numbered and not self._is_pandas else frame).lazy()

    def _fit(self, key: str, series: Any) -> Any:
        try:
            fit, self._mixtures[key] = pandas_types.typed(series)
        except pandas_types.UnfitColumnError as error:
            raise refusal(f"{self.name_of(key)} has {error}. {ELSEWHERE}") from None
        return fit

    def _columns(self) -> list[Column]:
        return columns_of(self.value)

    def _sample(self, column: Plan, key: str) -> list[Any]:
        whole = column.collect()[key]
        return values_of(whole.gather_every(max(1, len(whole) // SAMPLE)).to_native())

    def _head(self, plan: Plan, directions: Mapping[str, bool], limit: int) -> Values:
        if not self._is_pandas:
            return super()._head(plan, directions, limit)
        return {key: values_of(each) for key, each in top_rows(directions, limit)(plan.to_native()).items()}


def _first_rows(columns: list[Column], room: int) -> list[str]:
    shown = []
    for column in columns:
        cells = [cell(value, 40) for value in [column.label, *values_of(rows_of(column.read(), 0, _ROWS))]]
        room -= sum(len(text) + text.count("|") + 3 for text in cells)
        if room < 0:
            break
        shown.append(cells)
    part = f", in the first {plural(len(shown), 'column')}" if len(shown) < len(columns) else ""
    return [f"First rows{part}:", *grid(shown)] if shown else []
