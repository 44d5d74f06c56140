"""The rows that answer a query, as a text table."""

import math
from collections.abc import Iterable, Iterator

from agentcell._text import plural
from agentcell.notebook.data.queries.filters import single_precision
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import LIMIT, fitting, grid

MAX_ROWS = 200
MAX_COLUMNS = 60
_ROOM = LIMIT - 600  # The rest is for the count, and for notes.


def cells(values: Iterable[object], *, is_single: bool = False, rounded: bool = False) -> Iterator[str]:
    """Write a column's values. `is_single` is for floats of single precision."""
    for value in values:
        if value is None or type(value).__name__ in {"NAType", "NaTType"}:
            yield "null"
        elif not isinstance(value, float):
            yield cell(value, 200)
        elif is_single:
            yield str(_as_written(value))
        else:
            yield str(_rounded(value) if rounded and math.isfinite(value) else value)


def layout(columns: list[list[str]], total: int | None, width: int) -> str:
    """Lay out columns that begin with their names. A `total` of None means more rows than they have."""
    count = f"More than {len(columns[0]) - 1:,} rows" if total is None else plural(total, "row")
    # Columns give way until the heading and a few rows fit; after that, rows do.
    while len(columns) > 1 and sum(len(line) + 1 for line in grid(each[:4] for each in columns)) > _ROOM:
        columns.pop()
    lines = fitting(grid(columns), _ROOM)
    heading = count + f", showing the first {len(lines) - 1}" * (total is None or len(lines) <= total)
    if len(columns) < width:
        lines.append(f"{plural(width - len(columns), 'more column')} left out: choose with `columns`.")
    return "\n".join([heading, *lines])


def _rounded(value: float) -> float:
    """Without the last digits, which would make a replay look different. Units and cents always stay."""
    return float(f"{value:.13g}") if abs(value) < 1e10 else round(value, 3)


def _as_written(value: float) -> float:
    """The shortest number that is this one in single precision."""
    shorter = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((each for each in shorter if single_precision(each) == value), value)
