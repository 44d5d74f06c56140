"""A batch's progress, as data and as a line of text."""

import sys
from dataclasses import dataclass, field

from agentcell._text import dollars
from agentcell.driver import Usage

_BAR = 20


@dataclass(frozen=True, kw_only=True)
class MapProgress:
    """The counts of a batch at one moment. `str` gives them in a line."""

    total: int
    answered: int = 0
    reused: int = 0
    """Those of the answered rows that were not sent: their answer was in the store, or an equal row's."""
    failed: int = 0
    usage: Usage = field(default_factory=Usage)
    """What this call has consumed, failed attempts included."""
    seconds: float = 0
    waiting: str = ""
    """Why it runs more slowly than it was asked to, if it does."""
    scripted: bool = False
    """Whether the model is a `ScriptedModel`."""

    @property
    def done(self) -> int:
        return self.answered + self.failed

    @property
    def tokens(self) -> int:
        return self.usage.input_tokens + self.usage.output_tokens

    @property
    def rate(self) -> float:
        """The number of rows that finish in a second, counting only those that were sent."""
        return (self.done - self.reused) / self.seconds if self.seconds else 0

    @property
    def seconds_left(self) -> float | None:
        return (self.total - self.done) / self.rate if self.rate else None

    def __str__(self) -> str:
        label = ["scripted model"] * self.scripted
        return " · ".join([f"{self.done:,}/{self.total:,} rows", *facts(self), *label])


def facts(progress: MapProgress) -> list[str]:
    """Return the short facts that are shown beside a progress bar."""
    rate, left, cost = progress.rate, progress.seconds_left, progress.usage.cost
    possible = [
        progress.reused and f"{progress.reused:,} reused",
        progress.failed and f"{progress.failed:,} failed",
        rate and (f"{rate:,.1f} rows/s" if rate >= 1 else f"{rate * 60:.1f} rows/min"),
        progress.tokens and f"{progress.tokens:,} tokens",
        cost and dollars(cost),
        left and f"{duration(left)} left",
        progress.waiting,
    ]
    return [str(fact) for fact in possible if fact]


class TextBar:
    """A progress bar on one line of stderr, in a terminal or a notebook."""

    def __init__(self) -> None:
        self._line = ""

    def __call__(self, progress: MapProgress) -> None:
        filled = _BAR * progress.done // progress.total if progress.total else _BAR
        line = f"[{'#' * filled:{_BAR}}] {progress}".ljust(len(self._line))
        if line != self._line:
            self._line = line
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._line:
            print(file=sys.stderr)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
