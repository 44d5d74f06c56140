"""The conversion of a notebook, which the command, the File menu and Keep as code all go through."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nbformat.validator import iter_validate

from agentcell._text import encodable
from agentcell.errors import UsageError
from agentcell.notebook.export.blocks import to_blocks
from agentcell.notebook.export.cells import move_turns_to_their_calls, read_cells
from agentcell.notebook.export.on_copies import UNAPPROVED
from agentcell.notebook.export.plain_notebook import write_notebook
from agentcell.notebook.export.report import write_report
from agentcell.notebook.export.results import one_cell
from agentcell.notebook.export.script import script_blocks, write_script
from agentcell.notebook.export.set_up import without_set_up
from agentcell.notebook.export.source import comment, without_timing


class Export(NamedTuple):
    """The text of an export, and the notes in it that whoever exports should hear of."""

    text: str
    notes: list[str]


def convert(notebook: object, to: str, name: str) -> Export:
    """A notebook's JSON as a `script`, a `notebook` or a `report`. `name` is its file's name."""
    valid = _validated(notebook, name)
    cells = read_cells(valid, name)
    move_turns_to_their_calls(cells)
    blocks = to_blocks(cells)
    if to == "script":
        blocks = list(script_blocks(list(without_set_up(blocks))))
        text = write_script(blocks, name)
    elif to == "notebook":
        blocks = list(without_set_up(blocks))
        text = write_notebook(blocks, valid)
    else:
        text = write_report(blocks, name)
    notes = [f"Cell {block.cell}: {block.text}" for block in blocks if block.kind == "note"]
    if to != "report" and any(UNAPPROVED in block.text for block in blocks):
        notes.append(
            "Some steps ran in a boundary, with no approval. Here they have none, so read them first."
        )
    return Export(encodable(text), list(dict.fromkeys(notes)))


def code_of_last_cell(notebook: object) -> str:
    """The code that Keep as code makes of a notebook's last cell. Those above it define its tools."""
    cells = read_cells(_validated(notebook, "the notebook"), "the notebook")
    blocks = [block for block in to_blocks(cells) if block.cell == len(cells)]
    notes = [comment(block.text) for block in blocks if block.kind == "note"]
    code = one_cell([block.text for block in blocks if block.kind in ("code", "step")])
    code = code.replace(
        UNAPPROVED, "The agent ran this on copies, with no approval. Here it has your variables."
    )
    return "\n".join([*notes, without_timing(code).text]) if notes else code  # `%%` must begin a cell.


def _validated(notebook: object, name: str) -> Mapping[str, Any]:
    if not (isinstance(notebook, dict) and "nbformat" in notebook):
        raise UsageError(f"{name} is not a notebook. Name an .ipynb file.")
    if notebook["nbformat"] != 4:
        raise UsageError(f"{name} is not in version 4 of the notebook format. Save it in JupyterLab first.")
    # Ids and keys that the format does not know are no reason to refuse what Jupyter opens.
    errors = iter_validate(notebook, version=4, version_minor=4, relax_add_props=True)  # type: ignore[no-untyped-call]
    try:
        error = next(errors, None)
    except TypeError:  # nbformat's own report fails on a kind of cell or output that is not a text.
        raise UsageError(f"{name} is damaged. Open and save it in JupyterLab.") from None
    if error:
        path = list(error.absolute_path)
        where = f"Cell {int(path[1]) + 1} of {name}" if path[:1] == ["cells"] and path[1:] else name
        raise UsageError(f"{where} is damaged: {error.message[-200:]}. Open and save it in JupyterLab.")
    return notebook
