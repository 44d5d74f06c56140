"""The watchdog of a long run: it counts the provider's steps, and notices when the model is silent."""

from collections.abc import Callable

import anyio

from agentcell._text import plural
from agentcell.agents.approvals import Gate
from agentcell.driver import Event, Notice, Reason, ToolCall, ToolResult

SILENT_SECONDS = 30


class Watchdog:
    """The watchdog of one run. The provider's events go through `hear`, on their way to `publish`."""

    def __init__(
        self,
        max_steps: int | None,
        gate: Gate,
        publish: Callable[[Event], None],
        stop: Callable[[Reason, str], None],
    ) -> None:
        self._max_steps = max_steps
        self._gate = gate
        self._publish = publish
        self._stop = stop
        self._steps: set[str] = set()
        self._open_steps: set[str] = set()
        self._heard: anyio.Event | None = None

    def hear(self, event: Event) -> None:
        self._publish(event)
        if self._heard:
            self._heard.set()
        if isinstance(event, ToolResult):
            self._open_steps.discard(event.call_id)
        elif isinstance(event, ToolCall) and event.id not in self._steps:
            self._steps.add(event.id)
            self._open_steps.add(event.id)
            if self._max_steps is not None and len(self._steps) > self._max_steps:
                limit = plural(self._max_steps, "step")
                self._stop("halted", f"The limit of {limit} is used up. Raise it, or ask for less.")

    async def watch_for_silence(self) -> None:
        """Give one notice for each long silence. The wait for a tool or for a person is none."""
        while True:
            self._heard = heard = anyio.Event()
            was_waiting = bool(self._gate.waiting)
            with anyio.move_on_after(SILENT_SECONDS):
                await heard.wait()
            if not (heard.is_set() or self._open_steps or was_waiting or self._gate.waiting):
                self._publish(
                    Notice(f"The model has sent nothing for {SILENT_SECONDS:g} s. It may be thinking.")
                )
                await heard.wait()
