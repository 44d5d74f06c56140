"""The tools through which an agent reads and changes the notebook's cells."""
# ruff: noqa: D417 - The model reads these docstrings, and `env` is not one of its arguments.

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from agentcell._text import cut_middle
from agentcell.agents.toolbox import Card
from agentcell.driver import Part, diff_preview
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.kernel.lab_bridge import NotebookPage, PageCell
from agentcell.notebook.views.html import PROPOSAL
from agentcell.toolsy import RunEnv, Tool, UIAction, tool

_SOURCE_CHARACTERS = 8000
_PAGE_CHARACTERS = 25_000
_TO_COPY = "This front end cannot change cells, so the text was shown to the user, to copy."


@tool(read_only=True)
def read_cells(env: RunEnv, first: int = 1) -> str:
    """Read the user's notebook as it is now: each cell's id, source and output.

    Args:
        first: The number of the cell to begin at. A long notebook takes several calls.
    """
    page = env.require(NotebookPage)
    if page.is_open:
        told, cells = [], [_tell(cell, is_own=cell.id == page.cell) for cell in page.cells()]
    else:
        told = ["The notebook cannot be read here. These cells have run, in this order."]
        cells = [f"\n{source}" for source in env.require(Kernel).shell.history_manager.input_hist_raw[1:]]
    first, room = max(first, 1), _PAGE_CHARACTERS
    for number, cell in enumerate(cells[first - 1 :], first):
        told.append(f"── cell {number}{cut_middle(cell, _SOURCE_CHARACTERS)}")
        if (room := room - len(told[-1])) < _SOURCE_CHARACTERS and number < len(cells):
            told.append(f"There are {len(cells)} cells. Go on with first={number + 1}.")
            break
    return "\n\n".join(told) or f"There are only {len(cells)} cells."


def _tell(cell: PageCell, *, is_own: bool) -> str:
    heading = f", {cell.kind}, id {cell.id}{', which you are answering' * is_own}"
    return f"{heading}\n{cell.source}" + (f"\n── its output\n{cell.output}" if cell.output else "")


@tool
def insert_cell(
    source: str, env: RunEnv, kind: Literal["code", "markdown"] = "code", after: str = ""
) -> Iterator[str | UIAction]:
    """Add a cell to the notebook, for the user to keep. It is not run.

    Args:
        source: Its text.
        kind: Its type.
        after: The id of the cell that it follows. By default it follows the cell that you are answering.
    """
    if (page := env.require(NotebookPage)).is_open:
        yield f"Added, with the id {page.insert(source, kind, after or None)}."
    else:
        yield from (UIAction(PROPOSAL, source), _TO_COPY)


@tool
def edit_cell(id: str, old: str, new: str, env: RunEnv) -> Iterator[str | UIAction]:
    """Replace some lines of a cell. It is not run.

    Args:
        id: The cell's id, from read_cells.
        old: Whole lines that stand in the cell exactly once.
        new: What takes their place.
    """
    if (page := env.require(NotebookPage)).is_open:
        page.edit(id, _lines(old), _lines(new))
        yield "Changed."
    else:
        yield from (UIAction(PROPOSAL, new), _TO_COPY)


def offered(page: NotebookPage) -> list[Tool[..., Any]]:
    """The cell tools. Without the extension they only show text, and so need no approval."""
    return [
        read_cells,
        *(each.replace(requires_confirmation=page.is_open) for each in (insert_cell, edit_cell)),
    ]


def _insertion(arguments: Mapping[str, Any]) -> Part:
    return Part(
        str(arguments.get("source", "")),
        "text/plain" if arguments.get("kind") == "markdown" else "text/x-python",
    )


def _lines(text: str) -> list[str]:
    """The lines that a diff of this text shows."""
    return text.removesuffix("\n").split("\n") if text else []


def _edit(arguments: Mapping[str, Any]) -> Part:
    id, old, new = (str(arguments.get(name, "")) for name in ("id", "old", "new"))
    return diff_preview(f"cell {id}", old, new)


def cards(page: NotebookPage) -> dict[str, Card]:
    """The cards of the tools that change cells. Nobody is shown a diff that does not fit its cell."""

    def verify(call: Mapping[str, Any]) -> None:
        page.edit(call["id"], _lines(call["old"]), _lines(call["new"]), dry_run=True)

    return {"insert_cell": Card("Add a cell", _insertion), "edit_cell": Card("Change a cell", _edit, verify)}
