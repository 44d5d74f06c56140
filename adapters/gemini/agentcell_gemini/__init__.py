"""The provider for Gemini CLI."""

from agentcell_gemini._driver import Gemini

__all__ = ["Gemini"]
