"""Where agentcell keeps its own files."""

import os
from pathlib import Path

from platformdirs import user_data_path


def state_folder() -> Path:
    """`AGENTCELL_HOME`, else the user's data directory. It may not exist yet."""
    named = os.environ.get("AGENTCELL_HOME", "").strip()
    return Path(named).expanduser().absolute() if named else user_data_path("agentcell", appauthor=False)
