"""What an agent is told about a notebook's values, in plain functions that need no kernel.

`source.py` is the protocol for a kind of value, and `descriptions.py` lists the kinds. Their libraries are
never imported: a value of theirs can only exist once the user has imported them.
"""

from agentcell.notebook.data.changes import Snapshot
from agentcell.notebook.data.descriptions import describe, description, run_query, source_of, summary
from agentcell.notebook.data.digests.files import file_version
from agentcell.notebook.data.digests.legacy import digest
from agentcell.notebook.data.digests.values import version_of
from agentcell.notebook.data.digests.versions import MISSING, UNKNOWN, compare_versions
from agentcell.notebook.data.figures import figure_png, is_figure
from agentcell.notebook.data.kinds import is_data
from agentcell.notebook.data.pictures.bundles import UNDRAWN, bundle_parts
from agentcell.notebook.data.pictures.values import is_visual, visual_parts
from agentcell.notebook.data.queries.language import Query

__all__ = [
    "MISSING",
    "UNDRAWN",
    "UNKNOWN",
    "Query",
    "Snapshot",
    "bundle_parts",
    "compare_versions",
    "describe",
    "description",
    "digest",
    "figure_png",
    "file_version",
    "is_data",
    "is_figure",
    "is_visual",
    "run_query",
    "source_of",
    "summary",
    "version_of",
    "visual_parts",
]
