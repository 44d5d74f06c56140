"""This package makes Claude Code an agentcell provider."""

from agentcell_claude._driver import Claude

__all__ = ["Claude"]
