"""A chat panel for the notebook."""

import itertools
from collections.abc import Mapping
from typing import Any

import traitlets
from anywidget import AnyWidget
from IPython.core.getipython import get_ipython
from ipywidgets import HTMLMath, VBox  # type: ignore[import-untyped]

from agentcell.agents.agent import Agent, Runner, Thread, whereabouts
from agentcell.agents.plain_text import short_name
from agentcell.agents.providers import provider_names
from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.errors import AgentcellError, UsageError
from agentcell.notebook.kernel.main_thread import MainThread
from agentcell.notebook.magics import session_of
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.start import Asking
from agentcell.notebook.turns.tracker import ThreadTracker
from agentcell.notebook.views import saved
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.cell_output import EventReader
from agentcell.notebook.views.live import STATIC, LiveView

_SHOWN_TURNS = 30


class Composer(AnyWidget):
    """State goes to the page in traits, and what the person does comes back in messages."""

    _esm = (STATIC / "composer.js").read_text(encoding="utf-8")
    _css = (STATIC / "widgets.css").read_text(encoding="utf-8")

    providers = traitlets.List(traitlets.Unicode()).tag(sync=True)
    threads = traitlets.List(traitlets.Unicode()).tag(sync=True)
    thread = traitlets.Unicode().tag(sync=True)
    """Empty for the notebook's own."""
    busy = traitlets.Bool().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)


