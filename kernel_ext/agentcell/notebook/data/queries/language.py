"""The language of `query_table`. A model reads its classes as the tool's schema."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
TEXT_TESTS = ("contains", "starts_with", "ends_with")
NULL_TESTS = ("is_null", "not_null")
OPERATORS = (*COMPARISONS, "in", "not_in", *TEXT_TESTS, *NULL_TESTS)
FUNCTIONS = ("count", "n_unique", "sum", "mean", "median", "std", "min", "max")

Scalar = str | int | float | bool


def _one_of(choices: tuple[str, ...], description: str) -> Any:
    # Not a Literal, so that a wrong choice is refused by `run_query`, like a wrong column.
    return Field(description=description, json_schema_extra={"enum": list(choices)})


class _StrictModel(BaseModel):
    # A misspelt key that was ignored would give a plausible answer to another question.
    model_config = ConfigDict(extra="forbid")


class Filter(_StrictModel):
    """A test that a row must pass."""

    column: str = Field(description="The column to test.")
    operator: str = _one_of(
        OPERATORS,
        "A missing value (null or NaN) passes only is_null. "
        "contains, starts_with and ends_with take plain text, not a pattern, and are case-sensitive.",
    )
    value: Scalar | list[Scalar] | None = Field(
        default=None,
        description="What to compare with: a list for in and not_in, nothing for is_null and not_null. "
        "Give dates as ISO text, like 2024-03-31 (which is midnight) or 2024-03-31T14:30, "
        "and durations as seconds.",
    )


class Aggregate(_StrictModel):
    """A figure computed for each group, or for all rows. Missing values are skipped."""

    function: str = _one_of(FUNCTIONS, "What to compute.")
    column: str = Field(default="", description="The column to compute it of. Leave it out to count rows.")
    name: str = Field(default="", description="The result's name. Default: like sum_price, or count.")


class Sort(_StrictModel):
    """One key of the order of the result. Missing values come last."""

    column: str = Field(description="A column; in a grouped query, a group_by column or an aggregate's name.")
    descending: bool = Field(default=False, description="Put the largest first.")


class Query(_StrictModel):
    """A read-only question about a table: filter, then group and aggregate, then sort, then limit."""

    columns: list[str] = Field(
        default=[],
        description="The columns to show. Default: all. A pandas index counts as columns. "
        "Give a name that is not text as it is printed, like 2024 or ('price', 'max').",
    )
    filters: list[Filter] = Field(default=[], description="Keep the rows that pass all of these.")
    group_by: list[str] = Field(
        default=[], description="Give a row for each combination of these columns, by default with its count."
    )
    aggregates: list[Aggregate] = Field(
        default=[], description="What to compute for each group or, without group_by, for all rows together."
    )
    sort: list[Sort] = Field(default=[], description="How to order the result, most important key first.")
    limit: int = Field(default=20, ge=0, le=200, description="The most rows to show. All are counted.")
