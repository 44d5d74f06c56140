"""Local coding agents in Jupyter cells, on your live data.

In a notebook: `%load_ext agentcell`, then `%%agent`. In Python: `Agent("claude").run("...")`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentcell.agents.agent import Agent, Runner, Thread
    from agentcell.agents.approvals import ApprovalRequest
    from agentcell.agents.batch.progress import MapProgress
    from agentcell.agents.batch.results.result import MapError, MapResult
    from agentcell.agents.inputs.skills import Skill
    from agentcell.agents.result import Result, RunError, UnsavedTurnError
    from agentcell.agents.stream import Stream
    from agentcell.driver import (
        ApprovalResolved,
        Driver,
        Event,
        ModelChosen,
        Notice,
        PlanUpdated,
        Retrying,
        RunFinished,
        RunStarted,
        TextDelta,
        ThinkingDelta,
        ToolAction,
        ToolCall,
        ToolProgress,
        ToolResult,
        Usage,
        UsageReported,
        UserMessage,
    )
    from agentcell.errors import (
        AgentcellError,
        ApprovalClosedError,
        CredentialError,
        NotInstalledError,
        ReplayError,
        ResumeError,
        SetupError,
        StoreError,
        ThreadBusyError,
        UnknownProviderError,
        UnsupportedProviderError,
        UsageError,
    )
    from agentcell.threads.sql_store import SQLStore
    from agentcell.threads.store import Lease, ThreadInfo, ThreadStore, Turn
    from agentcell.toolsy import ToolError, tool

__all__ = [
    "Agent",
    "AgentcellError",
    "ApprovalClosedError",
    "ApprovalRequest",
    "ApprovalResolved",
    "CredentialError",
    "Driver",
    "Event",
    "Lease",
    "MapError",
    "MapProgress",
    "MapResult",
    "ModelChosen",
    "NotInstalledError",
    "Notice",
    "PlanUpdated",
    "ReplayError",
    "Result",
    "ResumeError",
    "Retrying",
    "RunError",
    "RunFinished",
    "RunStarted",
    "Runner",
    "SQLStore",
    "SetupError",
    "Skill",
    "StoreError",
    "Stream",
    "TextDelta",
    "ThinkingDelta",
    "Thread",
    "ThreadBusyError",
    "ThreadInfo",
    "ThreadStore",
    "ToolAction",
    "ToolCall",
    "ToolError",
    "ToolProgress",
    "ToolResult",
    "Turn",
    "UnknownProviderError",
    "UnsavedTurnError",
    "UnsupportedProviderError",
    "Usage",
    "UsageError",
    "UsageReported",
    "UserMessage",
    "tool",
]

_NAMES_BY_MODULE = {
    "agentcell.agents.agent": ("Agent", "Runner", "Thread"),
    "agentcell.agents.approvals": ("ApprovalRequest",),
    "agentcell.agents.batch.progress": ("MapProgress",),
    "agentcell.agents.batch.results.result": ("MapError", "MapResult"),
    "agentcell.agents.result": ("Result", "RunError", "UnsavedTurnError"),
    "agentcell.agents.inputs.skills": ("Skill",),
    "agentcell.agents.stream": ("Stream",),
    "agentcell.driver": (
        *("ApprovalResolved", "Driver", "Event", "ModelChosen", "Notice"),
        *("PlanUpdated", "Retrying", "RunFinished", "RunStarted", "TextDelta"),
        *("ThinkingDelta", "ToolAction", "ToolCall", "ToolProgress", "ToolResult"),
        *("Usage", "UsageReported", "UserMessage"),
    ),
    "agentcell.errors": (
        *("AgentcellError", "ApprovalClosedError", "CredentialError", "NotInstalledError", "ResumeError"),
        *("SetupError", "StoreError", "ThreadBusyError", "UnknownProviderError", "UnsupportedProviderError"),
        *("ReplayError", "UsageError"),
    ),
    "agentcell.threads.sql_store": ("SQLStore",),
    "agentcell.threads.store": ("Lease", "ThreadInfo", "ThreadStore", "Turn"),
    "agentcell.toolsy": ("ToolError", "tool"),
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def __getattr__(name: str) -> Any:
    """Import a name's module on first use, so that a name costs only the imports that it needs."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'agentcell' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(_MODULE_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext agentcell`."""
    from agentcell.notebook.magics import register

    register(shell)
