"""The chat panel of a notebook, and its prompt box."""

import itertools
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import traitlets
from anywidget import AnyWidget
from IPython.core.getipython import get_ipython
from ipywidgets import HTMLMath, VBox  # type: ignore[import-untyped]

from agentcell._text import encodable
from agentcell.agents.agent import Agent, Runner, Thread, config_of
from agentcell.agents.grants import Grant, Scope
from agentcell.agents.plain_text import short_name
from agentcell.agents.providers import provider_names
from agentcell.agents.run.base import BaseRun
from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.driver import InProcessDriver
from agentcell.errors import AgentcellError, UsageError
from agentcell.notebook.conversation.outline import CHAT, PageTurn, line_of
from agentcell.notebook.conversation.places import page_threads, place_of
from agentcell.notebook.conversation.tracker import ThreadTracker
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.magics import session_of
from agentcell.notebook.steps.pieces import Pieces
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.handle import RunHandle
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.start import configure_turn
from agentcell.notebook.views import saved
from agentcell.notebook.views.cell_output import WIDGET_MARK
from agentcell.notebook.views.live import STATIC
from agentcell.notebook.views.output_box import OutputBox

_SHOWN_TURNS = 30

_latest_in_cell: WeakValueDictionary[str | None, "Chat"] = WeakValueDictionary()


class Composer(AnyWidget):
    """The prompt box and the pickers. State goes to the page in traits, and actions come back in messages."""

    _esm = (STATIC / "composer.js").read_text(encoding="utf-8")
    _css = (STATIC / "widgets.css").read_text(encoding="utf-8")

    view = traitlets.Unicode().tag(sync=True)
    """Its own id, by which the JupyterLab extension finds its kernel."""
    providers = traitlets.List(traitlets.Unicode()).tag(sync=True)
    threads = traitlets.Dict().tag(sync=True)
    """The label of each, by its name."""
    thread = traitlets.Unicode().tag(sync=True)
    """Empty for the notebook's own."""
    grants = traitlets.List(traitlets.Unicode()).tag(sync=True)
    busy = traitlets.Bool().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)


@dataclass(eq=False)
class _SentPrompt:
    """A prompt that is queued or running, or whose turn the store does not hold in the thread."""

    text: str
    provider: str
    handle: RunHandle | None
    """`None` once it has ended."""
    widget: Any
    """The box that holds its text, its outputs and, until it ends, its live view."""
    follows: str | None = None
    """The stored turn under which it stands once it has ended."""


