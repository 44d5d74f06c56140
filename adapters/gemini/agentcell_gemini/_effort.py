"""The thinking level for each effort. Gemini CLI takes one only from its settings."""

from agentcell.driver import Message

EFFORTS = ("minimal", "low", "medium", "high")
_BASE = "chat-base-3"
"""The CLI's name for the settings that all its models with thinking levels inherit."""
_FAMILIES = ("gemini-3", "gemma-4")


def model_configs(effort: str) -> Message:
    """Return the `modelConfigs` of the CLI's settings."""
    config = {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": effort.upper()}}}
    return {"customOverrides": [{"match": {"model": _BASE}, "modelConfig": config}]}


def has_levels(model: str) -> bool:
    return model.startswith(_FAMILIES)
