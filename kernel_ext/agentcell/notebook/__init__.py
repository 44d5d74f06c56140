"""agentcell in IPython and Jupyter. `%load_ext agentcell` gives the magics, and `Chat` is a widget."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcell.notebook.chat import Chat

__all__ = ["Chat"]


def __getattr__(name: str) -> Any:
    if name != "Chat":
        raise AttributeError(f"module 'agentcell.notebook' has no attribute {name!r}")
    from agentcell.notebook.chat import Chat

    return Chat
