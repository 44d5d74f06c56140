"""One run's talk with its provider: get a process, ask, and have an invalid value corrected."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import anyio

from agentcell.agents.approvals import Gate
from agentcell.agents.inputs.output_type import REPAIRS, InvalidOutputError
from agentcell.agents.inputs.prompts import review
from agentcell.agents.result import Raw, Service
from agentcell.agents.run.config import Job
from agentcell.agents.run.host import Relay
from agentcell.agents.run.process_pool import Pool, Resident
from agentcell.agents.run.thread_writer import Ledger
from agentcell.agents.transcript import Transcript
from agentcell.driver import (
    HOST_SERVER,
    Checkpoint,
    Event,
    Notice,
    Part,
    Prompt,
    ProviderError,
    TextDelta,
    WireError,
    side_tasks,
)
from agentcell.errors import ResumeError
from agentcell.workcell.redaction import bare_url
from agentcell.workcell.sensitive_files import watching


class Dialogue:
    """Holds the resident from the moment it is taken or started until `finish`."""

    def __init__(
        self, job: Job, pool: Pool, gate: Gate, transcript: Transcript, publish: Callable[[Event], None]
    ) -> None:
        self.raw = Raw()
        self.services: tuple[Service, ...] = ()
        self._job = job
        self._pool = pool
        self._gate = gate
        self._transcript = transcript
        self._publish = publish
        self._resident: Resident | None = None
        self._may_act: anyio.Event | None = None
        self._repairs = 0

    async def converse(self, ledger: Ledger | None) -> Any:
        """Run the turn. Returns the validated value, if one was asked for."""
        self._may_act = ledger.placed if ledger else None
        try:
            async with watching(self._job.plan.workspace, self._publish):
                return await self._value(await self._open(ledger))
        except WireError as error:
            raise await self._crash(error) from None

    def checkpoint(self) -> Checkpoint:
        assert self._resident is not None
        assert self._resident.connection is not None
        return self._resident.cell.checkpoint(self._resident.connection)

    async def finish(self, keep_at: str | None = None) -> None:
        """Let go of the process: into the pool under a turn's id, or else for good."""
        self._collect_output()
        resident, self._resident = self._resident, None
        if resident and keep_at:
            self._pool.keep(keep_at, resident)
        elif resident:
            await resident.close()

    async def _open(self, ledger: Ledger | None) -> str:
        """Ask the process that has the conversation, else one that resumes it, else a new one."""
        job, message = self._job, await self._message()
        if ledger and ledger.parent and not ledger.position.aside:
            if job.options.spawn:
                self._pool.drop(ledger.parent)
            self._resident = self._pool.take(ledger.parent, job.plan)
        try:
            if not self._resident:
                resume = (
                    await ledger.checkpoint(job.plan.driver.spec.name, job.fingerprint) if ledger else None
                )
                self._resident = await self._pool.start(job.plan, resume)
            return await self._ask(job.prompt(*message))
        except ResumeError as error:
            assert ledger is not None
            problem = f"The conversation cannot be resumed: {error}."
            if ledger.position.resume_only:
                raise ResumeError(f"{problem} Without resume_only it goes on from its transcript.") from error
        await self.finish()
        primer = Part(await ledger.primer())
        self._publish(Notice(f"{problem} The agent goes on from its transcript."))
        self._resident = await self._pool.start(job.plan, None)
        return await self._ask(job.prompt(primer, *message))

    async def _message(self) -> list[Part]:
        """The prompt, and those of its attachments that the person does not hold back."""
        parts = [Part(self._job.request.asked)]
        for attachment in self._job.request.attachments:
            name = attachment.review
            shared = not name or (await self._gate.ask(review(name, attachment.parts))).allowed
            parts += attachment.parts if shared else [Part(f"The user chose not to share {name}.")]
        return parts

    async def _ask(self, prompt: Prompt) -> str:
        assert self._resident is not None
        with self._resident.cell.notices.told_to(self._publish):
            return await self._turn(prompt)

    async def _turn(self, prompt: Prompt) -> str:
        """One turn of the provider. Returns its answer, or the reply of a tool that ended it."""
        resident = self._resident
        assert resident is not None
        self.services = _services(self._job, resident)
        resident.connection = resident.connection or await resident.cell.connect()
        async with side_tasks() as tasks:
            relay = Relay(
                self._hear,
                self._gate,
                self._job.toolbox,
                resident.connection,
                resident.cell.redactor,
                tasks,
                may_act=self._may_act,
            )
            if resident.endpoint:
                resident.endpoint.handler = relay.call_tool
            try:
                value = await resident.connection.turn(prompt, relay)
            finally:
                relay.flush()
                if resident.endpoint:
                    resident.endpoint.handler = None
        if relay.last_reply and (halt := relay.last_reply.halt):
            raise ProviderError(f"A tool halted the run: {halt.reason or 'it gave no reason'}", "halted")
        answer = self._transcript.text if value is None else value
        if self._job.output and prompt.output_schema:
            answer = self._job.output.unwrap(answer)
            if value is not None:
                self._publish(TextDelta(answer, f"output-{len(self._transcript)}"))
        return "".join(part.text for part in relay.last_reply.parts) if relay.last_reply else answer

    def _hear(self, event: Event) -> None:
        """A correction is a message of its own, even from a provider that uses an id again."""
        if self._repairs and isinstance(event, TextDelta):
            event = replace(event, message=f"{event.message}+{self._repairs}")
        self._publish(event)

    async def _value(self, answer: str) -> Any:
        if (output := self._job.output) is None:
            return None
        while True:
            try:
                return output.validate(answer)
            except InvalidOutputError as error:
                problem = str(error)
            self._repairs += 1
            if self._repairs > REPAIRS:
                message = f"The answer was still invalid after {REPAIRS} corrections ({problem})."
                raise ProviderError(message, "invalid_output")
            self._publish(Notice(f"The answer is invalid ({problem}). Asking for a correction."))
            repair = f"That answer is invalid: {problem}. Give the whole value again, corrected."
            answer = await self._ask(self._job.prompt(Part(repair)))

    async def _crash(self, error: WireError) -> ProviderError:
        assert self._resident is not None
        code = await self._resident.cell.exit_code()
        self._collect_output()
        how = str(error) if code is None else f"signal {code - 128}" if code > 128 else f"exit code {code}"
        last_words = self.raw.stderr.strip().rpartition("\n")[2][-300:].rstrip(".")
        title = self._job.plan.driver.spec.title
        return ProviderError(
            f"{title} ended in mid-turn ({how}){last_words and f': {last_words}'}.", "provider_crash"
        )

    def _collect_output(self) -> None:
        if self._resident:
            stdout, stderr = self._resident.cell.take_output()
            self.raw = Raw(self.raw.stdout + stdout, self.raw.stderr + stderr)


def _services(job: Job, resident: Resident) -> tuple[Service, ...]:
    plan = job.plan
    located = {name: server.command or bare_url(server.url) for name, server in plan.servers.items()}
    return (
        Service("provider", plan.driver.spec.name, str(plan.executable)),
        Service("workspace", plan.workspace.name, str(plan.workspace))
        if plan.workspace
        else Service("workspace", "scratch"),
        *([Service("tools", HOST_SERVER, resident.endpoint.server.url)] if resident.endpoint else ()),
        *(Service("mcp", name, location) for name, location in located.items()),
        *(Service("skill", name) for name in dict.fromkeys(path.partition("/")[0] for path in plan.skills)),
    )
