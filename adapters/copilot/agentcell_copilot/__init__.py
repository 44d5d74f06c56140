"""The provider for GitHub Copilot CLI."""

from agentcell_copilot._driver import Copilot

__all__ = ["Copilot"]
