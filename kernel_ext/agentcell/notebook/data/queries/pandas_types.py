"""The types in which a query computes on pandas' columns. A conversion that would lose a value is refused."""

import sys
from datetime import date
from decimal import Decimal
from typing import Any

from agentcell.notebook.data.text_columns import mixture_of

_NUMBERS = {"floating", "mixed-integer-float", "decimal"}
_IN_ORDER_AS_TEXT = {"string", "empty", "time", "bytes"}


class UnfitColumnError(ValueError):
    """The error for a column that no type holds exactly. Its message is what the column has."""


def typed(series: Any) -> tuple[Any, str]:
    """Return a column in a type that the engine knows, and what it held if that has become mere text."""
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, pandas.PeriodDtype):
        return series.dt.to_timestamp(), ""
    if isinstance(dtype, pandas.SparseDtype):
        return typed(series.sparse.to_dense())
    if isinstance(dtype, pandas.ArrowDtype):  # There a NaN is not missing, and a date compares as a date.
        usual = "datetime64[ms]" if dtype.type is date else dtype.numpy_dtype if dtype.kind == "f" else dtype
        return series.astype(usual), ""
    if isinstance(dtype, pandas.IntervalDtype):
        return _categories(series.astype("category").cat.as_ordered())
    if isinstance(dtype, pandas.CategoricalDtype):
        return _categories(series)
    if dtype == "float16":
        raise UnfitColumnError("numbers of half precision")
    return _objects(series) if dtype == "object" else (series, "")


def _categories(series: Any) -> tuple[Any, str]:
    """Only ordered categories have an order of their own. Any others are in that of their values."""
    categories = series.cat.categories
    common = sys.modules["pandas"].api.types.infer_dtype(categories)
    if series.cat.ordered and (common in ("string", "interval") or not categories.is_monotonic_increasing):
        return series.cat.rename_categories(str), ""
    if common in ("string", "interval"):
        in_order = series.cat.reorder_categories(categories.sort_values(), ordered=common == "interval")
        return in_order.cat.rename_categories(str), ""
    if common == "integer":  # Not by way of floats, which a missing value would bring.
        return _objects(series.cat.rename_categories(categories.astype(object)).astype(object))
    return typed(series.astype(object if common == "boolean" else categories.dtype))


def _objects(series: Any) -> tuple[Any, str]:
    pandas = sys.modules["pandas"]
    common = pandas.api.types.infer_dtype(series)
    if common in ("integer", "integer-na"):
        try:
            return series.astype("Int64"), ""
        except (OverflowError, TypeError, ValueError):
            raise UnfitColumnError("integers of over 64 bits") from None
    if common in _NUMBERS:
        numbers = series.where(series.notna(), None).astype("float64")
        exact = (
            (each for each in series.dropna() if not isinstance(each, float)) if common != "floating" else ()
        )
        if any(Decimal(repr(float(each))) != Decimal(str(each)) for each in exact):
            raise UnfitColumnError("numbers with more digits than a float holds")
        return numbers, ""
    if common in ("date", "datetime", "datetime64"):
        return pandas.to_datetime(series), ""
    if common in ("timedelta", "timedelta64"):
        return pandas.to_timedelta(series), ""
    if common == "boolean":
        return series.astype("boolean"), ""
    texts = series.astype("string")
    if common in _IN_ORDER_AS_TEXT:
        return texts, ""
    mixture = mixture_of(series)
    if mixture and texts.nunique() != series.dropna().map(repr).nunique():
        raise UnfitColumnError(f"values that are {mixture}, of which some differ only in their type")
    return texts, mixture or "Python objects"
