"""The exchange with a provider: get a backend, send the prompt and later messages, and get a valid value."""

from contextlib import aclosing
from dataclasses import replace
from typing import Any

from agentcell.agents.approvals import Gate
from agentcell.agents.inputs.output_type import REPAIRS, InvalidOutputError
from agentcell.agents.inputs.prompts import review
from agentcell.agents.result import Raw, Service
from agentcell.agents.run.backend import Backend
from agentcell.agents.run.config import RunConfig
from agentcell.agents.run.host import TurnHost
from agentcell.agents.run.inbox import Inbox
from agentcell.agents.run.process_pool import ProcessPool
from agentcell.agents.run.thread_writer import ThreadWriter
from agentcell.agents.run.watchdog import Watchdog
from agentcell.agents.transcript import Transcript
from agentcell.driver import (
    Checkpoint,
    Event,
    Notice,
    Part,
    Prompt,
    ProviderError,
    Steerable,
    TextDelta,
    WireError,
    side_tasks,
)
from agentcell.driver.events import ServerFailure
from agentcell.errors import ResumeError
from agentcell.workcell.hidden_paths import HiddenPaths
from agentcell.workcell.redaction import bare_url, masked
from agentcell.workcell.sensitive_files import watching


class Conversation:
    """The exchange of one run with its provider. It holds the backend from `converse` until `finish`."""

    def __init__(
        self,
        config: RunConfig,
        pool: ProcessPool,
        gate: Gate,
        inbox: Inbox,
        transcript: Transcript,
        watchdog: Watchdog,
    ) -> None:
        self.raw = Raw()
        self.services: tuple[Service, ...] = ()
        self._config = config
        self._pool = pool
        self._gate = gate
        self._inbox = inbox
        self._transcript = transcript
        self._watchdog = watchdog
        self._publish = watchdog.hear
        self._is_paused = False
        self._backend: Backend | None = None
        self._repairs = 0
        self._hidden = HiddenPaths(config.plan.boundary, config.plan.workspace)

    async def converse(self, writer: ThreadWriter | None) -> Any:
        """Run the turn. Returns the validated value, if one was asked for."""
        if self._config.prelude:
            self._config = config = await self._config.prelude(self._gate)
            self._gate.policy.boundary = config.plan.boundary
            self._hidden = HiddenPaths(config.plan.boundary, config.plan.workspace)
        try:
            async with watching(self._config.plan.workspace, self._publish):
                return await self._conclude(await self._open(writer))
        except WireError as error:
            raise await self._crash(error) from None

    def checkpoint(self) -> Checkpoint:
        assert self._backend is not None
        return self._backend.checkpoint()

    async def finish(self, keep_at: str | None = None) -> None:
        """Let go of the backend: into the pool under a turn's id, or else for good."""
        self._collect_output()
        backend, self._backend = self._backend, None
        if backend and keep_at:
            self._pool.keep(keep_at, backend)
        elif backend:
            await backend.close()

    async def _open(self, writer: ThreadWriter | None) -> str:
        """Ask the backend that has the conversation, else one that resumes it, else a new one."""
        config, message, missed = self._config, await self._message(), ""
        if writer and writer.parent and not writer.position.aside:
            if config.options.spawn:
                self._pool.drop(writer.parent)
            self._backend = self._pool.take(writer.parent, config.plan)
        try:
            if not self._backend:
                resume = (
                    await writer.checkpoint(config.plan.driver.spec.name, config.fingerprint)
                    if writer
                    else None
                )
                self._backend = await self._pool.start(config.plan, resume)
                missed = await writer.primer(is_resumed=True) if writer else ""
            message += self._messages()
            return await self._ask(config.prompt(*[Part(missed)] * bool(missed), *message))
        except ResumeError as error:
            assert writer is not None
            problem = f"The conversation cannot be resumed: {error}."
            if writer.position.resume_only:
                raise ResumeError(f"{problem} Without resume_only it goes on from its transcript.") from error
        await self.finish()
        primer = Part(await writer.primer(is_resumed=False))
        self._publish(Notice(f"{problem} The agent goes on from its transcript."))
        self._backend = await self._pool.start(config.plan, None)
        return await self._ask(config.prompt(primer, *message, *self._messages()))

    async def _message(self) -> list[Part]:
        """The prompt, and those of its attachments that the person does not hold back."""
        parts = [Part(self._config.request.asked)]
        for attachment in self._config.request.attachments:
            name = attachment.review
            shared = not name or (await self._gate.ask(review(name, attachment.parts))).allowed
            parts += attachment.parts if shared else [Part(f"The user chose not to share {name}.")]
        return parts

    def _messages(self) -> list[Part]:
        """The messages that wait, for the next prompt to carry."""
        return [Part(text) for text in self._inbox.take()]

    async def _ask(self, prompt: Prompt) -> str:
        assert self._backend is not None
        with self._backend.notices_to(self._publish):
            return await self._turn(prompt)

    async def _turn(self, prompt: Prompt) -> str:
        """One turn of the provider. Returns its answer, or the reply of a tool that ended it."""
        backend = self._backend
        assert backend is not None
        self.services = _services(self._config, backend)
        connection = await backend.connect()
        async with side_tasks() as tasks:
            host = TurnHost(
                self._hear,
                self._gate,
                self._inbox,
                backend.tools(self._config.toolbox),
                connection,
                backend.redactor,
                tasks,
                lambda: self._watchdog.wants_check_in,
            )
            if isinstance(connection, Steerable):
                tasks.start_soon(self._steer, connection)
            try:
                with backend.serving(host):
                    value = await connection.turn(prompt, host)
            finally:
                host.flush()
        self._is_paused = host.is_paused
        if host.last_reply and (halt := host.last_reply.halt):
            raise ProviderError(f"A tool halted the run: {halt.reason or 'it gave no reason'}", "halted")
        answer = self._transcript.text if value is None else value
        if self._config.output and prompt.output_schema:
            answer = self._config.output.unwrap(answer)
            if value is not None:
                self._publish(TextDelta(answer, f"output-{len(self._transcript)}"))
        return "".join(part.text for part in host.last_reply.parts) if host.last_reply else answer

    async def _steer(self, connection: Steerable) -> None:
        async with aclosing(self._inbox.arrivals()) as arrivals:
            async for text in arrivals:
                await connection.steer(text)

    def _hear(self, event: Event) -> None:
        if isinstance(event, ServerFailure) and self._backend:
            self._backend.server_failed(event)
            return
        # A correction is a message of its own, even from a provider that uses an id again.
        if self._repairs and isinstance(event, TextDelta):
            event = replace(event, message=f"{event.message}+{self._repairs}")
        for each in (event, *self._hidden.notices(event)):
            self._publish(each)

    async def _conclude(self, answer: str) -> Any:
        """Go on until the agent has answered every message, and its last answer is valid."""
        output = self._config.output
        while True:
            if parts := self._messages():
                answer = await self._ask(self._config.prompt(*parts))
                continue
            if self._is_paused:
                answer = await self._ask(self._config.prompt(Part(await self._watchdog.check_in())))
                continue
            try:
                value = output.validate(answer) if output else None
            except InvalidOutputError as error:
                problem = str(error)
            else:
                if self._inbox.close_if_empty():
                    return value
                continue
            answer = await self._repair(problem)

    async def _repair(self, problem: str) -> str:
        self._repairs += 1
        if self._repairs > REPAIRS:
            message = f"The answer was still invalid after {REPAIRS} corrections ({problem})."
            raise ProviderError(message, "invalid_output")
        self._publish(Notice(f"The answer is invalid ({problem}). Asking for a correction."))
        repair = f"That answer is invalid: {problem}. Give the whole value again, corrected."
        return await self._ask(self._config.prompt(Part(repair)))

    async def _crash(self, error: WireError) -> ProviderError:
        assert self._backend is not None
        code = await self._backend.exit_code()
        self._collect_output()
        how = str(error) if code is None else f"signal {code - 128}" if code > 128 else f"exit code {code}"
        last_words = self.raw.stderr.strip().rpartition("\n")[2][-300:].rstrip(".")
        title = self._config.plan.driver.spec.title
        return ProviderError(
            f"{title} ended in mid-turn ({how}){last_words and f': {last_words}'}.", "provider_crash"
        )

    def _collect_output(self) -> None:
        if self._backend:
            more = self._backend.take_output()
            self.raw = Raw(self.raw.stdout + more.stdout, self.raw.stderr + more.stderr)


def _services(config: RunConfig, backend: Backend) -> tuple[Service, ...]:
    plan = config.plan
    located = {
        name: masked(server.command or bare_url(server.url), server) for name, server in plan.servers.items()
    }
    return (
        Service("provider", plan.driver.spec.name, str(backend.executable)),
        Service("workspace", plan.workspace.name, str(plan.workspace))
        if plan.workspace
        else Service("workspace", "scratch"),
        *backend.services(),
        *(Service("mcp", name, location) for name, location in located.items()),
        *(Service("skill", name) for name in dict.fromkeys(path.partition("/")[0] for path in plan.skills)),
    )
