"""Checks of the numbers and names that a caller gives when setting something up."""

from collections.abc import Iterable
from typing import TypeVar

from agentcell.errors import UsageError

N = TypeVar("N", int, float)


def at_least(least: int, value: N, name: str) -> N:
    if not value >= least:  # Written so that NaN fails too.
        raise UsageError(f"{name} must be {least} or more, not {value}.")
    return value


def strings(given: Iterable[str]) -> tuple[str, ...]:
    """Collect strings, taking a bare one for itself rather than for its letters."""
    return (given,) if isinstance(given, str) else tuple(given)
