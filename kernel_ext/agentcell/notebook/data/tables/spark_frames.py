"""The frames of PySpark."""

import uuid
from collections.abc import Collection
from typing import Any

from agentcell.notebook.data.columns import Column
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.tables.lazy_table import LazyTable
from agentcell.notebook.data.tables.table import Values
from agentcell.notebook.data.waiting import on_worker


class SparkFrame(LazyTable):
    """A frame of a Spark session."""

    CLASSES = ("pyspark.sql.DataFrame",)

    def server(self) -> str:
        master = self.value.sparkSession.conf.get("spark.master", "")
        is_connect = ".connect." in type(self.value).__module__
        return "" if master.startswith("local") and not is_connect else "Spark"

    def shortcoming(self, function: str, dtype: object, grouped: Collection[str]) -> str:
        return "Spark only estimates a median." if function == "median" else ""

    def _columns(self) -> list[Column]:
        return [Column(*pair) for pair in self.value.dtypes]

    def _select(self, positions: dict[str, int]) -> Any:
        return self.value.toDF(*self.keys).select(*positions)

    def _fetch(self, plan: Plan) -> Values:
        frame, session, tag = plan.to_native(), self.value.sparkSession, f"agentcell-{uuid.uuid4().hex}"

        def collect() -> Any:  # The tag lets Stop cancel these jobs, and none of the user's.
            session.addTag(tag)
            return frame.collect()

        rows = on_worker(collect, lambda: session.interruptTag(tag))
        return {key: [row[at] for row in rows] for at, key in enumerate(frame.columns)}
