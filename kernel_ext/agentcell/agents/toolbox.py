"""An agent's host tools, and one call to them: checked, approved, run, and cut to size."""

import json
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, Protocol

import anyio.to_thread

from agentcell._text import cut_middle, encodable
from agentcell.agents.inputs.images import ImageError, fit_image
from agentcell.agents.inputs.prompts import review
from agentcell.driver import (
    Ask,
    Host,
    Notice,
    Part,
    ToolAction,
    ToolCall,
    ToolProgress,
    arguments_preview,
)
from agentcell.driver.schemas import portable
from agentcell.errors import UsageError
from agentcell.toolsy import Chunk, Halt, Manifest, Outcome, Pause, Registry, Session, ToolError, UIAction

Tools = Iterable[Callable[..., Any]] | Registry | Session

MAX_RESULT_CHARACTERS = 30_000
"""Well under the size at which providers move a result to a file, or refuse it."""
MAX_RESULT_IMAGES = 10
_MAX_IMAGE_BYTES = 12_000_000
"""Of one result. In base64 that stays under the 20 MB that the strictest API takes in a request."""
MAX_HTML_CHARACTERS = 200_000
NOT_SHARED = "The call ran, but the user chose not to share its result."


@dataclass(frozen=True)
class Reply:
    """What a call gives the model, and whether it ends the turn: cleanly, or with a `Halt`."""

    parts: tuple[Part, ...]
    is_error: bool = False
    ends_turn: bool = False
    halt: Halt | None = None


@dataclass(frozen=True)
class Card:
    """The approval card of a tool whose name and arguments would not say well what a call does."""

    title: str
    preview: Callable[[Mapping[str, Any]], Part] | None = None
    verify: Callable[[Mapping[str, Any]], object] | None = None
    """Raises `ToolError` if the preview would not be true. It may block."""
    summary: Callable[[Mapping[str, Any]], str] | None = None
    """Gives the call in a few words, for the line that stands for it."""
    ask_if: Callable[[ToolCall], Awaitable[str]] | None = None
    """For a tool of which only some calls need approval: gives the title for such a call, or else nothing."""


class ToolRunner(Protocol):
    """A set of tools that the host runs for a provider."""

    def describe(self, id: str, name: str, arguments: Mapping[str, Any]) -> ToolCall: ...

    async def run(self, call: ToolCall, host: Host) -> Reply: ...


def _nothing(_name: str) -> None:
    pass


class Toolbox:
    """The tools of one or more sessions, under one set of names."""

    def __init__(
        self,
        *sources: Tools,
        reviewed: Collection[str] = (),
        cards: Mapping[str, Card] | None = None,
        after_call: Callable[[str], None] = _nothing,
    ) -> None:
        """The results of the `reviewed` tools wait for the person. `after_call` gets each that has run."""
        self._after_call = after_call
        self._reviewed = reviewed
        self._cards = cards or {}
        self.sessions = [_session(source) for source in sources]
        self._by_name: dict[str, Session] = {}
        for session in self.sessions:
            for name in session.manifests:
                if not re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name):
                    rule = "up to 48 ASCII letters, digits, _ and -"
                    raise UsageError(
                        f"Models cannot call a tool named {name!r}. Use @tool(name=...) with {rule}."
                    )
                if self._by_name.setdefault(name, session) is not session:
                    raise UsageError(f"Two tools are named {name!r}. Rename yours with @tool(name=...).")

    @property
    def listing(self) -> tuple[dict[str, Any], ...]:
        """The tools as MCP describes them."""
        manifests = (session.manifests[name] for name, session in self._by_name.items())
        return tuple(
            {"name": m.name, "description": m.description, "inputSchema": portable(m.input_schema)}
            for m in manifests
        )

    @property
    def definitions(self) -> dict[str, str]:
        """Each tool's whole manifest as text, by its name."""
        return {name: repr(session.manifests[name]) for name, session in self._by_name.items()}

    def describe(self, id: str, name: str, arguments: Mapping[str, Any]) -> ToolCall:
        """A call as people see it. A lone argument whose schema names a media type is shown as that."""
        preview, title = arguments_preview(arguments), ""
        key, value = next(iter(arguments.items()), ("", None))
        if name in self._by_name and isinstance(value, str):
            title = value.strip().partition("\n")[0]
            schema = self._by_name[name].manifests[name].input_schema.get("properties", {}).get(key)
            if len(arguments) == 1 and isinstance(schema, dict) and "contentMediaType" in schema:
                preview = Part(value, schema["contentMediaType"])
        if card := self._cards.get(name):
            preview = card.preview(arguments) if card.preview else preview
            title = card.summary(arguments) if card.summary else title
        return ToolCall(id, name, arguments, "host", title, preview)

    async def run(self, call: ToolCall, host: Host) -> Reply:
        """Make a call. Whatever goes wrong in it is an answer for the model, not the end of the run."""
        session = self._by_name.get(call.name)
        if session is None:
            return failure(f"There is no tool {call.name!r}.")
        manifest = session.manifests[call.name]
        try:
            session.check(call.name, call.arguments)  # Nobody is asked about a call that could not run.
            if title := await self._approval_title(call, manifest):
                answer = await host.ask(
                    Ask("permission", title, call.preview, call.name, "host", call.arguments, call.id)
                )
                if not answer.allowed:
                    return failure(f"The user denied this call. {answer.text}".strip())
            try:
                report = partial(_report, call.id, host=host)
                outcome = await session.acall(call.name, call.arguments, id=call.id, on_chunk=report)
            finally:
                self._after_call(call.name)
        except ToolError as error:
            if error.code == "INTERNAL":  # The model gets only the exception's type; its author needs more.
                host.emit(Notice(f"{call.name} raised {error.__cause__!r}"[:1000]))
            return failure(str(error))
        reply = await _reply(call, outcome, host)
        if call.name in self._reviewed:
            answer = await host.ask(review("this result", reply.parts, call.id))
            if not answer.allowed:
                return failure(f"{NOT_SHARED} {answer.text}")
        return reply

    async def _approval_title(self, call: ToolCall, manifest: Manifest) -> str:
        """What the person is asked before a call. Nothing, if it needs no approval."""
        title = f"Run {call.name}{', which is marked dangerous' if manifest.dangerous else ''}"
        card = self._cards.get(call.name, Card(title))
        if card.ask_if:
            return await card.ask_if(call)
        if not (manifest.requires_confirmation or manifest.dangerous):
            return ""
        if card.verify:
            await anyio.to_thread.run_sync(card.verify, call.arguments, abandon_on_cancel=True)
        return card.title


