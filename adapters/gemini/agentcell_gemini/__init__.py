"""This package makes Gemini CLI an agentcell provider."""

from agentcell_gemini._driver import Gemini

__all__ = ["Gemini"]
