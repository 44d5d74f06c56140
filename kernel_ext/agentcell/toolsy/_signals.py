"""Progress, actions and signals: what a tool can say besides its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ._checks import strings
from ._manifest import Completion


@dataclass(frozen=True, slots=True)
class Progress:
    """A report of how far a tool's work has come.

    A handler yields it, with a `total` of None when that is not known.
    """

    done: float
    total: float | None = None
    message: str = ""


@dataclass(frozen=True, slots=True)
class UIAction:
    """A request that the host's interface do something. A handler yields it, and the call goes on."""

    action: str
    payload: Any = None


class Signal(Exception):  # noqa: N818 - Like StopIteration, it is not an error.
    """An exception that ends a call without failing it."""

    _completion: ClassVar[Completion] = "continue"


class Pause(Signal):
    """A signal that ends the call and has the host wait for a person.

    A handler raises it, and the person is offered `choices`. With `multiple`, they may choose several.
    """

    def __init__(
        self, reason: str = "", *, choices: Sequence[str] = ("Continue",), multiple: bool = False
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.choices = strings(choices)
        self.multiple = bool(multiple)


class Yield(Signal):
    """A signal that ends the call and the agent's turn, early and successfully. A handler raises it."""

    _completion = "silent_yield"

    def __init__(self, result: Any = None) -> None:
        super().__init__(result)
        self.result = result


class Halt(Signal):
    """A signal that ends the call and stops the agent. A handler raises it."""

    _completion = "halt"

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
