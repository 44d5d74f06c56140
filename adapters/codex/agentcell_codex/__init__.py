"""Codex as an agentcell provider."""

from agentcell_codex._driver import Codex

__all__ = ["Codex"]
