"""The kernel's one queue of work for its main thread, which is where users' code expects to run."""

import _thread
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_WAKE_SECONDS = 0.2  # On Windows an interrupt does not end a wait.
_CLEAN_UP_SECONDS = 3

IN_TOOL = ContextVar("IN_TOOL", default=False)
"""Whether the code that asks is part of an agent's step."""


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def interruptible(handler: Callable[[int, Any], object] = signal.default_int_handler) -> Iterator[None]:
    """Let an interrupt raise. ipykernel ignores one between cells, and defers one in a cell with `await`."""
    if not on_main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


@dataclass(eq=False)
class _Job:
    work: Callable[[], Any]
    owner: "MainThreadExecutor | None"
    """`None` for agentcell's own bookkeeping, which no interrupt may cut short."""
    future: Future[Any] = field(default_factory=Future)
    stopped: bool = False
    by_user: bool = False
    """Whether it was Interrupt Kernel that stopped it."""


class MainThreadQueue:
    """The jobs of all runs, in one line. They run between cells, and in any cell that waits in `serve`.

    Args:
        kernel_loop: The loop whose callbacks run while no cell does. A terminal has none.
        hearing_clicks: Wraps the jobs that run between cells, so that Stop reaches them.
    """

    def __init__(self, kernel_loop: Any, hearing_clicks: Callable[[], AbstractContextManager[None]]) -> None:
        self._hearing_clicks = hearing_clicks
        self._kernel_loop = kernel_loop
        self._jobs: deque[_Job] = deque()
        self._lock = threading.Lock()
        self._sleepers: set[SimpleQueue[None]] = set()  # These, unlike an Event, suit a signal handler.
        self._begun: list[_Job] = []
        """The jobs on the main thread's stack. There are several if a step waits for another run."""
        self._active: _Job | None = None
        """The job whose own code is running, and which an interrupt therefore hits."""
        self._signalled = self._held = False
        self._first_held: float | None = None

    def call_soon(self, work: Callable[[], T], owner: "MainThreadExecutor | None" = None) -> Future[T]:
        """Add a job, from any thread."""
        with self._lock:
            self._jobs.append(job := _Job(work, owner))
        self.wake()
        if self._kernel_loop:
            self._kernel_loop.add_callback(self._between_cells)
        return job.future

    def call_now(self, work: Callable[[], T], owner: "MainThreadExecutor") -> T:
        """Run a job ahead of all others, on this thread. Raises `InterruptedError` if it is stopped."""
        job = _Job(work, owner)
        with self.holding_interrupts():
            self._run(job)
        result: T = job.future.result()
        return result

    def serve(
        self, until: Future[Any], *, owner: Executor | None = None, meanwhile: Callable[[], None]
    ) -> None:
        """Run jobs until the future is done, and call `meanwhile` between them.

        A thread other than the main one takes only the jobs of `owner`: the main one may be waiting for it.
        """
        self._sleepers.add(alarm := SimpleQueue[None]())
        until.add_done_callback(lambda _: alarm.put(None))
        try:
            with self.holding_interrupts():
                while not until.done():
                    self._raise_held()
                    meanwhile()
                    if job := self._take(owner):
                        self._run(job)
                    else:
                        with suppress(Empty):
                            alarm.get(timeout=_WAKE_SECONDS)
        finally:
            self._sleepers.discard(alarm)

    def run_pending(self) -> None:
        """Run the jobs that are waiting now."""
        with self.holding_interrupts():
            for _ in range(len(self._jobs) if on_main_thread() else 0):
                if job := self._take(None):
                    self._run(job)

    def wake(self) -> None:
        """Have `serve` go round once more, without delay."""
        for alarm in tuple(self._sleepers):
            alarm.put(None)

    def begun(self, owner: Executor) -> list[_Job]:
        """That owner's jobs that the main thread is in the middle of."""
        return [job for job in list(self._begun) if job.owner is owner]

    def is_kept_waiting(self, owner: Executor) -> bool:
        """Whether a job of that owner stands in line while nothing serves the line."""
        with self._lock:
            return not self._sleepers and any(job.owner is owner for job in self._jobs)

    def interrupt(self, owner: Executor) -> None:
        """End the owner's running job, if it has one. Neither the user's code nor another run's is hit."""
        with self._lock:
            for job in self._begun:
                job.stopped |= job.owner is owner
            if (active := self._active) and active.owner is owner:
                self._signal(active)
        self.wake()

    def _signal(self, job: _Job) -> None:
        """Interrupt the active job, with the lock held. A real signal also ends a sleep or a blocking read.

        One that comes just before such a call begins does not, so it is repeated until it has been handled.
        """

        def again() -> None:
            with self._lock:
                if self._signalled and self._active is job:
                    self._signal(job)

        self._signalled = True
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            _thread.interrupt_main()
        (timer := threading.Timer(_WAKE_SECONDS, again)).daemon = True
        timer.start()

    @contextmanager
    def holding_interrupts(self) -> Iterator[None]:
        """Let an interrupt hit a job at once, but our own code only in `serve` or at the end of this block.

        Anywhere else it could leave a run going that nobody follows. One that is repeated after some
        seconds gets through all the same.
        """
        with self.uninterrupted():
            yield
        self._raise_held()

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Only note an interrupt during the block. It is raised at the next place that looks for one."""
        if not on_main_thread():
            yield
            return
        if signal.getsignal(signal.SIGINT) != self._on_interrupt:
            self._signalled, self._held, self._first_held = False, False, None
        active, self._active = self._active, None
        try:
            with interruptible(self._on_interrupt):
                yield
        finally:
            self._active = active

    def _on_interrupt(self, *_: object) -> None:
        is_ours, self._signalled = self._signalled, False
        for job in () if is_ours else self._begun:  # Noted, since their code may swallow it.
            job.stopped = job.by_user = True
        if self._active:
            raise KeyboardInterrupt
        if not is_ours:  # One of ours was meant for a job that has just ended.
            self._first_held = self._first_held or time.monotonic()
            if time.monotonic() - self._first_held > _CLEAN_UP_SECONDS:
                raise KeyboardInterrupt
            self._held = True
            self.wake()

    def _raise_held(self) -> None:
        if on_main_thread() and (self._held or (self._begun and self._begun[-1].stopped)):
            self._held = False
            raise KeyboardInterrupt

    def _between_cells(self) -> None:
        has_steps = any(job.owner for job in list(self._jobs))
        with self._hearing_clicks() if has_steps else nullcontext(), suppress(KeyboardInterrupt):
            self.run_pending()

    def _take(self, owner: Executor | None) -> _Job | None:
        with self._lock:
            job = next(
                (job for job in self._jobs if on_main_thread() or (owner and job.owner is owner)), None
            )
            if job:
                self._jobs.remove(job)
        return job

    def _run(self, job: _Job) -> None:
        is_step = job.owner is not None and on_main_thread()
        with self._lock:
            if not job.future.set_running_or_notify_cancel():
                return
            self._begun += [job] * is_step
        outside = IN_TOOL.set(True)
        try:
            job.future.set_result(self._run_step(job) if is_step else job.work())
        except KeyboardInterrupt:
            self._active, self._held = None, self._held or not job.stopped
            job.future.set_exception(InterruptedError("The user interrupted it."))
        except BaseException as error:
            job.future.set_exception(error)
        finally:
            IN_TOOL.reset(outside)
            if is_step:
                self._begun.pop()

    def _run_step(self, job: _Job) -> Any:
        try:
            self._active = job
            self._raise_held()
            return job.work()
        finally:
            with self._lock:
                self._active = None
            if job.by_user and job.owner:  # It ends the job's run, and the cell that waits.
                self._held = True
                job.owner.on_interrupt()


class MainThreadExecutor(Executor):
    """One run's way into the queue. `on_interrupt` is called when Interrupt Kernel has hit a job of it."""

    def __init__(self, queue: MainThreadQueue, on_interrupt: Callable[[], None] = lambda: None) -> None:
        self.on_interrupt = on_interrupt
        self.on_stop: Callable[[], None] = lambda: None
        """Called when `interrupt` has signalled its job, to end what else that job has started."""
        self._queue = queue

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._queue.call_soon(partial(fn, *args, **kwargs), self)

    def interrupt(self) -> None:
        """End its running job, if it has one."""
        on_stop = self.on_stop  # The job may put it back as soon as it is interrupted.
        self._queue.interrupt(self)
        on_stop()

    def uninterrupted(self) -> AbstractContextManager[None]:
        """Wrap a short part of a job that must not be cut short."""
        return self._queue.uninterrupted()

    def check_interrupt(self) -> None:
        """Raise `KeyboardInterrupt` in a job that has had one."""
        if any(job.stopped for job in self._queue.begun(self)):
            raise KeyboardInterrupt

    def end(self) -> None:
        """End its running job, and wait until that has ended. One that is ending already is left to do so."""
        if jobs := self._queue.begun(self):
            if not all(job.stopped for job in jobs):
                self.interrupt()
            wait([job.future for job in jobs])
