"""The provider for any agent that speaks the Agent Client Protocol.

`ACP` is the driver. `Session` and `Turn` are the translation, for an adapter that knows one agent better.
"""

from agentcell_acp._driver import ACP
from agentcell_acp._session import Session
from agentcell_acp._turn import Turn

__all__ = ["ACP", "Session", "Turn"]
