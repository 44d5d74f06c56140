"""A query's filters as expressions, with each value read as its column's type."""

import operator
import re
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import narwhals as nw
from narwhals.dtypes import DType

from agentcell.notebook.data.queries.language import NULL_TESTS, OPERATORS, TEXT_TESTS, Filter, Scalar
from agentcell.notebook.data.queries.names import ELSEWHERE, refusal
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import clip, listing
from agentcell.notebook.data.text_columns import NUMBER, Disguise

if TYPE_CHECKING:
    from agentcell.notebook.data.tables.table import Table

_COMPARE: dict[str, Callable[[nw.Expr, Any], nw.Expr]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MATCH: dict[str, Callable[[nw.Expr, str], nw.Expr]] = {
    "contains": lambda column, text: column.str.contains(text, literal=True),
    "starts_with": lambda column, text: column.str.starts_with(text),
    "ends_with": lambda column, text: column.str.ends_with(text),
}
_MAX_COMPARED = 200
_MAX_FLOAT32 = 3.4e38


def condition(table: "Table", test: Filter, key: str, dtype: DType, disguise: Disguise | None) -> nw.Expr:
    """Return the expression that is true for the rows that pass a filter.

    Raises:
        ToolError: The operator is unknown, or the value does not suit it or the column.
    """
    column = nw.col(key)
    is_missing = (
        column.is_null() | column.is_nan() if dtype.is_float() and table.has_nan else column.is_null()
    )
    if test.operator not in OPERATORS:
        choices = ", ".join(OPERATORS)
        raise refusal(f"There is no operator {cell(test.operator, 40)}. Use one of: {choices}.", "filters")
    try:
        if test.operator in NULL_TESTS:
            is_meant = test.value in (None, "", []) or _read(_only(test.value), nw.Boolean())
            return is_missing if is_meant == (test.operator == "is_null") else ~is_missing
        if dtype in (nw.String, nw.Categorical) and test.operator not in TEXT_TESTS:
            _check_text(test, disguise)
        # The libraries disagree on whether a missing value is unequal to something.
        return ~is_missing & _test(column, dtype, test, lambda value: table.literal(_read(value, dtype)))
    except (ValueError, OverflowError) as error:
        subject = (
            f"{cell(test.column, 100)} ({clip(str(dtype), 100)}) {test.operator} {cell(test.value, 100)}"
        )
        raise refusal(f"Cannot filter by {subject}: {clip(str(error), 600)}.", "filters") from error


def single_precision(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0]) if abs(number) < _MAX_FLOAT32 else number


def _only(value: Scalar | list[Scalar] | None) -> Scalar:
    if value is None or isinstance(value, list):
        raise ValueError("only in and not_in take a list")
    return value


def _check_text(test: Filter, disguise: Disguise | None) -> None:
    """Refuse to compare as text where the question is about numbers or dates."""
    held = disguise.words if disguise else "text"
    for value in test.value if isinstance(test.value, list) else [test.value]:
        is_number = isinstance(value, int | float)
        if test.operator in ("<", "<=", ">", ">="):
            fits = disguise and isinstance(value, str) and value.isdecimal() and len(value) == disguise.width
            if (disguise or is_number) and not fits:
                raise ValueError(f"it holds {held}, and as text 9 is more than 10. {ELSEWHERE[:-1]}")
        elif held.startswith("mixed") and (is_number or NUMBER.fullmatch(str(value))):
            raise ValueError(f"it is {held}. {ELSEWHERE[:-1]}")
        elif is_number and (type(value) is not int or (disguise and not disguise.is_plain)):
            raise ValueError(f"it holds {held}, so give the value in quotes, just as it is written there")


