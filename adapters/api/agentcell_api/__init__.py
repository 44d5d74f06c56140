"""The adapter for any model's API, with no CLI."""

from agentcell_api._driver import API

__all__ = ["API"]
