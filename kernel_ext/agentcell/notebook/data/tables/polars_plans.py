"""The lazy frames of polars."""

import sys
from collections.abc import Collection
from typing import Any

import narwhals as nw

from agentcell.notebook.data.columns import Column
from agentcell.notebook.data.kinds import LAZY
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.tables.lazy_table import LazyTable
from agentcell.notebook.data.tables.table import ROW


class PolarsPlan(LazyTable):
    """A `LazyFrame`, whose rows have an order."""

    CLASSES = (LAZY,)

    def tie_breakers(self, plan: Plan, shown: list[str]) -> list[str]:
        return [ROW]

    def plan(self, computed: Collection[str], shown: Collection[str], *, numbered: bool) -> Plan:
        plan = super().plan(computed, shown, numbered=numbered)
        return nw.from_native(plan.to_native().with_row_index(ROW)) if numbered else plan

    def _columns(self) -> list[Column]:
        return [Column(*pair) for pair in self.value.collect_schema().items()]

    def _select(self, positions: dict[str, int]) -> Any:
        return self.value.select(**{key: sys.modules["polars"].nth(at) for key, at in positions.items()})
