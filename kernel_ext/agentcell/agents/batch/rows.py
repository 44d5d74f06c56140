"""The rows of a batch, read from its input and each turned into JSON."""

import dataclasses
import heapq
import json
import math
import random
import sys
from collections.abc import Iterable, Mapping, Sequence, Set, Sized
from contextlib import suppress
from datetime import date, time
from itertools import islice
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agentcell._libraries import is_a
from agentcell._text import encodable
from agentcell.agents.batch.images import RowImage, is_image
from agentcell.agents.inputs.images import ImageError
from agentcell.errors import UsageError

Library = Literal["pandas", "polars"]

_EXACT_INTEGERS = 2**53
_MAX_IMAGES = 20
_SAMPLE_SEED = 0
_SPECIMENS = 32


class Row(NamedTuple):
    """One row as JSON, in which `"<image 1>"` stands for the first of its images."""

    text: str
    images: tuple[RowImage, ...] = ()

    @property
    def content(self) -> str:
        """A text that equal rows share. It goes into the keys of stored answers."""
        return "\n".join([self.text, *(image.digest for image in self.images)])


class Rows:
    """The input of a batch: a list, a Series or a frame, cut to `limit`, or a `sample` of that.

    A table's data is not copied, except for a sample's.

    Attributes:
        source: The rows that are asked about.
        positions: Where each of them stands in the input.
        population: The number of rows from which a sample is drawn.
        input_length: The number of rows before `limit`, as far as that is known.
        input_index: The index of a pandas input, before `limit`.
    """

    def __init__(self, source: Any, limit: int | None, sample: int | None = None) -> None:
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
        self._unsampled = self.source
        self.population = len(self.source)
        self.input_length = len(source) if isinstance(source, Sized) else self.population
        self.input_index: Any = source.index if self.library == "pandas" else None
        self.is_sample = sample is not None
        self.positions: Sequence[int] = range(self.population)
        if sample is not None and sample < self.population:
            self.positions = _draw(sample, self.population)
            self.source = self._take(self.positions)

    def __len__(self) -> int:
        return len(self.source)

    def read(self, start: int, stop: int) -> list[Row]:
        """Return a range of rows. With images this blocks.

        The index is left out, so a row that moves is still the same row.
        """
        rows = []
        for position, row in zip(self.positions[start:stop], self._cut(start, stop), strict=True):
            images: list[Any] = []
            try:
                text = _json(row, images)
                if len(images) > _MAX_IMAGES:
                    raise UsageError(
                        f"Row {position} holds over {_MAX_IMAGES} images. Spread them over rows."
                    )
                rows.append(Row(text, tuple(map(RowImage, images))))
            except ImageError as error:
                advice = "Correct it, or to send only a file's name, turn the Path into text."
                raise UsageError(f"Row {position} cannot be sent. {error}. {advice}") from None
            except UsageError:
                raise
            except (ValueError, RecursionError) as error:
                advice = "Leave that value out, or turn it into text."
                raise UsageError(f"Row {position} cannot be sent as JSON ({error}). {advice}") from None
        return rows

    def plain(self, start: int, stop: int) -> list[object]:
        """Return a range of rows in JSON's types, without reading their images."""
        return [plain(row, []) for row in self._cut(start, stop)]

    def count_empty(self) -> int:
        """Return the number of rows in which every value is missing."""
        if not self.library:
            return sum(row is None for row in self.source)
        table = self.source if self.is_frame else self.source.to_frame()
        if self.library == "pandas":
            return int(table.isna().all(axis=1).sum())
        return int(table.filter(*(column.is_null() for column in table)).height)

    def specimens(self) -> list[Row]:
        """Return a few rows that stand for the table, whatever the sample's size. With images this blocks."""
        few, found = Rows(self._unsampled, None, _SPECIMENS), []
        for number in range(len(few)):
            with suppress(UsageError):  # A row outside the sample need not be fit to send.
                found += few.read(number, number + 1)
        return found

    def _take(self, positions: Sequence[int]) -> Any:
        if not self.library:
            return [self.source[position] for position in positions]
        return (self.source.iloc if self.library == "pandas" else self.source)[positions]

    def _cut(self, start: int, stop: int) -> Iterable[object]:
        part = (self.source.iloc if self.library == "pandas" else self.source)[start:stop]
        if not self.is_frame:
            return list(part.to_list() if self.library else part)
        if self.library == "polars":
            return list(part.to_dicts())
        columns = {name: column.to_list() for name, column in part.items()}
        return [{name: cells[number] for name, cells in columns.items()} for number in range(len(part))]


def _draw(count: int, population: int) -> list[int]:
    """Return the positions of a random sample, in order.

    Each position draws a lot, so a larger sample holds a smaller one, and added rows displace few.
    """
    lot = random.Random(_SAMPLE_SEED).random
    return sorted(heapq.nsmallest(count, range(population), key=lambda _: lot()))


def _listed(source: object, limit: int | None) -> list[object]:
    if is_a(source, "polars.LazyFrame"):
        raise UsageError("A lazy frame has no rows yet. Call collect() on it.")
    if isinstance(source, str | bytes | Mapping | set | frozenset) or not isinstance(source, Iterable):
        raise UsageError(
            f"A {type(source).__name__} has no rows. Give a list, a Series, or a pandas or polars frame."
        )
    return list(islice(source, limit))


def _json(row: object, images: list[Any]) -> str:
    text = json.dumps(plain(row, images), ensure_ascii=False)
    return encodable(text).replace("</", r"<\/")  # So no cell can close the tag that the row stands in.


def plain(value: Any, images: list[Any]) -> object:
    """Convert a value to JSON's types, in the same way whichever library holds it.

    Each image in it is appended to `images`, and leaves its number behind.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return _number(float(value))
    if isinstance(value, Mapping):
        return {str(name): plain(item, images) for name, item in value.items()}
    if isinstance(value, Set):
        return sorted((plain(item, images) for item in sorted(value, key=repr)), key=repr)
    if (content := _unpacked(value)) is not value:
        return plain(content, images)
    if isinstance(value, list | tuple):
        return [plain(item, images) for item in value]
    if is_image(value):
        images.append(value)
        return f"<image {len(images)}>"
    return _scalar(value)


def _unpacked(value: Any) -> object:
    """Return an array or a record as Python's own containers, and any other value as it is."""
    if is_a(value, "numpy.generic", "numpy.ndarray"):  # At a finer unit, times would become bare numbers.
        kind = value.dtype.kind
        return (value.astype(f"{kind}8[us]") if kind in "mM" else value).tolist()
    if isinstance(value, bytearray | memoryview):  # As a database's driver may give an image.
        return bytes(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="python" if _holds_image(value) else "json")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else value


def _holds_image(value: object) -> bool:
    if isinstance(value, BaseModel | Mapping):
        return any(map(_holds_image, dict(value).values()))
    return any(map(_holds_image, value)) if isinstance(value, list | tuple) else is_image(value)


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
    return to_jsonable_python(value)
