"""Known labels, read from what a user holds them in and lined up with a batch's rows.

It refuses where it is in doubt which label is whose, since a wrong match would give a plausible figure.
"""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from pydantic import BaseModel

from agentcell._libraries import is_a
from agentcell.agents.batch.results.tables import ANSWER, field_of
from agentcell.agents.batch.rows import Rows, plain
from agentcell.errors import UsageError

ABSENT: Any = object()
"""What stands for a row that has no label, or no answer. `None` can be an answer."""

Columns = dict[str, list[Any]]
Matches = Sequence[int | None]
"""For each of a batch's rows, the position of its label."""

_BY_POSITION = "To match them by position, pass `truth.to_numpy()` or `truth.to_dict('records')`."


def labels_for(rows: Rows, fields: Sequence[str], truth: Any) -> Columns:
    """Return a label for each row, for each field of the answers that `truth` has."""
    columns = _columns(truth, fields)
    if is_a(truth, "pandas.DataFrame", "pandas.Series"):
        matches = _by_index(rows, truth.index) if rows.library == "pandas" else _unindexed(rows, truth.index)
    else:
        matches = _by_position(rows, len(next(iter(columns.values()))))
    return {
        name: [ABSENT if _is_missing(label) else label for label in _pick(column, matches)]
        for name, column in columns.items()
    }


def answers_for(rows: Rows, fields: Sequence[str], other_rows: Rows, other: Columns) -> Columns:
    """Return another batch's answer to each row, for each field that both have."""
    index, other_index = rows.input_index, other_rows.input_index
    if index is not None and other_index is not None and not index.equals(other_index):
        matches = _look_up(rows, other_index, other_rows.source.index)
    elif rows.input_length == other_rows.input_length:
        numbers = {position: number for number, position in enumerate(other_rows.positions)}
        matches = list(map(numbers.get, rows.positions))
    else:
        raise UsageError(
            f"One result is of a table of {rows.input_length:,} rows and the other of "
            f"{other_rows.input_length:,}, with no index to match them by. Ask both about the same table."
        )
    _refuse_reordered(rows, other_rows, matches)
    return {name: _pick(other[own], matches) for name, own in _pair_names(fields, list(other)).items()}


def _columns(truth: Any, fields: Sequence[str]) -> Columns:
    if is_a(truth, "pandas.DataFrame", "polars.DataFrame"):
        if len(set(truth.columns)) < len(truth.columns):
            raise UsageError("Two columns of the labels have the same name. Rename or drop one.")
        return {name: truth[own].to_list() for name, own in _pair_names(fields, list(truth.columns)).items()}
    if isinstance(truth, str | bytes | Mapping | Set) or not isinstance(truth, Iterable):
        raise UsageError(
            f"compare takes a Series, a frame, a list or another MapResult, not a {type(truth).__name__}."
        )
    is_series = is_a(truth, "pandas.Series", "polars.Series")
    values, title = (truth.to_list(), truth.name) if is_series else (list(truth), None)  # type: ignore[attr-defined]
    names = list(dict.fromkeys(name for value in values for name in _names_in(value))) if fields else []
    if names and title not in fields:
        return {
            name: [field_of(value, own) for value in values]
            for name, own in _pair_names(fields, names).items()
        }
    return dict.fromkeys(_pair_names(fields, [title]), values)


def _names_in(record: Any) -> Iterable[str]:
    if isinstance(record, BaseModel):
        return type(record).model_fields
    if dataclasses.is_dataclass(record):
        return (field.name for field in dataclasses.fields(record))
    return record if isinstance(record, Mapping) else getattr(record, "_fields", ())


def _pair_names(fields: Sequence[str], names: Sequence[Any]) -> dict[str, Any]:
    """Return, by field, the name of its labels. One field and one column of labels need no common name."""
    fields = fields or [ANSWER]
    if common := [name for name in fields if name in names]:
        return {name: name for name in common}
    if len(fields) == len(names) == 1:
        return {fields[0]: names[0]}
    raise UsageError(
        f"The labels are named after none of the answers' fields ({', '.join(fields)}). "
        f"Give a frame with such columns, or a Series such as `truth.rename({fields[0]!r})`."
    )


def _by_position(rows: Rows, count: int) -> Matches:
    if count == len(rows):
        return range(count)
    if count in (rows.input_length, rows.population):
        return rows.positions
    whole = f", of a table of {rows.input_length:,}" * (rows.input_length != len(rows))
    raise UsageError(
        f"There are {count:,} labels for {len(rows):,} rows{whole}. "
        "Give one for each, with None where it is unknown."
    )


def _by_index(rows: Rows, index: Any) -> Matches:
    if index.equals(rows.input_index):
        return rows.positions
    if index.equals(rows.source.index):
        return range(len(rows))
    matches = _look_up(rows, index, index)
    is_numbered = len(index) in (len(rows), rows.input_length) and list(index) == list(range(len(index)))
    asked = rows.source.index if len(index) == len(rows) else rows.input_index
    if is_numbered and not asked.isin(index).all():
        raise UsageError(f"The labels are numbered from 0, and the rows have another index. {_BY_POSITION}")
    return matches


def _look_up(rows: Rows, whole: Any, index: Any) -> Matches:
    """Return where each row's index label stands in `index`, which is a part of `whole`."""
    if not (whole.is_unique and rows.input_index.is_unique):
        raise UsageError(f"The indexes differ and repeat values, so rows cannot be matched. {_BY_POSITION}")
    numbers = {label: number for number, label in enumerate(index)}
    return list(map(numbers.get, rows.source.index))


def _unindexed(rows: Rows, index: Any) -> Matches:
    """Match pandas labels with rows that have no index. Theirs is their position, as in `to_frame`."""
    matches = _by_position(rows, len(index))
    expected = list(rows.positions if len(index) == len(rows) else range(len(index)))
    if list(index) != expected and set(index) == set(expected):
        raise UsageError(
            f"The rows have no index, and that of the labels is shuffled. "
            f"To go by it, sort it. {_BY_POSITION}"
        )
    return matches


def _refuse_reordered(rows: Rows, other: Rows, matches: Matches) -> None:
    """Raise if a row is matched with another, although the other batch has that very row elsewhere."""
    ours, theirs = ([json.dumps(row) for row in each.plain(0, len(each))] for each in (rows, other))
    known = set(theirs)
    for position, text, match in zip(rows.positions, ours, matches, strict=True):
        if match is not None and theirs[match] != text and text in known:
            raise UsageError(
                f"Row {position} stands elsewhere in the other result. Ask about the rows in the same order, "
                "or give both a pandas index that names them."
            )


def _pick(column: list[Any], matches: Matches) -> list[Any]:
    return [ABSENT if at is None else column[at] for at in matches]


def _is_missing(label: object) -> bool:
    try:
        return label is ABSENT or plain(label, []) is None
    except ValueError:
        raise UsageError(f"The label {label!r:.80} is no value that an answer could have.") from None
