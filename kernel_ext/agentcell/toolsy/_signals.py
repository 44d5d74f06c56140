"""What a tool can say besides its result."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Progress:
    """Yield this to say how far the work has come. `total` is None when it is not known."""

    done: float
    total: float | None = None
    message: str = ""


@dataclass(frozen=True, slots=True)
class UIAction:
    """Yield this to ask the host's interface to do something. The call goes on."""

    action: str
    payload: Any = None


class Signal(Exception):  # noqa: N818 - Like StopIteration, it is not an error.
    """Ends a call without failing it."""


class Pause(Signal):
    """Raise this to end the call and have the host wait for a person."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = reason


class Yield(Signal):
    """Raise this to end the call, and the agent's turn, early and successfully."""

    def __init__(self, result: Any = None) -> None:
        super().__init__(result)
        self.result = result


class Halt(Signal):
    """Raise this to end the call and stop the agent."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
