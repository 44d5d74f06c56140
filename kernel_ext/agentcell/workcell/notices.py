"""What a boundary has to tell the person: where it is weaker than they may think, and what it refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentcell.driver import Notice
from agentcell.workcell.network.hosts import Address
from agentcell.workcell.plan import Plan

MAX_REFUSALS = 8
"""Of one turn: a command that tries every port must not bury the answer."""


class Notices:
    """Those of one process. What comes up between turns is told at the start of the next."""

    def __init__(self, plan: Plan) -> None:
        self._setting = plan.boundary.text
        self._waiting = list(map(Notice, _weaknesses(plan)))
        self._publish: Callable[[Notice], None] = self._waiting.append
        self._refused: set[Address] = set()

    @contextmanager
    def told_to(self, publish: Callable[[Notice], None]) -> Iterator[None]:
        """For the length of a turn."""
        while self._waiting:
            publish(self._waiting.pop(0))
        self._publish = publish
        try:
            yield
        finally:
            self._publish = self._waiting.append
            self._refused.clear()

    def refused(self, address: Address) -> None:
        if address not in self._refused and len(self._refused) < MAX_REFUSALS:
            self._refused.add(address)
            setting = f"{self._setting} allow={address.rule}".strip()
            self._publish(
                Notice(
                    f"The boundary refused a connection to {address}. To allow it, set boundary={setting!r}."
                )
            )


def _weaknesses(plan: Plan) -> Iterator[str]:
    boundary, access = plan.boundary, plan.access
    if boundary.fallback and boundary.sandbox:
        yield f"The agent runs in a container instead of bubblewrap. {boundary.fallback}"
    elif boundary.fallback:
        yield (
            f"The agent runs with no isolation. {boundary.fallback} Then restart the kernel. "
            "To accept no isolation and silence this, set boundary='host'."
        )
    if boundary.sandbox and access.credential and not plan.driver.routes(access.credential, access.base_url):
        yield (
            f"{access.credential.name} itself is inside the boundary, where a command can read it: "
            f"agentcell does not know where {plan.driver.spec.title} sends it."
        )
