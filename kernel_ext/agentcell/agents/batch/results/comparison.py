"""The agreement of a batch's answers with known labels, field by field."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, time
from decimal import Decimal
from html import escape
from statistics import NormalDist
from typing import Any, NamedTuple

from agentcell.agents.batch.results.labels import ABSENT, Columns
from agentcell.agents.batch.results.tables import library_of
from agentcell.agents.batch.rows import Rows, plain
from agentcell.errors import UsageError

_Z = NormalDist().inv_cdf(0.975)
_MAX_CLASSES = 1000
_COUNTS = ("compared", "agreed", "unanswered", "unlabelled")


class _Pair(NamedTuple):
    """A row's label and its answer, each in the form that is compared."""

    number: int
    truth: Any
    answer: Any


class _Composite(str):
    """A list or a record, as JSON."""


class Agreement:
    """How one field's answers agree with its labels.

    Attributes:
        compared: The rows that have both an answer and a label. The figures are of these alone.
        agreed: Those of them whose answer equals the label.
        unanswered: The rows that have a label, but failed or never ran.
        unlabelled: The rows that have no label.
    """

    def __init__(self, name: str, rows: Rows, labels: list[Any], answers: list[Any]) -> None:
        self._name = name
        self._rows = rows
        self._pairs = [
            _Pair(number, _comparable(label), _comparable(answer))
            for number, (label, answer) in enumerate(zip(labels, answers, strict=True))
            if label is not ABSENT and answer is not ABSENT
        ]
        self.compared = len(self._pairs)
        self.agreed = sum(pair.truth == pair.answer for pair in self._pairs)
        self.unlabelled = sum(label is ABSENT for label in labels)
        self.unanswered = len(labels) - self.unlabelled - self.compared
        self._refuse_other_types()

    @property
    def accuracy(self) -> float:
        """The share of the compared rows that agree. NaN if there is none."""
        return self.agreed / self.compared if self.compared else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval of the accuracy. It holds for the table if the rows are a random sample."""
        count, share = self.compared, self.accuracy
        if not count:
            return math.nan, math.nan
        middle = self.agreed + _Z**2 / 2
        reach = _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4)
        low, high = ((middle + sign * reach) / (count + _Z**2) for sign in (-1, 1))
        return max(0.0, low), min(1.0, high)

    @property
    def confusion(self) -> Any:
        """A frame of counts, with a row for each label and a column for each answer, in the same order."""
        counts = Counter((pair.truth, pair.answer) for pair in self._pairs)
        classes = sorted(dict.fromkeys(each for pair in counts for each in pair), key=_order)
        if len(classes) > _MAX_CLASSES:
            raise UsageError(
                f"{self._name} has over {_MAX_CLASSES:,} different values. Look at `differences`."
            )
        cells, library = (
            [[counts[row, column] for column in classes] for row in classes],
            library_of(self._rows),
        )
        if self._rows.library != "polars":
            index = library.Index(classes, object)
            return library.DataFrame(cells, index.rename("truth"), index.rename("answer"))
        names = list(map(str, classes))
        lines = [[name, *line] for name, line in zip(names, cells, strict=True)]
        return library.DataFrame(lines, ["truth \\ answer", *names], orient="row")

    def __str__(self) -> str:
        low, high = self.interval
        share = f"{self.accuracy:.1%} agree (95% interval {low:.1%} to {high:.1%}), " * bool(self.compared)
        left_out = [
            f", {count:,} {why}"
            for count, why in ((self.unanswered, "with no answer"), (self.unlabelled, "with no label"))
            if count
        ]
        return f"{self._name}: {share}{self.agreed:,} of {self.compared:,} rows{''.join(left_out)}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def _refuse_other_types(self) -> None:
        """Raise if no label could equal any answer, as with `"1"` and `1`. That is no accuracy of zero."""
        known = [pair for pair in self._pairs if pair.truth is not None and pair.answer is not None]
        kinds = {_kind(pair.truth) for pair in known}
        if known and all(pair.truth != pair.answer and _kind(pair.answer) not in kinds for pair in known):
            raise UsageError(
                f"The labels of {self._name} are like {known[0].truth!r:.40}, and its answers like "
                f"{known[0].answer!r:.40}. Convert the labels, or ask with an output= of their type."
            )


class Comparison(Mapping[str, Agreement]):
    """The `Agreement` of each field that has labels, by its name. `MapResult.compare` makes it."""

    def __init__(self, rows: Rows, labels: Columns, answers: Columns) -> None:
        self._rows = rows
        self._fields = {name: Agreement(name, rows, labels[name], answers[name]) for name in labels}
        if all(each.unlabelled == len(rows) for each in self._fields.values()):
            raise UsageError("No row has a label. Check that the labels have the index of the rows.")

    def __getitem__(self, field: str) -> Agreement:
        return self._fields[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def to_frame(self) -> Any:
        """Return a row for each field: its accuracy, the interval's `low` and `high`, and the counts."""
        lines = [
            {"field": name, "accuracy": each.accuracy, "low": each.interval[0], "high": each.interval[1]}
            | {count: getattr(each, count) for count in _COUNTS}
            for name, each in self.items()
        ]
        table = library_of(self._rows).DataFrame(lines)
        return table if self._rows.library == "polars" else table.set_index("field")

    @property
    def differences(self) -> Any:
        """A frame of the answers that differ: `position` in the input, `row`, `field`, `truth` and `answer`.

        With pandas, it is on the rows' index.
        """
        rows, library = self._rows, library_of(self._rows)
        found = ((pair, name) for name, each in self.items() for pair in each._pairs)
        differing = sorted(
            (each for each in found if each[0].truth != each[0].answer), key=lambda x: x[0].number
        )
        numbers, contents = [pair.number for pair, _ in differing], rows.plain(0, len(rows))
        columns: dict[str, Any] = {
            "position": [rows.positions[number] for number in numbers],
            "row": [_comparable(contents[number]) for number in numbers],
            "field": [name for _, name in differing],
            "truth": [pair.truth for pair, _ in differing],
            "answer": [pair.answer for pair, _ in differing],
        }
        if rows.library == "polars":
            return library.DataFrame(columns, strict=False)
        table = library.DataFrame(columns, dtype=object).astype({"position": int})
        return table.set_axis(rows.source.index[numbers] if rows.library else columns["position"])

    def __repr__(self) -> str:
        return "\n".join(map(str, self.values()))

    def _repr_html_(self) -> str:
        return "".join(f"<p>{escape(str(each))}</p>" for each in self.values())


def _comparable(value: Any) -> object:
    """Return a number, a text or `None`, which is equal for values that mean the same in any library."""
    if isinstance(value, Decimal):
        value = float(value)
    elif isinstance(value, datetime) and value.time() == time() and not value.tzinfo:
        value = value.date()  # pandas holds a day as its midnight.
    elif isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    simple = plain(value, [])
    if isinstance(simple, list | dict):
        return _Composite(json.dumps(simple, ensure_ascii=False, sort_keys=True))
    return simple.strip() if isinstance(simple, str) else simple


def _kind(value: object) -> tuple[bool, bool]:
    return isinstance(value, str), isinstance(value, _Composite)


def _order(value: Any) -> tuple[bool, bool, Any]:
    return value is None, isinstance(value, str), value
