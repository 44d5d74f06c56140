"""The rows of a batch, read from its input and each turned into JSON."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Mapping, Set
from datetime import date, time
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agentcell._libraries import is_a
from agentcell._text import encodable
from agentcell.errors import UsageError

Library = Literal["pandas", "polars"]

_EXACT_INTEGERS = 2**53


class Rows:
    """The input of a batch: a list, a Series or a frame, cut to `limit`.

    A table's data is not copied.
    """

    def __init__(self, source: Any, limit: int | None) -> None:
        self.library: Library | None = None
        self.is_frame = is_a(source, "pandas.DataFrame", "polars.DataFrame")
        if is_a(source, "pandas.DataFrame", "pandas.Series"):
            self.library, self.source = "pandas", source.iloc[:limit]
        elif is_a(source, "polars.DataFrame", "polars.Series"):
            self.library, self.source = "polars", source[:limit]
        else:
            self.source = _listed(source, limit)
        if self.is_frame and len(set(map(str, source.columns))) < len(source.columns):
            raise UsageError("Two columns have the same name, so a row cannot hold both. Rename or drop one.")

    def __len__(self) -> int:
        return len(self.source)

    def texts(self, start: int, stop: int) -> list[str]:
        """Return a range of rows as JSON.

        The index is left out, so a row that moves is still the same row.
        """
        texts = []
        for position, row in enumerate(self._cut(start, stop), start):
            try:
                texts.append(_json(row))
            except (ValueError, RecursionError) as error:
                advice = "Leave that value out, or turn it into text."
                raise UsageError(f"Row {position} cannot be sent as JSON ({error}). {advice}") from None
        return texts

    def _cut(self, start: int, stop: int) -> Iterable[object]:
        part = (self.source.iloc if self.library == "pandas" else self.source)[start:stop]
        if not self.is_frame:
            return list(part.to_list() if self.library else part)
        if self.library == "polars":
            return list(part.to_dicts())
        columns = {name: column.to_list() for name, column in part.items()}
        return [{name: cells[number] for name, cells in columns.items()} for number in range(len(part))]


def _listed(source: object, limit: int | None) -> list[object]:
    if is_a(source, "polars.LazyFrame"):
        raise UsageError("A lazy frame has no rows yet. Call collect() on it.")
    if isinstance(source, str | bytes | Mapping | set | frozenset) or not isinstance(source, Iterable):
        raise UsageError(
            f"A {type(source).__name__} has no rows. Give a list, a Series, or a pandas or polars frame."
        )
    return list(islice(source, limit))


def _json(row: object) -> str:
    text = json.dumps(_plain(row), ensure_ascii=False)
    return encodable(text).replace("</", r"<\/")  # So no cell can close the tag that the row stands in.


def _plain(value: Any) -> object:
    """Convert a value to JSON's types, in the same way whichever library holds it."""
    if isinstance(value, str):
        return value
    if is_a(value, "numpy.generic", "numpy.ndarray"):  # At a finer unit, times would become bare numbers.
        kind = value.dtype.kind
        return _plain((value.astype(f"{kind}8[us]") if kind in "mM" else value).tolist())
    if isinstance(value, float):
        return _number(value)
    if isinstance(value, BaseModel):
        return _plain(value.model_dump(mode="json"))
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, list | tuple):
        return _plain(value._asdict()) if hasattr(value, "_asdict") else list(map(_plain, value))
    return _scalar(value)


def _number(value: float) -> object:
    if not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    # One missing cell turns a column of integers into floats, and that must not change the other rows.
    return int(value) if value.is_integer() and abs(value) < _EXACT_INTEGERS else value


def _scalar(value: Any) -> object:
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if is_a(value, "pandas.Period", "pandas.Interval"):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return _plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    return to_jsonable_python(value)
