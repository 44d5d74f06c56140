"""A typed tool runtime.

Functions become tools, and sessions call them under policies and middleware.
"""

from ._background import background
from ._call import Call, CallContext
from ._chunks import Chunk, Outcome
from ._env import RunEnv
from ._errors import ToolError
from ._extractor import Extractor
from ._history import dump_history, load_history
from ._idempotency import Idempotency
from ._manifest import Manifest, ManifestSet
from ._mcp import MCPTools
from ._middleware import Budget, Logging, Truncation
from ._parser import CallParser
from ._pipeline import Middleware, Policy, Proceed
from ._registry import Registry, RegistryBuilder
from ._session import Session
from ._signals import Halt, Pause, Progress, UIAction, Yield
from ._state import StateCodec
from ._text import truncate
from ._tool import Tool, tool

__all__ = [
    "Budget",
    "Call",
    "CallContext",
    "CallParser",
    "Chunk",
    "Extractor",
    "Halt",
    "Idempotency",
    "Logging",
    "MCPTools",
    "Manifest",
    "ManifestSet",
    "Middleware",
    "Outcome",
    "Pause",
    "Policy",
    "Proceed",
    "Progress",
    "Registry",
    "RegistryBuilder",
    "RunEnv",
    "Session",
    "StateCodec",
    "Tool",
    "ToolError",
    "Truncation",
    "UIAction",
    "Yield",
    "background",
    "dump_history",
    "load_history",
    "tool",
    "truncate",
]
