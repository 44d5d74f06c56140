"""One run from its first event to its last: who may stop it, what is stored, and how it ends."""

import time
import uuid
from concurrent.futures import Future
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from typing import Any

import anyio
import anyio.to_thread

from agentcell.agents.approvals import Gate
from agentcell.agents.dialogue import Dialogue
from agentcell.agents.job import Job
from agentcell.agents.ledger import Ledger
from agentcell.agents.pool import Pool
from agentcell.agents.result import Result, RunError, UnsavedTurnError
from agentcell.agents.stream import EventLog
from agentcell.agents.transcript import Transcript, for_the_record
from agentcell.driver import Event, Notice, ProviderError, Reason, RunFinished, RunStarted
from agentcell.errors import AgentcellError, StoreError
from agentcell.threads.store import Turn
from agentcell.toolsy import loop

_ADVICE: dict[Reason, str] = {
    "unauthorized": "The credential {credential} was refused. Replace it: `%agentcell login {provider}`.",
    "rate_limited": "Wait a little and run it again, or choose another model.",
    "model_unavailable": "Check your network and the provider's status, then run it again.",
    "provider_crash": "Run it again. If it repeats, `%agentcell doctor` checks the installation.",
    "invalid_output": "Its text is in the result. Ask more plainly, or loosen the type.",
}


class Run:
    """Starts at once, on the background loop. Its public methods are safe from any thread."""

    def __init__(self, job: Job, pool: Pool) -> None:
        self.id = uuid.uuid4().hex[:16]
        self.log = EventLog()
        self.outcome: Future[Result] = Future()
        self._job = job
        self._transcript = Transcript()
        self._ledger = Ledger(job.position) if job.position else None
        sandboxed = job.plan.boundary != "host"
        self._gate = Gate(job.options.approve, sandboxed=sandboxed, emit=self._publish, fail=self._stop)
        self._dialogue = Dialogue(job, pool, self._gate, self._transcript, self._publish)
        self._created, self._clock = datetime.now(UTC), time.monotonic()
        self._scope: anyio.CancelScope | None = None
        self._stopped: ProviderError | None = None
        self._readers = self._waiters = 0
        self._value: Any = None
        self._announce()
        loop.submit(self._main())

    def cancel(self) -> None:
        loop.call_soon(
            partial(self._stop, "cancelled", "Stopped. The conversation is as it was before this turn.")
        )

    def ended(self) -> Future[None]:
        """A future of the caller's own, which they may cancel without touching the run."""
        ended: Future[None] = Future()

        def wake(_: object) -> None:
            if ended.set_running_or_notify_cancel():
                ended.set_result(None)

        self.outcome.add_done_callback(wake)
        return ended

    def attend(self, *, readers: int = 0, waiters: int = 0) -> None:
        """Count who reads the stream and who only waits for its end."""

        def count() -> None:
            self._readers += readers
            self._waiters += waiters
            self._gate.set_unattended(self._waiters > 0 and self._readers == 0)

        loop.call_soon(count)

    def _stop(self, reason: Reason, message: str) -> None:
        self._stopped = self._stopped or ProviderError(message, reason)  # The first reason stands.
        if self._scope:
            self._scope.cancel()

    def _publish(self, event: Event) -> None:
        self._transcript.add(event)
        self.log.append(event)

    def _announce(self) -> None:
        job, plan = self._job, self._job.plan
        self._publish(
            RunStarted(
                self.id,
                job.request.asked,
                plan.driver.spec.name,
                plan.model,
                thread=job.position.thread if job.position else None,
                credential=plan.access.credential.name if plan.access.credential else "",
                boundary=plan.boundary,
                approve="callback" if callable(job.options.approve) else job.options.approve,
                scripted=job.scripted,
            )
        )
        if plan.workspace is None:
            why = "This folder holds your home directory, so the agent works in an empty scratch folder."
            self._publish(Notice(f"{why} To let it see files, set the workspace to a project folder."))

    async def _main(self) -> None:
        failure: Exception | None = None
        try:
            async with self._ledger.opened() if self._ledger else nullcontext():
                await self._turn()
        except Exception as error:
            failure = error
        finally:
            await self._dialogue.finish()
        self._publish(self._ending(failure))
        if isinstance(failure, ProviderError):
            failure = RunError(self._explain(failure), failure.reason, self._result())
        if failure:
            self.outcome.set_exception(failure)
        else:
            self.outcome.set_result(self._result())

    async def _turn(self) -> None:
        try:
            await self._converse()
        except ProviderError as error:
            await self._dialogue.finish()  # First of all, the agent must stop acting.
            if self._ledger:
                await self._ledger.record(self._as_turn(self._ledger, error))
            raise
        if self._ledger:
            await self._commit(self._ledger)

    async def _converse(self) -> None:
        """The one part of a run that can be cancelled. Once the answer is complete, it is kept."""
        timeout = self._job.options.timeout
        with anyio.move_on_after(timeout) as self._scope:
            try:
                if not self._stopped:
                    self._value = await self._dialogue.converse(self._ledger)
                    return
            except AgentcellError:
                raise
            except Exception as error:
                title = self._job.plan.driver.spec.title
                raise ProviderError(
                    f"{title} sent what its adapter cannot read ({error!r}).", "provider_crash"
                ) from error
        raise self._stopped or ProviderError(
            f"Timed out after {timeout:g} s. Allow more time, or ask for less.", "timeout"
        )

    async def _commit(self, ledger: Ledger) -> None:
        try:
            checkpoint = await anyio.to_thread.run_sync(self._dialogue.checkpoint)
            thread = await ledger.commit(self._as_turn(ledger, None), checkpoint)
        except (StoreError, ProviderError, OSError) as error:
            await self._dialogue.finish()
            raise UnsavedTurnError(
                f"The turn finished, but was not saved. {error}", self._result()
            ) from error
        if thread != ledger.position.thread:
            self._publish(
                Notice(f"Another writer took this thread over, so the turn is kept in thread {thread!r}.")
            )
        await self._dialogue.finish(keep_at=None if ledger.position.aside else self.id)

    def _explain(self, failure: Exception) -> str:
        if not isinstance(failure, ProviderError) or failure.reason not in _ADVICE:
            return str(failure) or repr(failure)
        plan = self._job.plan
        credential = (
            f"{plan.access.credential.name} (from {plan.access.source})"
            if plan.access.credential
            else "in use"
        )
        advice = _ADVICE[failure.reason].format(provider=plan.driver.spec.name, credential=credential)
        return f"{str(failure).rstrip('.')}. {advice}"

    def _ending(self, failure: Exception | None) -> RunFinished:
        reason = failure.reason if isinstance(failure, ProviderError) else None
        return RunFinished(time.monotonic() - self._clock, self._explain(failure) if failure else "", reason)

    def _as_turn(self, ledger: Ledger, failure: ProviderError | None) -> Turn:
        ending = self._ending(failure)
        return Turn(
            id=self.id,
            parent=ledger.parent,
            thread=ledger.position.thread,
            created=self._created,
            prompt=self._job.request.asked,
            provider=self._job.plan.driver.spec.name,
            model=self._job.plan.model,
            fingerprint=self._job.fingerprint,
            error=ending.error,
            events=(*for_the_record(self.log.events), ending),
            metadata=self._job.options.metadata,
        )

    def _result(self) -> Result:
        return Result(
            id=self.id,
            provider=self._job.plan.driver.spec.name,
            boundary=self._job.plan.boundary,
            value=self._value,
            transcript=self._transcript,
            raw=self._dialogue.raw,
            services=self._dialogue.services,
            metadata=self._job.options.metadata,
        )
