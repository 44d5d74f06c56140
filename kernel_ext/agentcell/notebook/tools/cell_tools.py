"""The tools through which an agent reads and changes the notebook's cells."""
# ruff: noqa: D417 - The model reads these docstrings, and `env` is not one of its arguments.

from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import Any, Literal

from agentcell._text import cut_middle, plural
from agentcell.agents.toolbox import Card
from agentcell.driver import Part, diff_preview
from agentcell.notebook.data import bundle_parts
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.kernel.lab_bridge import NotebookPage, PageCell
from agentcell.notebook.views.html import PROPOSAL
from agentcell.toolsy import Chunk, RunEnv, Tool, UIAction, tool

_SOURCE_CHARACTERS = 8000
_PAGE_CHARACTERS = 20_000
_MAX_DISPLAYS = 6
_DISPLAY_CHARACTERS = 1400
_TO_COPY = "This front end cannot change cells, so the text was shown to the user, to copy."


@tool(read_only=True)
def read_cells(env: RunEnv, first: int = 1, last: int | None = None) -> Iterator[Chunk]:
    """Read the user's notebook as it is now: each cell's id, source and output, with its images and charts.

    Args:
        first: The number of the cell to begin at. A long notebook takes several calls.
        last: The number of the cell to end at.
    """
    page, parts = env.require(NotebookPage), []
    if page.is_open:
        cells = page.cells()
        texts = [_tell(cell, is_own=cell.id == page.cell) for cell in cells]
    else:
        parts.append(Part("The notebook cannot be read here. These cells have run, in this order."))
        cells, history = [], env.require(Kernel).shell.history_manager.input_hist_raw
        texts = [f"\n{source}" for source in history[1:]]
    told, ending = _page_of(texts, max(first, 1), len(texts) if last is None else min(last, len(texts)))
    chosen = _nearest_displays(cells, told, page.cell)
    for number, text in told.items():
        parts.append(Part(text))
        if cells:
            parts += _displays(page, cells[number - 1], number, chosen.get(number, range(0)))
    for is_image, group in groupby([*parts, *ending], key=lambda part: bool(part.data)):
        if is_image:
            yield from (Chunk(part.data, part.mime) for part in group)
        else:
            yield Chunk("\n\n".join(part.text for part in group))


def _page_of(texts: list[str], first: int, last: int) -> tuple[dict[int, str], list[Part]]:
    """As many cells as fit in one result, by their numbers, and what to say of the rest."""
    told, room = {}, _PAGE_CHARACTERS
    for number in range(first, last + 1):
        told[number] = f"── cell {number}{cut_middle(texts[number - 1], _SOURCE_CHARACTERS)}"
        if (room := room - len(told[number])) < _SOURCE_CHARACTERS and number < last:
            return told, [Part(f"There are {len(texts)} cells. Go on with first={number + 1}.")]
    return told, [] if told else [Part(f"There are only {len(texts)} cells, and none in that range.")]


def _nearest_displays(cells: list[PageCell], numbers: Collection[int], own: str | None) -> dict[int, range]:
    """Which displays of which cells to send: those just above the run's own cell, and then those below."""
    here = next((number for number, cell in enumerate(cells, 1) if cell.id == own), len(cells))
    chosen, room = {}, _MAX_DISPLAYS
    for number in sorted(numbers if cells else (), key=lambda number: (number > here, abs(here - number))):
        count = cells[number - 1].displays
        chosen[number] = range(max(0, count - room), count)
        room -= len(chosen[number])
    return chosen


def _displays(page: NotebookPage, cell: PageCell, number: int, chosen: range) -> Iterator[Part]:
    if left_out := cell.displays - len(chosen):
        how = "" if len(chosen) == _MAX_DISPLAYS else f": read with first={number}, last={number}"
        yield Part(f"[{plural(left_out, 'display')} left out{how}]")
    for index in chosen:
        bundle = page.display(cell.id, index)
        for part in bundle_parts(bundle) if bundle else [Part("[A display is too large to read.]")]:
            yield part if part.data else Part(cut_middle(part.text, _DISPLAY_CHARACTERS))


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


def _edit_title(arguments: Mapping[str, Any]) -> str:
    """The first line that it writes, or else removes. A cell's id tells a person nothing."""
    return str(arguments.get("new") or arguments.get("old", "")).strip().partition("\n")[0]


def cards(page: NotebookPage) -> dict[str, Card]:
    """The cards of the tools that change cells. Nobody is shown a diff that does not fit its cell."""

    def verify(call: Mapping[str, Any]) -> None:
        page.edit(call["id"], _lines(call["old"]), _lines(call["new"]), dry_run=True)

    return {
        "insert_cell": Card("Add a cell", _insertion),
        "edit_cell": Card("Change a cell", _edit, verify, summary=_edit_title),
    }
