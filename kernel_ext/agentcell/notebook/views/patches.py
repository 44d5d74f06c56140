"""The patches that keep a page's copy of a run up to date. Each carries only what is new."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

from agentcell._text import common_start, encodable
from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.transcript import Message, Step, Transcript
from agentcell.driver import ApprovalResolved, Event, RunFinished, ToolResult
from agentcell.notebook.steps.pieces import split
from agentcell.notebook.views import html, markdown, style
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.cards import card


class Patch(TypedDict):
    """A change to a block: keep that many UTF-16 units of its HTML, and add this. A new key goes last."""

    key: str
    keep: int
    html: str


class PatchSource:
    """One run as keyed blocks of HTML. Adding an event is cheap: rendering waits for `patches`."""

    def __init__(self, answers: ApprovalAnswers) -> None:
        self.outbox = ""
        """The HTML of the messages that wait for the agent."""
        self.is_queued = self.is_stopping = False
        self.cuts: Sequence[str] = ()
        """The steps down to which static pieces above the widget show the run."""
        self.transcript = Transcript()
        self.requests: dict[str, ApprovalRequest] = {}
        self._answers = answers
        self._printed: dict[str, Callable[[], str]] = {}
        self._changed: set[int] = set()
        self._steps: dict[str, int] = {}
        self._sent: dict[str, str] = {}
        self._loose_cards: set[str] = set()
        self._settled: dict[int, tuple[int, int]] = {}
        """For each message: how many of its blocks are final, and how much text they hold."""

    def add(self, event: Event) -> None:
        if (index := self.transcript.add(event)) is not None:
            self._changed.add(index)
            if isinstance(entry := self.transcript[index], Step):
                self._steps[entry.call.id] = index
        match event:
            case ApprovalRequest():
                self.requests[event.id] = event
                self._touch(event)
            case ApprovalResolved():
                self.requests.pop(event.id, None)
            case ToolResult():
                self._printed.pop(event.call_id, None)
            case RunFinished():
                self._printed.clear()
                self._changed.update(self._steps.values())

    def show_printed(self, call_id: str, printed: Callable[[], str]) -> None:
        self._printed[call_id] = printed
        if call_id in self._steps:
            self._changed.add(self._steps[call_id])

    def patches(self, *, whole: bool = False, failure: str = "") -> list[Patch]:
        """Return what has changed, or all blocks `whole`. With a `failure` there is only a notice of it."""
        if failure:
            notice = f"This view failed ({failure}). The run goes on, and its questions come as text."
            return [Patch(key="failure", keep=0, html=html.note(notice, style.RED))]
        patches = []
        for key, block in self._render():
            if (new := encodable(block)) != (old := self._sent.get(key, "")):
                kept = common_start(old, new)
                patches.append(Patch(key=key, keep=len(kept.encode("utf-16-le")) // 2, html=new[len(kept) :]))
                self._sent[key] = new
        return [Patch(key=key, keep=0, html=block) for key, block in self._sent.items()] if whole else patches

    def _touch(self, request: ApprovalRequest) -> None:
        if request.ask.call_id in self._steps:
            self._changed.add(self._steps[request.ask.call_id])
        else:
            self._loose_cards.add(request.id)

    def _render(self) -> Iterator[tuple[str, str]]:
        transcript = self.transcript
        yield "facts", html.facts(transcript)
        yield "grants", "".join(map(html.grant_button, self._answers.grants))
        yield (
            "state",
            html.state(
                transcript, waiting=bool(self.requests), queued=self.is_queued, stopping=self.is_stopping
            ),
        )
        if self.is_queued:
            yield "queued", html.note("This waits for the turn before it in its thread.", style.GREY)
        yield "outbox", self.outbox
        yield "footer", html.footer(transcript)
        asking = {r.ask.call_id: r for r in reversed(self.requests.values()) if r.id not in self._loose_cards}
        above = {str(index) for piece in split(transcript, self.cuts) for index in piece} if self.cuts else ()
        yield from ((key, "") for key in list(self._sent) if above and key.partition(".")[0] in above)
        changed, self._changed = [index for index in sorted(self._changed) if str(index) not in above], set()
        for index in changed:
            match transcript[index]:
                case Message(kind="text") as message:
                    yield from self._message(index, message.text)
                case Step(call=call) if call.id in asking:  # The card stands in for its step.
                    yield str(index), self._card(asking[call.id])
                case Step(call=call, result=None) as step if call.id in self._printed:
                    yield str(index), html.running_step(step, self._printed[call.id]())
                case entry:
                    yield str(index), html.entry_html(entry, running=not transcript.finished)
        for id in self._loose_cards:
            yield id, self._card(self.requests[id]) if id in self.requests else ""

    def _card(self, request: ApprovalRequest) -> str:
        boundary = self.transcript.started.boundary if self.transcript.started else "host"
        return card(request, boundary, self._answers.scopes)

    def _message(self, index: int, text: str) -> Iterator[tuple[str, str]]:
        """Render a message. Finished paragraphs are rendered once, so a long one costs no more per word."""
        count, start = self._settled.get(index, (0, 0))
        tail = text[start : html.MAX_MESSAGE_CHARACTERS]
        if length := markdown.settled_length(tail):
            yield f"{index}.{count}", markdown.render(tail[:length])
            count, tail = count + 1, tail[length:]
            self._settled[index] = count, start + length
        yield f"{index}.{count}", markdown.render(tail)
