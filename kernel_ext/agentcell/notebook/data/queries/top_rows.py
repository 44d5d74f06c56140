"""The first rows of a pandas frame in some order, found without sorting all of it."""

from collections.abc import Callable, Mapping
from typing import Any


def top_rows(directions: Mapping[str, bool], limit: int) -> Callable[[Any], Any]:
    """Return the function that finds them. Ties keep their order, and missing values come last.

    It refers to nothing of ours, so that it also runs on a Dask worker that lacks agentcell.
    """
    keys, ascending = list(directions), [not descending for descending in directions.values()]

    def find(frame: Any) -> Any:
        if not keys:
            return frame.head(limit)
        first = frame[keys[0]]
        if first.dtype.kind in ("iuf" if type(first.dtype).__name__ == "ArrowDtype" else "iufmM"):
            best = (first.nsmallest if ascending[0] else first.nlargest)(limit).dropna()
            if len(best) == limit:
                passes = first <= best.iloc[-1] if ascending[0] else first >= best.iloc[-1]
                frame = frame.take(passes.fillna(False).to_numpy(bool).nonzero()[0])
        return frame.sort_values(keys, ascending=ascending, kind="stable", na_position="last").head(limit)

    return find
