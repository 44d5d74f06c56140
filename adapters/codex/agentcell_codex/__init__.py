"""This package makes Codex an agentcell provider."""

from agentcell_codex._driver import Codex

__all__ = ["Codex"]
