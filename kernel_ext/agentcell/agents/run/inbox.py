"""The inbox of a run: the messages that were sent to it, until the agent has them."""

import threading
from collections.abc import AsyncGenerator, Callable

import anyio

from agentcell import _loop
from agentcell.agents.inputs.prompts import read_prompt
from agentcell.driver import Event, Notice, UserMessage
from agentcell.errors import UsageError


class Inbox:
    """The messages that wait for the agent. Each leaves as an event: a `UserMessage`, or else a `Notice`.

    `put` is safe from any thread. All else runs on the background loop.
    """

    def __init__(self, publish: Callable[[Event], None]) -> None:
        self._publish = publish
        self._lock = threading.Lock()
        self._waiting: dict[int, str] = {}
        self._count = 0
        self._closed = False
        self._arrival: anyio.Event | None = None

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put(self, text: str) -> None:
        """Accept a message. Raises `UsageError` if it is no text, or comes too late."""
        if not isinstance(text, str):
            raise UsageError(f"A message is text, not {type(text).__name__}.")
        text = read_prompt(text).asked
        with self._lock:
            if self._closed:
                raise UsageError("The turn has ended, so the message was not sent. Ask it as a new prompt.")
            self._count += 1
            self._waiting[self._count] = text
        _loop.call_soon(self._wake)

    async def arrivals(self) -> AsyncGenerator[str, None]:
        """Yield each waiting message once, and then those to come. They stay until they are `delivered`."""
        seen = 0
        while True:
            self._arrival = anyio.Event()
            with self._lock:
                unseen = {number: text for number, text in self._waiting.items() if number > seen}
            for seen in unseen:
                yield unseen[seen]
            await self._arrival.wait()

    def delivered(self, text: str) -> None:
        """Record that the agent has the oldest waiting message with this text."""
        with self._lock:
            self._waiting.pop(next((n for n, waiting in self._waiting.items() if waiting == text), 0), None)
        self._publish(UserMessage(text))

    def take(self) -> list[str]:
        """Return all waiting messages as delivered, for a prompt that is about to be sent."""
        with self._lock:
            texts = list(self._waiting.values())
        for text in texts:
            self.delivered(text)
        return texts

    def close_if_empty(self) -> bool:
        """Refuse messages from now on, unless one waits. Returns whether it is closed."""
        with self._lock:
            self._closed = self._closed or not self._waiting
            return self._closed

    def close(self) -> None:
        """Refuse messages from now on, and report those that the agent never got."""
        with self._lock:
            self._closed, waiting, self._waiting = True, self._waiting, {}
        for text in waiting.values():
            self._publish(Notice(f"The turn ended before the agent got this message: {text}"))

    def _wake(self) -> None:
        if self._arrival:
            self._arrival.set()