def _test(column: nw.Expr, dtype: DType, test: Filter, read: Callable[[Scalar], object]) -> nw.Expr:
    name, value = test.operator, test.value
    if value is None:
        raise ValueError("it needs a value; to find missing values use is_null or not_null")
    if dtype in (nw.Categorical, nw.Enum):
        column = column.cast(nw.String)
    if name in {"in", "not_in"}:
        values = [read(each) for each in (value if isinstance(value, list) else [value])]
        found = _among(column, dtype, values)
        return found if name == "in" else ~found
    value = _only(value)
    if name in TEXT_TESTS:
        if dtype not in (nw.String, nw.Categorical, nw.Enum):
            raise ValueError("that operator is for text; use a comparison")
        return _MATCH[name](column, str(value))
    if isinstance(dtype, nw.Enum) and name not in {"==", "!="}:
        return _among(column, dtype, _ranked(list(dtype.categories), name, str(value)))
    return _COMPARE[name](column, read(value))


def _among(column: nw.Expr, dtype: DType, values: list[Any]) -> nw.Expr:
    if dtype.is_integer():
        values = [int(value) for value in values if value % 1 == 0]
    elif dtype.is_float():
        values = [float(value) for value in values]
    if not values:
        return column.is_null()  # Nothing passes: the missing values are excluded as well.
    if dtype.is_temporal() or dtype in (nw.Float32, nw.Decimal):  # `is_in` insists on the same precision.
        if len(values) > _MAX_COMPARED:
            raise ValueError(f"give at most {_MAX_COMPARED} values, or use a range")
        return nw.any_horizontal((column == value for value in values), ignore_nulls=True)
    return column.is_in(values)


def _ranked(categories: list[str], name: str, value: str) -> list[str]:
    """Return the categories that pass a comparison with `value`, in their own order: `low < high`."""
    if value not in categories:
        raise ValueError(f"its categories are {listing([cell(each, 40) for each in categories], 400)}")
    rank = categories.index(value)
    beyond = categories[:rank] if name.startswith("<") else categories[rank + 1 :]
    return [*beyond, value] if name.endswith("=") else beyond


def _read(value: Scalar, dtype: DType) -> object:
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return str(value)
    if dtype == nw.Decimal:
        return Decimal(value if isinstance(value, str) and _number(value) else str(_number(value)))
    if dtype == nw.Float32:
        return single_precision(_number(value))  # The 0.1 that such a column holds.
    if dtype.is_numeric():
        number = _number(value)
        return int(number) if dtype.is_integer() and number % 1 == 0 else number
    if dtype == nw.Boolean:
        if str(value).lower() not in {"true", "false", "1", "0"}:
            raise ValueError("give true or false")
        return str(value).lower() in {"true", "1"}
    if dtype == nw.Duration:
        return timedelta(seconds=_number(value))
    if dtype == nw.Time:
        return time.fromisoformat(str(value))
    if dtype.is_temporal():
        return _moment(str(value), dtype)
    raise ValueError("a column of this type can only be tested with is_null and not_null")


def _number(value: Scalar) -> int | float:
    for kind in (int, float):  # In that order, since a float cannot hold every long identifier.
        try:
            if (number := kind(str(value))) == number:  # NaN is found by is_null.
                return number
        except ValueError:
            continue
    raise ValueError("give a number")


def _moment(text: str, dtype: DType) -> date:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("give a whole date as ISO text, like 2024-03-31 or 2024-03-31T14:30") from None
    if re.search(r"\.\d{6}0*[1-9]", text):
        raise ValueError("give no digits beyond microseconds; use a range")
    zone = dtype.time_zone if isinstance(dtype, nw.Datetime) else None
    if zone is None:
        if moment.tzinfo:
            raise ValueError("the column has no time zone, so give a time without one")
        return moment.date() if dtype == nw.Date and moment.time() == time() else moment
    local = _zone(zone)
    return moment.astimezone(local) if moment.tzinfo else moment.replace(tzinfo=local)


def _zone(name: str) -> Any:
    offset = name.removeprefix("UTC")
    if offset.startswith(("+", "-")):
        return datetime.strptime(offset, "%z").tzinfo
    return ZoneInfo(name) if offset else UTC
