"""The recordings in a saved notebook: those in its outputs, and else the code in its cells' metadata."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from agentcell.errors import ReplayError
from agentcell.notebook.replay.cell_metadata import parse_metadata, prompts_by_hash, undone_in
from agentcell.notebook.replay.recordings import METADATA_KEY, Recording, parse_recording

MAX_NOTEBOOK_BYTES = 500 * 2**20


def read_recordings(path: Path) -> list[Recording]:
    """The recordings in a saved notebook, from top to bottom."""
    try:
        status = path.stat()
        if status.st_size > MAX_NOTEBOOK_BYTES:
            raise ReplayError(f"{path} is over {MAX_NOTEBOOK_BYTES >> 20} MiB. Clear some of its outputs.")
        return _read_recordings(path, status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise ReplayError(
            f"Cannot read the recordings in {path}: {error.strerror}. Correct AGENTCELL_RECORDINGS."
        ) from None


def cell_recordings(cell: Mapping[str, Any], where: str) -> list[Recording]:
    """Those of one cell of a notebook file. Where its outputs lack a turn, that one has only its code."""
    metadata = (output.get("metadata", {}) for output in cell.get("outputs", ()))
    shown = [parse_recording(each[METADATA_KEY], where) for each in metadata if METADATA_KEY in each]
    for recording in shown:
        recording.undone |= recording.id in undone_in(cell.get("metadata", {}).get(METADATA_KEY))
    if shown or METADATA_KEY not in cell.get("metadata", {}):
        return shown
    prompts = prompts_by_hash("".join(cell["source"]))
    recordings = []
    for turn in parse_metadata(cell["metadata"][METADATA_KEY], where).turns:
        if not turn.is_chat and turn.source in prompts:
            recordings.append(recording := turn.as_recording(prompts[turn.source]))
            recording.cell = replace(recording.cell, id=cell.get("id"))
    return recordings


@lru_cache(maxsize=1)
def _read_recordings(path: Path, *_version: int) -> list[Recording]:
    try:
        cells = enumerate(json.loads(path.read_bytes())["cells"], 1)
        return [
            each for number, cell in cells for each in cell_recordings(cell, f"cell {number} of {path.name}")
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ReplayError(f"{path} is not a notebook. Name an .ipynb file as the recordings.") from None
