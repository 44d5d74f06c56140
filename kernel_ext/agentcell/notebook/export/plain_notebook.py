"""A notebook of ordinary cells, with each prompt and answer as Markdown."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agentcell.notebook.export.blocks import Block
from agentcell.notebook.views.markdown import defuse

_LABELS = {"prompt": "Prompt", "answer": "Recorded answer", "note": "Note"}


def write_notebook(blocks: Sequence[Block], original: Mapping[str, Any]) -> str:
    cells: list[dict[str, Any]] = []
    ids = {block.node.get("id") for block in blocks if block.node}
    new_ids = (id for number in range(1, 2 * len(blocks) + 2) if (id := f"exported-{number}") not in ids)
    for block in blocks:
        if block.kind == "step" and not block.text and cells and cells[-1]["cell_type"] == "code":
            cells[-1]["outputs"] += _outputs(block)
            continue
        cell = _cell(block)
        cells.append(cell if "id" in cell else {**cell, "id": next(new_ids)})
    metadata = _without_ours(original["metadata"])
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def _cell(block: Block) -> dict[str, Any]:
    text = _markdown(block) if block.kind in _LABELS else block.text
    cell = {"cell_type": "code" if block.is_code else "markdown", "metadata": {}, **(block.node or {})}
    cell |= {"source": text.splitlines(keepends=True), "metadata": _without_ours(cell["metadata"])}
    return {"execution_count": None, **cell, "outputs": list(_outputs(block))} if block.is_code else cell


def _markdown(block: Block) -> str:
    """A prompt or a note is a quotation. No text brings HTML or an image with it."""
    label, text = f"**{_LABELS[block.kind]}:**", defuse(block.text)
    if block.kind == "answer":
        is_json = text.startswith(("{", "[")) and text.endswith(("}", "]")) and "`" not in block.text
        return f"{label}\n\n```json\n{block.text}\n```" if is_json else f"{label}\n\n{text}"
    quoted = "\n".join(f"> {line}".rstrip() for line in block.text.splitlines())
    return f"> {label}\n>\n{defuse(quoted)}"


def _outputs(block: Block) -> Iterator[dict[str, Any]]:
    for output in block.outputs:
        yield {**output, "metadata": _without_ours(output["metadata"])} if "metadata" in output else output


def _without_ours(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in metadata.items() if not key.startswith("agentcell") and key != "trusted"
    }