class Chat(VBox):  # type: ignore[misc]
    """A prompt box under a thread's history. It never blocks the kernel: its tools run between cells.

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
        self._session = session = session_of(shell)
        self._controller = session.controller
        self._cells = session.kernel.execution
        """Those that show it. Until one does by itself, as in a layout, that which made it counts."""
        self._was_shown = False
        self._agent = config_of(runner) if isinstance(runner, Agent | Thread) else None
        self._foreign = None if self._agent else runner
        self._scopes: defaultdict[str, Scope] = defaultdict(lambda: Scope("in this thread"))
        self._turns: dict[str, Any] = {}
        self._prompts: list[_SentPrompt] = []
        self._log = VBox()
        id, thread = uuid.uuid4().hex, runner.name if isinstance(runner, Thread) else ""
        self._composer = composer = Composer(model_id=id, view=id, thread=thread)
        super().__init__([VBox([self._log]).add_class("agentcell-history"), composer], **kwargs)
        self.add_class("agentcell-chat")
        self._read_page()
        self._refresh()
        composer.on_msg(lambda _widget, content, _buffers: self._receive(content, None))
        if session.tap:
            session.tap.watch(composer.model_id, self._receive, composer.send_state)
        self._controller.listeners.append(self._catch_up)

    def close(self) -> None:
        """Stop its runs, and remove it from the page."""
        if getattr(self, "comm", None):
            if self._catch_up in self._controller.listeners:
                self._controller.listeners.remove(self._catch_up)
            if self._session.tap:
                self._session.tap.unwatch(self._composer.view)
            for handle in self._handles:
                handle.stop()
            for scope in self._scopes.values():
                self._controller.withdraw(scope)
            _discard(*self.children)
            super().close()

    _ipython_display_ = None  # That of ipywidgets 7 would be called in place of the next method.

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, str]]:
        """Note the cell that shows it, which need not be the one that made it."""
        if (kernel := self._session.kernel).is_busy:
            self._read_page()
            if not self._was_shown:
                self._cells.clear()
            self._cells.update(kernel.execution)
            self._was_shown = True
        view = {"version_major": 2, "version_minor": 0, "model_id": self._model_id}
        data = {
            "application/vnd.jupyter.widget-view+json": view,
            "text/plain": "A chat. Run this cell to open it.",
        }
        return data, {WIDGET_MARK: "chat"}

    @property
    def _handles(self) -> list[RunHandle]:
        return [prompt.handle for prompt in self._prompts if prompt.handle]

    @property
    def _thread(self) -> tuple[Any, str | None]:
        """The store and the name of the thread that is open. `None` stands for the default of each."""
        agent = self._agent or resolve.given_agent(self._session, None)
        return resolve.store_of(agent), self._composer.thread or None

    @property
    def _tracker(self) -> ThreadTracker:
        return self._session.tracker(*self._thread)

    @property
    def _grants(self) -> list[Grant]:
        """Those of the open thread and of the whole kernel."""
        scopes = self._scopes.get(self._composer.thread), self._controller.until_restart
        return [grant for grant in self._controller.grants if grant.scope in scopes]

    def _receive(self, content: Mapping[str, Any], client: str | None) -> None:
        """Take a message from the page, on any thread."""
        self._controller.main_thread.call_soon(partial(self._act, content, client))

    def _act(self, content: Mapping[str, Any], client: str | None) -> None:
        if not self.comm:
            return
        self._composer.error = ""
        with self._reporting_errors():
            match content:
                case {"type": "send", "text": str(text), "provider": str(provider)}:
                    self._enqueue(encodable(text), provider, client)
                    self._composer.send({"type": "taken", "id": content.get("id")})
                case {"type": "withdraw", "grant": str(name)}:
                    self._controller.grants.withdraw([each for each in self._grants if str(each) == name])
                case _ if self._handles:
                    raise UsageError("A turn is running in this thread. Wait for it, or stop it.")
                case {"type": "open", "thread": str(thread)}:
                    self._open(thread)
                case {"type": "new"}:
                    self._open(self._free_name("chat"))
                case {"type": "fork"}:
                    tracker = self._tracker
                    name = self._free_name(f"{short_name(tracker.thread).removesuffix('.ipynb')} fork")
                    tracker.store.name(name, next(reversed(self._history()), None))
                    self._open(name)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """Show an error above the prompt box. No cell is there to raise it in."""
        try:
            yield
        except Exception as error:
            self._composer.error = encodable(str(error) if isinstance(error, AgentcellError) else repr(error))

    def _open(self, thread: str) -> None:
        self._composer.thread, self._prompts = thread, []
        self._refresh()

    def _free_name(self, stem: str) -> str:
        taken = {thread.name for thread in self._tracker.store.threads()} | self._scopes.keys()
        return next(name for number in itertools.count(1) if (name := f"{stem} {number}") not in taken)

    def _enqueue(self, text: str, provider: str, client: str | None) -> None:
        controller = self._controller
        thread_key = id(self._foreign) if self._foreign else self._session.queue_key(*self._thread)
        page = NotebookPage(self._session.bridge, self._page.client and client, self._page.cell)
        handle = controller.open(page, self._scopes[self._composer.thread], attended=True)
        handle.cells = self._cells
        live = controller.open_widget(handle, self.model_id)
        outputs = OutputBox()
        handle.pieces = Pieces(lambda: outputs)
        widget = VBox([HTMLMath(saved.prompt(text)), outputs.widget, live])
        self._prompts.append(prompt := _SentPrompt(text, provider, handle, widget))
        if not (ticket := controller.enqueue(handle, thread_key)).done():
            live.show_queued()
        self._draw()
        ticket.add_done_callback(lambda _: controller.main_thread.call_soon(partial(self._begin, prompt)))

    def _begin(self, prompt: _SentPrompt) -> None:
        """Start a prompt whose turn has come. If it cannot start, its text goes back into the box."""
        controller, handle, finished = self._controller, prompt.handle, None
        assert handle is not None
        try:
            with self._reporting_errors():
                if not handle.is_stopped:  # It runs the user's own code, so an interrupt can end it.
                    prepare = partial(self._prepare, prompt, handle)
                    run = controller.main_thread.call_now(prepare, handle.executor)
                    finished = controller.attach(handle, controller.start(run))
        finally:
            if finished:
                finished.add_done_callback(
                    lambda _: controller.main_thread.call_soon(partial(self._end, prompt))
                )
            else:
                self._give_back(prompt.text)
                self._end(prompt)

    def _prepare(self, prompt: _SentPrompt, handle: RunHandle) -> Stream | BaseRun:
        handle.page.greet()
        if self._foreign:
            return self._foreign.stream(prompt.text)
        store, thread = self._thread
        arguments = Arguments(prompt.text, agent=prompt.provider or None, thread=thread)
        cell = CellRef(handle.page.cell, CHAT) if self._stands_on(handle.page) else CellRef(None)
        request = CellRequest(self._session, arguments, handle, cell, is_chat=True)
        place = place_of(self._session, request, handle.page, store)
        agent = resolve.resolve_agent(self._session, arguments, place.predecessor(), self._agent)
        config = configure_turn(request, agent, place)
        prompt.follows = next(reversed(self._history()), None)
        run = self._controller.runs.prepare(config)
        handle.redactor = run.redactor
        return run

    def _give_back(self, text: str) -> None:
        """Return an unsent prompt to its box, or to the chat that has replaced this one in its cell."""
        shown = self if self._cells or not self._page.cell else _latest_in_cell.get(self._page.cell, self)
        if shown is not self:
            shown._composer.error = f"{shown._composer.error}\nNot sent: {text}".strip()
        elif self.comm:
            self._composer.send({"type": "returned", "text": text})

    def _end(self, prompt: _SentPrompt) -> None:
        """Put a turn away. A clean one of a thread joins that thread's history, and any other stays."""
        handle, prompt.handle = prompt.handle, None
        assert handle is not None
        self._controller.close(handle, handle.error)
        if not self.comm:
            return
        *prompt.widget.children, live = prompt.widget.children
        _discard(live)
        if not (handle.events and (handle.error or self._foreign)):
            self._prompts.remove(prompt)
            if handle.stream:
                self._turns[handle.stream.id] = prompt.widget
        with self._reporting_errors():
            self._load_turns()
        self._draw()

    def _catch_up(self) -> None:
        """Show what a cell or another chat has added to the thread."""
        if self.comm:
            self._composer.grants = list(map(str, self._grants))
            if not (self._foreign or any(handle.stream for handle in self._handles)):
                with self._reporting_errors():
                    if self._history() != list(self._turns):
                        self._refresh()

    def _refresh(self) -> None:
        self._load_turns()
        self._draw()

    def _stands_on(self, page: NotebookPage) -> bool:
        """Whether its turns stand at its cell. In a named thread they go to the end."""
        return not self._composer.thread and page.shows(page.cell)

    def _read_page(self) -> None:
        """Take the running cell as its place."""
        self._page = self._session.page
        self._page.greet()
        _latest_in_cell[self._page.cell] = self
        if not self._foreign and self._page.shows(self._page.cell):
            page_threads(self._session, self._page, self._thread[0])

    def _history(self) -> list[str]:
        """The ids of the latest stored turns that its next prompt follows."""
        threads = self._session.page_memory(self._session.store(self._thread[0])).latest
        if threads and self._stands_on(self._page) and self._page.cell in threads.outline.cells:
            turn = PageTurn(cell=CellRef(self._page.cell, CHAT))
            line = line_of(threads.outline.with_turn(turn).above(turn))
            return [each.id for each in threads.chain(line, threads.name(None))[-_SHOWN_TURNS:]]
        view = self._tracker.refresh()
        return [turn.id for turn in itertools.islice(view.lineage(view.last), _SHOWN_TURNS)][::-1]

    def _load_turns(self) -> None:
        if self._foreign:
            return
        tracker, composer = self._tracker, self._composer
        self._turns = {id: self._turns.get(id) or self._turn(tracker, id) for id in self._history()}
        # Other notebooks' threads are left out, but not the forks that this one's was given.
        forks = f"{self._session.notebook}~"
        names = (each.name for each in tracker.store.threads())
        listed = [name for name in names if name == short_name(name) or name.startswith(forks)]
        composer.threads = {name: short_name(name) for name in ("", composer.thread, *listed)}
        composer.providers = [] if self._agent else [*provider_names(), *_models_in(self._session.namespace)]

    def _turn(self, tracker: ThreadTracker, id: str) -> HTMLMath:
        turn = tracker.store.turn(id)
        return HTMLMath(saved.prompt(turn.prompt) + saved.page(Transcript(turn.events)))

    def _draw(self) -> None:
        """Show the stored turns, each unsaved one where it ended, and then those that run or wait."""
        under: defaultdict[str | None, list[Any]] = defaultdict(list)
        pending: list[Any] = []
        for prompt in self._prompts:
            place = prompt.follows if prompt.follows in self._turns else None
            (pending if prompt.handle else under[place]).append(prompt.widget)
        turns = (widget for id, turn in self._turns.items() for widget in (turn, *under[id]))
        before, self._log.children = self._log.children, (*under[None], *turns, *pending)
        _discard(*(set(before) - set(self._log.children)))
        self._composer.busy, self._composer.grants = bool(self._handles), list(map(str, self._grants))


def _models_in(namespace: Mapping[str, object]) -> list[str]:
    """The variables that hold a driver with no CLI. Only they can give a picker its model and address."""
    drivers = (name for name, value in list(namespace.items()) if issubclass(type(value), InProcessDriver))
    return sorted(name for name in drivers if not name.startswith("_") and name not in provider_names())


def _discard(*widgets: Any) -> None:
    """Close widgets with all their parts, which closing a widget alone leaves open."""
    for widget in widgets:
        looks = (getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name))
        _discard(*getattr(widget, "children", ()), *looks)
        widget.close()
