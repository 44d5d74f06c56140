"""The columns that a query names, and the errors by which a query is refused."""

import difflib
from collections.abc import Sequence

from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import listing
from agentcell.toolsy import ToolError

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
