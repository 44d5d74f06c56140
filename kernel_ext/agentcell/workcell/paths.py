"""The places where agentcell keeps its own files, and where Jupyter keeps its keys."""

import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_data_path


def state_folder() -> Path:
    """Return `AGENTCELL_HOME`, or else the user's data directory. It may not exist yet."""
    named = os.environ.get("AGENTCELL_HOME", "").strip()
    return Path(named).expanduser().absolute() if named else user_data_path("agentcell", appauthor=False)


def private_paths() -> Iterator[Path]:
    """Yield the paths that no agent may see: logins, threads, and the keys to running code in a kernel."""
    yield state_folder()
    yield from (Path(value) for flag, value in itertools.pairwise(sys.argv) if flag == "-f")
    if runtime := os.environ.get("JUPYTER_RUNTIME_DIR"):
        yield Path(runtime)
    elif data := os.environ.get("JUPYTER_DATA_DIR"):
        yield Path(data, "runtime")
    else:
        yield Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "jupyter", "runtime")
