"""What a tool can say besides its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ._checks import strings
from ._manifest import Completion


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

    _completion: ClassVar[Completion] = "continue"


class Pause(Signal):
    """Raise this to end the call and have the host wait for a person, who is offered `choices`."""

    def __init__(self, reason: str = "", *, choices: Sequence[str] = ("Continue",)) -> None:
        super().__init__(reason)
        self.reason = reason
        self.choices = strings(choices)


class Yield(Signal):
    """Raise this to end the call, and the agent's turn, early and successfully."""

    _completion = "silent_yield"

    def __init__(self, result: Any = None) -> None:
        super().__init__(result)
        self.result = result


class Halt(Signal):
    """Raise this to end the call and stop the agent."""

    _completion = "halt"

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
