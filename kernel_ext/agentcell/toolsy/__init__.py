"""A typed tool runtime: functions become tools, and sessions call them under policies and middleware."""

from ._background import background
from ._call import Call, CallContext
from ._chunks import Chunk, Outcome
from ._env import RunEnv
from ._errors import ToolError
from ._extractor import Extractor
from ._manifest import Manifest, ManifestSet
from ._pipeline import Middleware, Policy, Proceed
from ._registry import Registry, RegistryBuilder
from ._session import Session
from ._signals import Halt, Pause, Progress, UIAction, Yield
from ._state import StateCodec
from ._text import truncate
from ._tool import Tool, tool

__all__ = [
    "Call",
    "CallContext",
    "Chunk",
    "Extractor",
    "Halt",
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
    "UIAction",
    "Yield",
    "background",
    "tool",
    "truncate",
]
