"""The tools through which an agent reads and changes the notebook's cells."""
# ruff: noqa: D417 - The model reads these docstrings, and `env` is not one of its arguments.

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from agentcell._text import cut_middle
from agentcell.agents.toolbox import Card
from agentcell.driver import Part, diff_preview
from agentcell.notebook.kernel.info import CellRef, Kernel
from agentcell.notebook.kernel.lab_bridge import LabBridge, PageCell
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
    page, own = env.require(LabBridge), env.require(CellRef).id
    if page.is_open:
        told, cells = [], [_tell(cell, is_own=cell.id == own) for cell in page.cells()]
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
    if (page := env.require(LabBridge)).is_open:
        yield f"Added, with the id {page.insert(source, kind, after or env.require(CellRef).id)}."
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
    if (page := env.require(LabBridge)).is_open:
        page.edit(id, old, new)
        yield "Changed."
    else:
        yield from (UIAction(PROPOSAL, new), _TO_COPY)


def offered(page: LabBridge) -> list[Tool[..., Any]]:
    """Text that is only shown changes nothing, and so needs no approval."""
    return [
        read_cells,
        *(each.replace(requires_confirmation=page.is_open) for each in (insert_cell, edit_cell)),
    ]


def _insertion(arguments: Mapping[str, Any]) -> Part:
    return Part(
        str(arguments.get("source", "")),
        "text/plain" if arguments.get("kind") == "markdown" else "text/x-python",
    )


def _edit(arguments: Mapping[str, Any]) -> Part:
    id, old, new = (str(arguments.get(name, "")) for name in ("id", "old", "new"))
    return diff_preview(f"cell {id}", f"{old}\n", f"{new}\n")


CARDS = {"insert_cell": Card("Add a cell", _insertion), "edit_cell": Card("Change a cell", _edit)}
