"""The view of a notebook that the extension gives with its greeting: just what a conversation needs of it."""

from typing import Any, Literal

from pydantic import BaseModel


class ShownTurn(BaseModel):
    """What identifies a recording in a cell's outputs."""

    id: str
    key: str
    call: int
    prompt: str
    context: str | None = None
    visible: bool = False
    """Whether its answer can be read there. Else the page only holds it, as while the cell is queued."""


class CellView(BaseModel):
    """One cell. Only one that may have turns has more than its id."""

    id: str
    source: str = ""
    metadata: Any = None
    """Its `agentcell` entry without the steps. It comes from a file, and is checked where it is read."""
    shown: list[ShownTurn] = []
    pending: bool = False


class PageView(BaseModel):
    """A notebook, as of one cell's run."""

    path: str
    notebook: str
    """The id in its metadata, or the one that it gets with its first turn."""
    cells: list[CellView]
    batch: bool = False
    """Whether the cell was queued with others, as by Run All."""
    replay: Literal["never", "code"] | None = None
    """The mode that a button has asked for."""


class SavedCell(BaseModel):
    """A cell's whole recordings and metadata, as they came from a file."""

    recordings: list[Any] = []
    metadata: Any = None
