"""What a batch gives back, and how it fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentcell.agents.batch import tables
from agentcell.agents.batch.glance import glance
from agentcell.agents.batch.progress import MapProgress
from agentcell.agents.batch.rows import Rows
from agentcell.agents.result import RunError
from agentcell.driver import Reason, Usage


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MapResult:
    """The answers of `Agent.map`, in the order of its rows."""

    values: list[Any]
    """For each row its text, or its value if the call had `output=`. `None` where there is no answer."""
    errors: Mapping[int, RunError]
    """The rows that failed, by position."""
    missing: Sequence[int]
    """The positions of the rows that never finished. Only a `MapError`'s result has any."""
    progress: MapProgress
    """The counts at the end."""
    _rows: Rows
    _fields: Sequence[str]

    @property
    def usage(self) -> Usage:
        """What this call consumed. Answers from the store count nothing."""
        return self.progress.usage

    def to_series(self, name: str = "answer") -> Any:
        """The values, on the input's index. It is polars for polars input, and pandas for any other."""
        return tables.series(self._rows, self.values, name)

    def to_frame(self) -> Any:
        """The input's columns, then one for each field of the answer (or just `answer`), and `error`.

        A new column whose name is taken gets the suffix `_answer`.
        """
        problems = dict.fromkeys(self.missing, "Not run.") | {at: str(e) for at, e in self.errors.items()}
        columns = [
            *tables.answer_columns(self.values, self._fields),
            ("error", [problems.get(position) for position in range(len(self))]),
        ]
        return tables.frame(self._rows, columns)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<MapResult: {self.progress}>"

    def _repr_html_(self) -> str:
        return f"{glance(self).html}<p>{self.progress}</p>"


class MapError(RunError):
    """A batch ended before its last row. `result` holds the answers that it had by then.

    `reason` is `cancelled`; or that of the rows, if they all failed alike; or `halted`, by the token budget
    or by the fault in `__cause__`.
    """

    result: MapResult  # type: ignore[assignment]

    def __init__(self, message: str, reason: Reason, result: MapResult) -> None:
        super().__init__(message, reason, result)  # type: ignore[arg-type]
