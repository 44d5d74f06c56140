"""A user's table, in a form that is safe to query.

The engine only ever sees columns called `c0`, `c1` and so on. So a label may be any value or appear twice,
and a name from the model is never read as a pattern, as polars would read `*` or `^a.*$`.
"""

import difflib
import sys
from collections.abc import Iterable, Sequence
from typing import Any, cast

import narwhals as nw

from agentcell._libraries import is_a
from agentcell.notebook.data.columns import columns_of, names_of, values_of
from agentcell.notebook.data.kinds import LAZY, PANDAS, POLARS
from agentcell.notebook.data.queries.pandas_types import UnfitColumnError, typed
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import listing
from agentcell.notebook.data.text_columns import SAMPLE, Disguise, disguise_of
from agentcell.toolsy import ToolError

ROW = "row"
ELSEWHERE = "Convert it and compute in Python instead."


def refusal(message: str, *fixable: str) -> ToolError:
    """Return an error that the model can mend by changing the named fields of its query."""
    return ToolError(message, code="VALIDATION_FAILED", fixable=fixable)


def find(name: str, names: Sequence[str], field: str) -> int:
    """Return the position of a name, which may be given clipped as a description showed it.

    Raises:
        ToolError: There is no such name. The message lists those there are, the closest first.
    """
    if name in names:
        return names.index(name)
    if name.endswith("..."):
        found = [position for position, other in enumerate(names) if other.startswith(name[:-3])]
        if len(found) == 1:
            return found[0]
    twins = [other for other in names if other.rpartition("#")[0] == name]
    if name and len(twins) > 1:
        raise refusal(f"Several columns are called {cell(name, 100)}. Choose from: {_list(twins)}.", field)
    close = difflib.get_close_matches(name[:100], [other for other in names[:5000] if len(other) < 200])
    hint = f" Did you mean {cell(close[0], 100)}?" if close else ""
    raise refusal(
        f"In {field}: there is no column {cell(name, 100)}.{hint} There are: {_list(names)}.", field
    )


def _list(names: Sequence[str]) -> str:
    return listing([cell(name, 100) for name in names], 1500) or "none"


class Source:
    """The columns of a table, by the names that a query uses."""

    def __init__(self, table: Any) -> None:
        self._table = table
        self._columns = columns_of(table)
        self.names = names_of(self._columns)
        self.keys = [f"c{position}" for position in range(len(self.names))]
        self._mixtures: dict[str, str] = {}

    def key(self, name: str, field: str) -> str:
        """Return what the engine calls the column that a query names in one of its fields."""
        return self.keys[find(name, self.names, field)]

    def disguise(self, key: str, frame: nw.LazyFrame[Any]) -> Disguise | None:
        """What a column of a `frame` really holds, if it is text only in its type."""
        if mixture := self._mixtures.get(key):
            return Disguise(mixture)
        if frame.collect_schema()[key] not in (nw.String, nw.Categorical):
            return None
        column = frame.select(key)
        if is_a(self._table, LAZY):
            sample = column.drop_nulls().head(SAMPLE).collect()[key]
        else:
            sample = (whole := column.collect()[key]).gather_every(max(1, len(whole) // SAMPLE))
        return disguise_of(values_of(sample.to_native()))

    def frame(self, computed: Iterable[str], shown: Iterable[str], *, numbered: bool) -> nw.LazyFrame[Any]:
        """Return a frame of only these columns, which shares their data.

        Args:
            computed: The keys of the columns to test, group or sort. In these, NaN becomes null.
            shown: The keys of the columns that are only shown, and so are left as they are.
            numbered: Whether to add the position of each row, under the key `ROW`.
        """
        computed = set(computed)
        keys = sorted({*computed, *shown})
        if is_a(self._table, LAZY):
            native = self._table.select(**{key: sys.modules["polars"].nth(int(key[1:])) for key in keys})
            frame = cast(
                "nw.LazyFrame[Any]", nw.from_native(native.with_row_index(ROW) if numbered else native)
            )
        else:
            eager = nw.from_native(self._eager(keys, computed), eager_only=True)
            frame = (eager.with_row_index(ROW) if numbered else eager).lazy()
        if frame.implementation.is_pandas():
            return frame
        schema = frame.collect_schema()
        floats = [nw.col(key).fill_nan(None) for key in computed if schema[key].is_float()]
        return frame.with_columns(floats) if floats else frame

    def _eager(self, keys: list[str], computed: set[str]) -> Any:
        columns = {key: self._columns[int(key[1:])].read() for key in keys}
        if is_a(self._table, *POLARS):
            return sys.modules["polars"].DataFrame(columns)
        if not is_a(self._table, *PANDAS):
            return sys.modules["pyarrow"].table(columns)
        for key, series in columns.items():
            try:
                fit, self._mixtures[key] = typed(series) if key in computed else (series, "")
            except UnfitColumnError as error:
                raise refusal(f"{cell(self.names[int(key[1:])], 100)} has {error}. {ELSEWHERE}") from None
            columns[key] = fit.reset_index(drop=True)
        return sys.modules["pandas"].DataFrame(columns, copy=False)
