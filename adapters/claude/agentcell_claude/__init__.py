"""The provider for Claude Code."""

from agentcell_claude._driver import Claude

__all__ = ["Claude"]
