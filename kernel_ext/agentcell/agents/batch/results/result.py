"""The result of a batch: `MapResult`, or `MapError` if it ends early.

It also turns the answers into a short preview in text and HTML.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import Any, NoReturn

from pydantic_core import to_json

from agentcell._text import encodable
from agentcell.agents.batch.progress import MapProgress
from agentcell.agents.batch.results.comparison import Comparison
from agentcell.agents.batch.results.estimate import Estimate
from agentcell.agents.batch.results.labels import ABSENT, Columns, answers_for, labels_for
from agentcell.agents.batch.results.tables import answer_columns, frame_beside, series_beside
from agentcell.agents.batch.rows import Rows
from agentcell.agents.result import RunError
from agentcell.driver import Part, Reason, Usage

_FIRST_ROWS = 8
_FIRST_FAILURES = 3
_CELL_CHARACTERS = 48
_ERROR_CHARACTERS = 300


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
    estimate: Estimate | None = None
    """With `sample=`, what the whole table would take. `None` if no row of the sample was ever measured."""
    _rows: Rows
    _fields: Sequence[str]

    @property
    def usage(self) -> Usage:
        """What this call consumed. Answers from the store count nothing."""
        return self.progress.usage

    def to_series(self, name: str = "answer") -> Any:
        """Return the values, on the input's index.

        It is polars for polars input, and pandas for any other.
        """
        return series_beside(self._rows, self.values, name)

    def to_frame(self) -> Any:
        """Return the input's columns, then one for each field of the answer (or just `answer`), and `error`.

        A new column whose name is taken gets the suffix `_answer`.
        """
        problems = dict.fromkeys(self.missing, "Not run.") | {at: str(e) for at, e in self.errors.items()}
        columns = [
            *answer_columns(self.values, self._fields),
            ("error", [problems.get(position) for position in range(len(self))]),
        ]
        return frame_beside(self._rows, columns)

    def compare(self, truth: Any) -> Comparison:
        """Return how the answers agree with known labels, for each field that has some.

        Args:
            truth: A Series, a frame whose columns are named after fields, a list, or another `MapResult`.
                pandas labels are matched with pandas rows by index, and all others by position.

        Raises:
            UsageError: It is not clear which label belongs to which row or field.
        """
        if isinstance(truth, MapResult):
            labels = answers_for(self._rows, self._fields, truth._rows, truth._answers())
        else:
            labels = labels_for(self._rows, self._fields, truth)
        return Comparison(self._rows, labels, self._answers())

    def _answers(self) -> Columns:
        lacking = {*self.errors, *self.missing}
        return {
            name: [ABSENT if position in lacking else value for position, value in enumerate(values)]
            for name, values in answer_columns(self.values, self._fields)
        }

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> NoReturn:
        """Refuse. Without this, `table["label"] = result` would put the whole result into every row."""
        raise TypeError(
            "A MapResult is no column. Use its .to_series(), or .to_frame(), or the list .values."
        )

    def __repr__(self) -> str:
        return " ".join(filter(None, [f"<MapResult: {self.progress}>", estimate_text(self)]))

    def _repr_html_(self) -> str:
        lines = filter(None, [str(self.progress), estimate_text(self)])
        return preview(self).html + "".join(f"<p>{escape(line)}</p>" for line in lines)


class MapError(RunError):
    """The error of a batch that ended before its last row.

    `result` holds the answers that it had by then.

    `reason` is `cancelled`; or that of the rows, if they all failed alike; or `halted`, by the token budget
    or by the fault in `__cause__`.
    """

    result: MapResult  # type: ignore[assignment]

    def __init__(self, message: str, reason: Reason, result: MapResult) -> None:
        super().__init__(message, reason, result)  # type: ignore[arg-type]


def estimate_text(result: MapResult) -> str:
    """Return what a sample says of the whole table. It is empty for any other batch."""
    if result.estimate:
        return str(result.estimate)
    if result._rows.is_sample and result.progress.reused and not result.missing:
        return "There is no estimate, since no row was answered anew. Take a larger sample."
    return ""


def preview(result: MapResult) -> Part:
    """Return the first rows and the first failures, as text and as a table."""
    positions = sorted({*range(min(_FIRST_ROWS, len(result))), *islice(result.errors, _FIRST_FAILURES)})
    columns = answer_columns([result.values[position] for position in positions], result._fields)
    head = ["", "row", *(name for name, _ in columns)]
    lines = []
    for number, position in enumerate(positions):
        (row,) = result._rows.plain(position, position + 1)
        shown = " · ".join(map(_text, row.values())) if isinstance(row, dict) else _text(row)
        if position in result.errors:
            answer = [_cut(f"Failed: {result.errors[position]}", _ERROR_CHARACTERS)]
        else:
            answer = [_cut(_text(cells[number]), _CELL_CHARACTERS) for _, cells in columns]
        lines.append([str(result._rows.positions[position]), _cut(shown, _CELL_CHARACTERS), *answer])
    text = "\n".join(" | ".join(line).strip() for line in [head, *lines])
    body = "".join(_table_row("td", line, len(head)) for line in lines)
    return Part(
        text, html=f"<table><thead>{_table_row('th', head, len(head))}</thead><tbody>{body}</tbody></table>"
    )


def _table_row(tag: str, cells: Sequence[str], width: int) -> str:
    """Return one row of an HTML table. The last cell takes the room of any that are missing."""
    *first, last = map(escape, cells)
    others = "".join(f"<{tag}>{cell}</{tag}>" for cell in first)
    return f'<tr>{others}<{tag} colspan="{width - len(first)}">{last}</{tag}></tr>'


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return encodable(value or "")
    try:
        return to_json(value, fallback=repr).decode().strip('"')
    except ValueError:  # It holds a lone surrogate.
        return repr(value)


def _cut(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
