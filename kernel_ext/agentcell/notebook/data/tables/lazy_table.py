"""What the tables that an engine computes on demand have in common."""

from abc import abstractmethod
from collections.abc import Collection, Iterable
from typing import Any

import narwhals as nw

from agentcell.notebook.data.digests.versions import UNKNOWN
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.tables.schemas import schema_lines
from agentcell.notebook.data.tables.table import Table
from agentcell.notebook.data.text_columns import SAMPLE


class LazyTable(Table):
    """A table of which only the schema is at hand. Nothing but a query computes any of it."""

    def summary(self) -> str:
        return "not collected"  # Even its schema may take reading files.

    def describe(self) -> Iterable[str]:
        return ["Columns:", *schema_lines(self.columns)] if self.columns else []

    def version(self) -> str:
        return UNKNOWN

    def tie_breakers(self, plan: Plan, shown: list[str]) -> list[str]:
        """Its rows have no order. Those that are equal in all that is shown may come in any."""
        schema = plan.collect_schema()
        return [
            key for key in shown if not (schema[key].is_nested() or schema[key] in (nw.Unknown, nw.Object))
        ]

    def plan(self, computed: Collection[str], shown: Collection[str], *, numbered: bool) -> Plan:
        plan: Plan = nw.from_native(self._select({key: int(key[1:]) for key in sorted({*computed, *shown})}))
        return plan

    @abstractmethod
    def _select(self, positions: dict[str, int]) -> Any:
        """Return the library's own table of the columns at these positions, under these keys."""

    def _sample(self, column: Plan, key: str) -> list[Any]:
        return self._head(column.drop_nulls(), {}, SAMPLE)[key]
