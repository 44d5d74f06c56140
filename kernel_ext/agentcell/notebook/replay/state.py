"""What the replays and the traced steps of one kernel have to know of each other."""

from dataclasses import dataclass, field


@dataclass
class ReplayState:
    """The state of one kernel's replays."""

    stale: set[str] = field(default_factory=set)
    """The ids of the turns whose latest replay marked their answer as stale."""