def _session(source: Tools) -> Session:
    if isinstance(source, Session):
        return source
    if isinstance(source, Registry):
        return source.session()
    tools = [source] if callable(source) else list(source)
    for item in tools:
        if not callable(item):
            raise UsageError(f"tools takes functions, a Registry or a Session, and {item!r} is none of them.")
    return Registry(tools).session()


def failure(text: str) -> Reply:
    """Return the reply of a call that gave no result."""
    return Reply(_fit([Part(encodable(text))]), is_error=True)


def _report(call_id: str, chunk: Chunk, host: Host) -> None:
    if progress := chunk.progress:
        host.emit(ToolProgress(call_id, progress.done, progress.total, encodable(str(progress.message))))
    if isinstance(chunk.control, UIAction):
        # A copy as plain data, so that it is the same live, stored and replayed.
        plain = Chunk.of(chunk.control.payload)
        payload = json.loads(plain.data) if plain.mime == "application/json" else plain.text
        host.emit(ToolAction(call_id, encodable(str(chunk.control.action)), payload))


async def _reply(call: ToolCall, outcome: Outcome, host: Host) -> Reply:
    parts = await _read(outcome.chunks)
    halt = Halt(encodable(str(outcome.control.reason))) if isinstance(outcome.control, Halt) else None
    if isinstance(outcome.control, Pause):
        title = encodable(outcome.control.reason) or f"{call.name} has paused"
        choices = tuple(encodable(str(choice)) for choice in outcome.control.choices)
        ask = Ask("question", title, Part(), call.name, "host", {}, call.id, choices)
        answer = await host.ask(replace(ask, multiple=outcome.control.multiple))
        verdict = "The user said:" if answer.allowed else "The user did not go on."
        parts.append(Part(f"Paused: {title}\n{verdict} {answer.text}"))
    elif halt:
        parts.append(Part(f"Halted: {halt.reason}"))
    return Reply(_fit(parts), bool(outcome.error or halt), outcome.completion != "continue", halt)


async def plain_reply(chunks: Sequence[Chunk], *, is_error: bool) -> Reply:
    """Return the reply of a tool that has no say in how the turn goes on."""
    return Reply(_fit(await _read(chunks)), is_error)


async def _read(chunks: Sequence[Chunk]) -> list[Part]:
    if any(chunk.mime.startswith("image/") for chunk in chunks):  # Scaling would hold up every run.
        return await anyio.to_thread.run_sync(_parts, chunks, abandon_on_cancel=True)
    return _parts(chunks)


def _parts(chunks: Iterable[Chunk]) -> list[Part]:
    """Turn chunks into parts. Text followed by HTML is one part: one form for the model, one for people."""
    parts: list[Part] = []
    for chunk in (chunk for chunk in chunks if chunk.mime):
        if chunk.mime == "text/html" and parts and parts[-1].mime == "text/plain" and not parts[-1].html:
            parts[-1] = Part(
                parts[-1].text, html=chunk.text if len(chunk.data) <= MAX_HTML_CHARACTERS else ""
            )
        else:
            parts.append(_part(chunk))
    return parts


def _part(chunk: Chunk) -> Part:
    if chunk.mime.startswith("text/") or chunk.mime == "application/json":
        return Part(chunk.text, chunk.mime)
    reason = "is not text or an image of pixels"
    if chunk.mime.startswith("image/") and chunk.mime != "image/svg+xml":
        try:
            return fit_image(chunk.data)
        except ImageError as error:
            reason = str(error)
    return Part(f"[{len(chunk.data):,} bytes of {chunk.mime} left out: it {reason}]")


def _fit(parts: list[Part]) -> tuple[Part, ...]:
    """Bound a result's text and its images, and say what was left out."""
    images = [part for part in parts if part.data]
    sizes = accumulate(len(image.data) for image in images[:MAX_RESULT_IMAGES])
    if (kept := sum(size <= _MAX_IMAGE_BYTES for size in sizes)) < len(images):
        parts = [part for part in parts if not part.data] + images[:kept]
        parts.append(Part(f"[{len(images) - kept} more images left out]"))
    if sum(len(part.text) for part in parts) > MAX_RESULT_CHARACTERS:
        text = "\n".join(part.text for part in parts if not part.data)
        parts = [Part(cut_middle(text, MAX_RESULT_CHARACTERS)), *(part for part in parts if part.data)]
    return tuple(parts)
