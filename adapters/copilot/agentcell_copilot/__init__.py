"""This package makes GitHub Copilot CLI an agentcell provider."""

from agentcell_copilot._driver import Copilot

__all__ = ["Copilot"]
