"""A run on a provider: its place in a thread, and what is stored of it."""

from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

import anyio.to_thread

from agentcell.agents.approvals import ApprovalPolicy
from agentcell.agents.result import Result, UnsavedTurnError
from agentcell.agents.run.advice import advice_for
from agentcell.agents.run.base import BaseRun
from agentcell.agents.run.config import RunConfig, is_scripted
from agentcell.agents.run.conversation import Conversation
from agentcell.agents.run.inbox import Inbox
from agentcell.agents.run.process_pool import ProcessPool
from agentcell.agents.run.thread_writer import ThreadWriter
from agentcell.agents.run.watchdog import Watchdog
from agentcell.agents.transcript import for_the_record
from agentcell.driver import InProcessDriver, Notice, ProviderError, RunStarted, side_tasks
from agentcell.errors import AgentcellError, StoreError
from agentcell.threads.store import Turn
from agentcell.workcell.redaction import Redactor, secrets_of

_SCRATCH = (
    "This folder holds your home directory, so the agent works in an empty scratch folder. "
    "To let it see files, set the workspace to a project folder."
)


class ProviderRun(BaseRun):
    """One turn of a provider, from its first event to its last."""

    def __init__(self, config: RunConfig, pool: ProcessPool) -> None:
        plan = config.plan
        policy = ApprovalPolicy(config.options.approve, plan.driver.spec.name, plan.boundary, plan.workspace)
        policy.definitions = config.toolbox.definitions
        super().__init__(policy, config.options.timeout)
        self.position = config.position
        self._config = config
        self._spec = config.plan.driver.spec
        self._writer = ThreadWriter(config.position, self._publish) if config.position else None
        self._watchdog = Watchdog(config.options.max_steps, self.gate, self._publish, self._stop)
        self.redactor = Redactor(secrets_of(plan.access.credential, plan.servers.values()))
        self._inbox = Inbox(lambda event: self._watchdog.hear(self.redactor.within(event)))
        self._conversation = Conversation(
            config, pool, self.gate, self._inbox, self._transcript, self._watchdog
        )
        self._prompt = self.redactor.text(config.request.asked)
        self._created = datetime.now(UTC)
        self._value: Any = None

    def send(self, text: str) -> None:
        self._inbox.put(text)

    async def _execute(self) -> None:
        self._announce()
        try:
            async with self._writer.opened() if self._writer else nullcontext():
                await self._turn()
        finally:
            self._inbox.close()
            await self._conversation.finish()

    def _announce(self) -> None:
        config, plan = self._config, self._config.plan
        has_shell = not isinstance(plan.driver, InProcessDriver)
        scratch = plan.workspace is None and has_shell and not plan.bare
        self._publish(
            RunStarted(
                self.id,
                self._prompt,
                self._spec.name,
                plan.model,
                thread=config.position.thread if config.position else None,
                credential=plan.access.credential.name if plan.access.credential else "",
                boundary=plan.boundary.name,
                approve=config.options.mode,
                scripted=is_scripted(plan.access.base_url),
                scratch=scratch,
                breakglass=plan.boundary.breakglass,
                openings=tuple(map(str, (*plan.boundary.allow, *plan.boundary.read))),
                has_shell=has_shell,
            )
        )
        if scratch:
            self._publish(Notice(_SCRATCH))
        for event in config.position.preface if config.position else ():
            self._publish(self.redactor.within(event))

    async def _turn(self) -> None:
        try:
            await self._stoppable()
        except ProviderError as error:
            await self._conversation.finish()  # First of all, the agent must stop acting.
            self._inbox.close()
            if self._writer:
                await self._writer.record(self._as_turn(self._writer, error))
            raise
        if self._writer:
            await self._commit(self._writer)

    async def _work(self) -> None:
        try:
            async with side_tasks() as tasks:
                tasks.start_soon(self._watchdog.watch_for_silence)
                self._value = await self._conversation.converse(self._writer)
        except AgentcellError:
            raise
        except Exception as error:
            message = f"{self._spec.title} sent what its adapter cannot read ({error!r})."
            raise ProviderError(message, "provider_crash") from error

    async def _commit(self, writer: ThreadWriter) -> None:
        try:
            checkpoint = await anyio.to_thread.run_sync(self._conversation.checkpoint)
            await writer.commit(self._as_turn(writer, None), checkpoint)
        except (StoreError, ProviderError, OSError) as error:
            await self._conversation.finish()
            raise UnsavedTurnError(
                f"The turn finished, but was not saved. {error}", self._result()
            ) from error
        await self._conversation.finish(keep_at=None if writer.position.aside else self.id)

    def _explain(self, failure: Exception) -> str:
        if isinstance(failure, ProviderError) and (advice := advice_for(failure, self._config.plan)):
            return f"{str(failure).rstrip('.')}. {advice}"
        return super()._explain(failure)

    def _as_turn(self, writer: ThreadWriter, failure: ProviderError | None) -> Turn:
        ending = self._ending(failure)
        return Turn(
            id=self.id,
            parent=writer.parent,
            thread=writer.thread,
            created=self._created,
            prompt=self._prompt,
            provider=self._spec.name,
            model=self._config.plan.model,
            fingerprint=self._config.fingerprint,
            error=ending.error,
            events=(*for_the_record(self.log.events), ending),
            metadata=self._config.options.metadata,
            tag=writer.position.tag,
        )

    def _result(self) -> Result:
        return Result(
            id=self.id,
            provider=self._spec.name,
            boundary=self._config.plan.boundary.name,
            value=self._value,
            transcript=self._transcript,
            raw=self._conversation.raw,
            services=self._conversation.services,
            metadata=self._config.options.metadata,
        )
