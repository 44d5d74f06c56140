"""A test kit for agents, tools and notebooks, which runs real providers on a scripted model."""

from agentcell.testing._model import ScriptedModel
from agentcell.testing._script import Call, Hold, HTTPError, ModelRequest, Think

__all__ = ["Call", "HTTPError", "Hold", "ModelRequest", "ScriptedModel", "Think"]
