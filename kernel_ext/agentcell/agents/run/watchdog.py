"""The watchdog of a long run: it counts the provider's steps, and notices when the model is silent."""

import re
from collections.abc import Callable

import anyio

from agentcell._text import plural
from agentcell.agents.approvals import Gate
from agentcell.driver import Ask, Event, Notice, ProviderError, Reason, ToolCall, ToolResult, UserMessage

SILENT_SECONDS = 30
STEPS_ALONE = 50
"""After so many steps with no word from the person, they are asked whether the agent should go on."""

_GO_ON, _STOP = "Go on", "Stop"
_NO = re.compile(r"\W*(please\W+)?(n|no|nope|stop)(\W+(stop|it|now|please|thanks))*\W*", re.IGNORECASE)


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
        self._steps_alone = self._answers_seen = 0

    @property
    def wants_check_in(self) -> bool:
        """Whether the agent has gone on for long without the person, who is there to be asked."""
        self._note_answers()
        return (
            self._steps_alone >= STEPS_ALONE and self._gate.has_person and self._gate.policy.approve != "all"
        )

    async def check_in(self) -> str:
        """Ask the person whether the agent should go on, and return what to tell it. A no stops the run."""
        title = f"The agent has taken {self._steps_alone} steps without you. Should it go on?"
        answer = await self._gate.ask(Ask("question", title, choices=(_GO_ON, _STOP)), person_only=True)
        if not answer.allowed or _NO.fullmatch(answer.text):
            raise ProviderError(f"Stopped after {plural(len(self._steps), 'step')}.", "cancelled")
        return f"You were paused after many steps, to ask the user whether to go on. They said: {answer.text}"

    def hear(self, event: Event) -> None:
        self._publish(event)
        if self._heard:
            self._heard.set()
        self._note_answers()
        if isinstance(event, UserMessage):
            self._steps_alone = 0
        elif isinstance(event, ToolResult):
            self._open_steps.discard(event.call_id)
        elif isinstance(event, ToolCall) and event.id not in self._steps:
            self._steps.add(event.id)
            self._steps_alone += 1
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

    def _note_answers(self) -> None:
        if self._gate.answers_by_person > self._answers_seen:
            self._steps_alone, self._answers_seen = 0, self._gate.answers_by_person
