"""The notices that say that an answer may not fit what stands beside it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from agentcell.driver import Notice

Label = Literal["stale", "differs", "code only", "undone"]


@dataclass(frozen=True, kw_only=True)
class Mark(Notice):
    """A notice whose `label` the run's header shows too. It is never stored: each replay finds it anew.

    Any lines after its first are a diff of the recorded result and the present one.
    """

    label: Label = "stale"


def labels(entries: Iterable[object]) -> list[Label]:
    return list(dict.fromkeys(entry.label for entry in entries if isinstance(entry, Mark)))
