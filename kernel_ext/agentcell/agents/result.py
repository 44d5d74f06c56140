"""The result of a run, the errors that carry one, and the hook by which IPython shows our objects."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agentcell.agents.plain_text import summary
from agentcell.agents.transcript import Transcript
from agentcell.driver import Reason, Usage
from agentcell.errors import AgentcellError, StoreError


class Displayed:
    """A base class for objects that IPython shows. It imports the notebook layer only when it is shown."""

    def _ipython_display_(self) -> None:
        importlib.import_module("agentcell.notebook.displays").show(self)


@dataclass(frozen=True)
class Service:
    """Something that a run was attached to. `location` is a program, a URL or a folder."""

    kind: Literal["provider", "workspace", "tools", "mcp", "skill"]
    name: str
    location: str = ""


@dataclass(frozen=True)
class Raw:
    """All that the provider process wrote during the run, with secrets masked. It is never stored."""

    stdout: str = ""
    stderr: str = ""


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Displayed):
    """A run's outcome. A failed run has one too, as `RunError.result`."""

    id: str
    """The run's id. In a thread it is also the id of the turn."""
    provider: str
    boundary: str
    value: Any = None
    """The validated answer, if the call had `output=`."""
    transcript: Transcript
    raw: Raw = field(default_factory=Raw)
    services: tuple[Service, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The agent's last message."""
        return self.transcript.text

    @property
    def summary(self) -> str:
        """The run in one line: its tools, its usage and its time."""
        return summary(self.transcript)

    @property
    def usage(self) -> Usage | None:
        """The tokens and the cost, or `None` if the provider reported none."""
        return self.transcript.usage

    @property
    def model(self) -> str | None:
        return self.transcript.model

    def __repr__(self) -> str:
        value = "" if self.value is None else f", value={self.value!r}"
        return f"Result(text={self.text!r}{value}, summary={self.summary!r})"


class RunError(AgentcellError):
    """The error of a run that failed. `reason` says how, and `result` holds what there was by then."""

    def __init__(self, message: str, reason: Reason, result: Result) -> None:
        super().__init__(message, reason, result)  # All of them, so that it can be pickled.
        self.reason: Reason = reason
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


class UnsavedTurnError(StoreError):
    """The error of a good turn that the store could not take. `result` holds it; the thread did not move."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])
