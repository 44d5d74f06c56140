"""GitHub Copilot CLI as an agentcell provider."""

from agentcell_copilot._driver import Copilot

__all__ = ["Copilot"]
