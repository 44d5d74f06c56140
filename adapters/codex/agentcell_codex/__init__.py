"""The provider for Codex."""

from agentcell_codex._driver import Codex

__all__ = ["Codex"]
