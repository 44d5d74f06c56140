"""Test agents, tools and notebooks without a model: real provider CLIs, and scripted answers."""

from agentcell.testing._model import ScriptedModel
from agentcell.testing._script import Call, Hold, HTTPError, ModelRequest, Think

__all__ = ["Call", "HTTPError", "Hold", "ModelRequest", "ScriptedModel", "Think"]