class Chat(VBox):  # type: ignore[misc]
    """A prompt box under a thread's tracker. It never blocks the kernel: its tools run between cells.

    Args:
        runner: A `Thread`, an `Agent`, or any other `Runner`. By default it is the notebook's own thread,
            which `%%agent` cells share. A Thread or an Agent gains the kernel's tools, as in a cell.
        **kwargs: As for any `VBox`, such as `layout`.
    """

    def __init__(self, runner: Runner | None = None, **kwargs: Any) -> None:
        shell: Any = get_ipython()
        if getattr(shell, "kernel", None) is None:
            raise UsageError("Chat needs a Jupyter front end. In a terminal, use %agent.")
        if not isinstance(runner, Runner | None):
            raise UsageError(f"Chat takes a Thread or an Agent, not {runner!r:.80}. Try Chat(Agent(...)).")
        self._session = session_of(shell)
        self._session.page.greet()
        self._cell = self._session.kernel.cell_id
        self._runner = runner
        self._agent = whereabouts(runner).agent if isinstance(runner, Thread) else runner
        self._is_foreign = not isinstance(self._agent, Agent | None)
        self._desk = ApprovalAnswers(self._session.always_allowed)
        self._main = MainThread(self._session.kernel.loop)
        self._stream: Stream | None = None
        self._turns: dict[str, HTMLMath] = {}
        self._log, self._unsaved = VBox(), VBox()
        self._composer = Composer(thread=runner.name if isinstance(runner, Thread) else "")
        scroller = VBox([VBox([self._log, self._unsaved])]).add_class("agentcell-history")
        super().__init__([scroller, self._composer], **kwargs)
        self.add_class("agentcell-chat")
        self._composer.on_msg(lambda _widget, content, _buffers: self._receive(content))
        self._refresh()
        shell.events.register("post_run_cell", self._after_cell)

    def close(self) -> None:
        """Stop its run, and remove it from the page."""
        if getattr(self, "comm", None):
            self._session.kernel.shell.events.unregister("post_run_cell", self._after_cell)
            self._stop()
            _discard(*self.children)
            super().close()

    @property
    def _tracker(self) -> ThreadTracker:
        agent = self._agent or resolve.given_object(self._session, None)
        tracker = resolve.tracker_of(self._session, agent, self._composer.thread or None)
        if isinstance(self._runner, Thread):
            tracker.resume_only = whereabouts(self._runner).position.resume_only
        return tracker

    def _receive(self, content: Mapping[str, Any]) -> None:
        if self._stream:
            return
        self._composer.error = ""
        try:
            match content:
                case {"type": "send", "text": str(text), "provider": str(provider)}:
                    self._submit(text, provider)
                case {"type": "open", "thread": str(thread)}:
                    self._open(thread)
                case {"type": "new"}:
                    self._open(self._free_name("chat"))
                case {"type": "fork"}:
                    tracker = self._tracker
                    name = self._free_name(f"{short_name(tracker.thread).removesuffix('.ipynb')} fork")
                    tracker.store.name(name, tracker.refresh().last)
                    self._open(name)
        except AgentcellError as error:
            self._composer.error = str(error)

    def _open(self, thread: str) -> None:
        self._composer.thread = thread
        self._set_unsaved()
        self._refresh()

    def _free_name(self, stem: str) -> str:
        taken = {thread.name for thread in self._tracker.store.threads()}
        return next(name for number in itertools.count(1) if (name := f"{stem} {number}") not in taken)

    def _submit(self, text: str, provider: str) -> None:
        self._stream = stream = self._start(text, provider)
        live = LiveView(self._desk, self._stop, self._session.tap, self._cell)
        before = self._unsaved.children if self._is_foreign else ()
        self._set_unsaved(*before, HTMLMath(saved.prompt(text)), live)
        self._composer.busy = True
        self._composer.send({"type": "sent"})
        follower = EventReader(stream, self._desk, live.add, attended=True)

        def end(_: object) -> None:
            self._main.interrupt()
            self._main.submit(self._finish, follower)

        follower.finished.add_done_callback(end)

    def _start(self, text: str, provider: str) -> Stream:
        if self._runner and self._is_foreign:
            return self._runner.stream(text)
        arguments = Arguments(text, agent=provider or None)
        request, tracker = CellRequest(self._session, arguments, self._main), self._tracker
        last = tracker.refresh().last
        if isinstance(self._agent, Agent):
            choice = resolve.ResolvedAgent(self._agent, None, None)
        else:
            choice = resolve.choose(self._session, arguments, tracker, last)
        return Asking(self._session, request, choice, tracker, last).start()

    def _stop(self) -> None:
        if self._stream:
            self._stream.cancel()

    def _finish(self, follower: EventReader) -> None:
        """A clean turn of a thread comes back from the store. Any other stays until the next prompt."""
        if not self.comm:
            return
        self._stream, self._composer.busy = None, False
        self._refresh()
        if follower.error or self._is_foreign:
            ended = HTMLMath(saved.page(Transcript(follower.events), follower.error))
            self._set_unsaved(*self._unsaved.children[:-1], ended)
        else:
            self._set_unsaved()

    def _set_unsaved(self, *widgets: Any) -> None:
        gone, self._unsaved.children = set(self._unsaved.children) - set(widgets), widgets
        _discard(*gone)

    def _after_cell(self, _result: object) -> None:
        last_shown = next(reversed(self._turns), None)
        if not (self._is_foreign or self._stream) and self._tracker.place.last != last_shown:
            self._refresh()

    def _refresh(self) -> None:
        if self._is_foreign:
            return
        tracker, earlier = self._tracker, self._turns
        place = tracker.refresh()
        ids = [mark.id for mark in itertools.islice(place.lineage(place.last), _SHOWN_TURNS)]
        self._turns = {id: earlier.pop(id, None) or self._turn(tracker, id) for id in reversed(ids)}
        self._log.children = tuple(self._turns.values())
        _discard(*earlier.values())
        named = [each.name for each in tracker.store.threads() if each.name == short_name(each.name)]
        self._composer.threads = list(dict.fromkeys(["", self._composer.thread, *named]))
        self._composer.providers = [] if self._agent else provider_names()

    def _turn(self, tracker: ThreadTracker, id: str) -> HTMLMath:
        turn = tracker.store.turn(id)
        return HTMLMath(saved.prompt(turn.prompt) + saved.page(Transcript(turn.events)))


def _discard(*widgets: Any) -> None:
    """Closing a widget alone leaves its parts open, in the kernel and in the page."""
    for widget in widgets:
        looks = (getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name))
        _discard(*getattr(widget, "children", ()), *looks)
        widget.close()
