"""The base class of all runs, on a provider or from a recording, and the log of their events."""

import asyncio
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import anyio

from agentcell import _loop
from agentcell.agents.approvals import ApprovalPolicy, Gate
from agentcell.agents.result import Result, RunError
from agentcell.agents.transcript import Transcript
from agentcell.driver import Event, ProviderError, Reason, RunFinished
from agentcell.errors import UsageError


class EventLog:
    """A run's events. They are only appended, so the run waits for no reader, and no reader misses one."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._lock = threading.Lock()
        self._waiters: list[Future[None]] = []

    def append(self, event: Event) -> None:
        with self._lock:
            self.events.append(event)
            waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            _wake(waiter)

    def grown_past(self, length: int) -> Future[None]:
        """A future of the caller's own, done once the log is longer than that."""
        waiter: Future[None] = Future()
        with self._lock:
            if len(self.events) > length:
                waiter.set_result(None)
            else:
                self._waiters.append(waiter)
        return waiter


class Caller(NamedTuple):
    """The identity of calling code: its thread, and its asyncio task if it has one."""

    thread: int | None = None
    task: int | None = None

    @classmethod
    def current(cls) -> Self:
        with suppress(RuntimeError):  # No loop runs here.
            return cls(threading.get_ident(), id(asyncio.current_task()))
        return cls(threading.get_ident())


class BaseRun(ABC):
    """A run on the background loop. Its public methods are safe from any thread."""

    def __init__(self, policy: ApprovalPolicy, timeout: float | None) -> None:
        self.id = uuid.uuid4().hex[:16]
        self.log = EventLog()
        self.outcome: Future[Result] = Future()
        self.poll: Callable[[], None] = lambda: None
        """Called when somebody asks whether it is done. A notebook runs its waiting tools then."""
        self.wait: Callable[[Future[None]], object] = _loop.wait_for_run
        """How a blocking caller waits for this run. A notebook's way serves the run's tools meanwhile."""
        self._transcript = Transcript()
        self.gate = Gate(policy, emit=self._publish, fail=self._stop)
        self._timeout = timeout
        self._clock = time.monotonic()
        self._scope: anyio.CancelScope | None = None
        self._stopped: ProviderError | None = None
        self._attendance: dict[str, dict[object, Caller]] = {"reads": {}, "waits": {}}

    def start(self) -> None:
        _loop.submit(self._main())

    def cancel(self) -> None:
        message = "Stopped. The conversation is as it was before this turn."
        _loop.call_soon(partial(self._stop, "cancelled", message))

    def send(self, text: str) -> None:
        """Give the agent a message. Only a provider's turn takes one."""
        raise UsageError("A replay or a batch takes no messages. Wait for its end, and ask a new prompt.")

    @property
    def has_finished(self) -> bool:
        """Whether the log has its last event, which a reader may see a moment before the outcome is set."""
        return any(isinstance(event, RunFinished) for event in self.log.events[-1:])

    def ended(self) -> Future[None]:
        """A future of the caller's own, which they may cancel without touching the run."""
        return end_of(self.outcome)

    def attend(self, role: Literal["reads", "waits"], key: object, caller: Caller | None) -> None:
        """Note who reads the stream and who only waits for its end. With `None`, that they have left."""

        def note() -> None:
            if caller is None:
                self._attendance[role].pop(key, None)
            else:
                self._attendance[role][key] = caller
            waiting = set(self._attendance["waits"].values())
            # A reader cannot answer while its own task, or its whole thread, waits for the result.
            held_up = (
                reader.thread and waiting & {reader, Caller(reader.thread)}
                for reader in self._attendance["reads"].values()
            )
            self.gate.set_unattended(bool(waiting) and all(held_up))

        _loop.call_soon(note)

    @abstractmethod
    async def _execute(self) -> None:
        """Do the whole run, cleaning up included. Call `_stoppable` for the part that may be cut short."""

    @abstractmethod
    async def _work(self) -> None: ...

    @abstractmethod
    def _result(self) -> Result: ...

    def _explain(self, failure: Exception) -> str:
        return str(failure) or repr(failure)

    async def _stoppable(self) -> None:
        """Run `_work`, which is the one part of a run that a cancellation or the timeout can end."""
        with anyio.move_on_after(self._timeout) as self._scope:
            if not self._stopped:
                return await self._work()
        raise self._stopped or ProviderError(
            f"Timed out after {self._timeout:g} s. Allow more time, or ask for less.", "timeout"
        )

    def _stop(self, reason: Reason, message: str) -> None:
        self._stopped = self._stopped or ProviderError(message, reason)  # The first reason stands.
        if self._scope:
            self._scope.cancel()

    def _publish(self, event: Event) -> None:
        self._transcript.add(event)
        self.log.append(event)

    def _ending(self, failure: Exception | None) -> RunFinished:
        reason = failure.reason if isinstance(failure, ProviderError) else None
        return RunFinished(time.monotonic() - self._clock, self._explain(failure) if failure else "", reason)

    async def _main(self) -> None:
        try:
            await self._execute()
        except Exception as failure:
            self._publish(ending := self._ending(failure))
            self.outcome.set_exception(
                RunError(ending.error, ending.reason, self._result()) if ending.reason else failure
            )
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as failure:  # Say, `pytest.fail` in a tool. Its caller must not wait for ever.
            self._publish(RunFinished(time.monotonic() - self._clock, repr(failure)))
            self.outcome.set_exception(failure)
        else:
            self._publish(self._ending(None))
            self.outcome.set_result(self._result())


def end_of(outcome: Future[Any]) -> Future[None]:
    waiter: Future[None] = Future()
    outcome.add_done_callback(lambda _: _wake(waiter))
    return waiter


def _wake(waiter: Future[None]) -> None:
    if waiter.set_running_or_notify_cancel():
        waiter.set_result(None)
