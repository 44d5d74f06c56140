"""Claude Code as an agentcell provider."""

from agentcell_claude._driver import Claude

__all__ = ["Claude"]
