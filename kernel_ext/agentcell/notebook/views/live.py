"""The widget that shows a run while it goes, and takes its clicks."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import traitlets
from anywidget import AnyWidget
from pydantic_core import to_jsonable_python

from agentcell import _loop
from agentcell.driver import Event, RunStarted, ToolAction
from agentcell.notebook.kernel.comm_tap import CommTap
from agentcell.notebook.views import saved
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.message_box import MessageBox
from agentcell.notebook.views.patches import PatchSource

STATIC = Path(__file__).parent.parent / "static"
_BATCH_SECONDS = 0.05
_KEPT_OPEN = 8

_retired: deque["LiveView"] = deque()
# Reused, because ipykernel opens a socket for each thread that sends, and closes it only seconds later.
_senders = ThreadPoolExecutor(256, "agentcell-view")


class LiveView(AnyWidget):
    """A run's widget. It sends numbered batches of patches, at most twenty a second, from another thread.

    It uses messages and not traits for that, because traits do not sync while a cell blocks.

    Args:
        answers: What its buttons act on.
        stop: What its Stop does.
        tap: What delivers its clicks while a cell blocks.
        cell: The id of the cell that shows it.
        holder: The id of the widget that it stands in, if it is not an output of its own.
        patience: The seconds that a page may take to say that it shows the widget.
    """

    _esm = (STATIC / "run.js").read_text(encoding="utf-8")
    _css = (STATIC / "widgets.css").read_text(encoding="utf-8")

    location = traitlets.Dict().tag(sync=True)
    """Its own id, its cell's and its holder's, by which the JupyterLab extension finds it."""
    farewell = traitlets.Dict(saved.farewell()).tag(sync=True)
    """The HTML with which the page ends the run by itself, if the kernel ends first."""

    def __init__(
        self,
        answers: ApprovalAnswers,
        stop: Callable[[], None],
        tap: CommTap | None,
        *,
        cell: str | None,
        holder: str | None,
        patience: float,
    ) -> None:
        self.pages = 0
        """How many have answered, which is the only proof that widgets work in this front end."""
        self.failure = ""
        """Why it cannot show the run, if it cannot."""
        self._unseen_from: float | None = time.monotonic() + patience
        self._replaced = threading.Event()
        self._saved: dict[str, Any] | None = None
        self._answers = answers
        self._stop = stop
        self._tap = tap
        self._source = PatchSource(answers)
        self._box = MessageBox()
        self._actions: list[dict[str, Any]] = []
        self._printing: set[str] = set()
        self._began = time.monotonic()
        self._batch = 0
        self._resend = True
        self._sending = False
        self._guard = threading.Lock()
        self._dirty = False
        id = uuid.uuid4().hex
        if tap:  # Before the page can hear of it: a greeting that passed the tap would wait behind the cell.
            tap.watch(id, lambda content, _client: self._receive(content), self.send_state)
        with self._guard:
            super().__init__(model_id=id, location={"view": id, "cell": cell, "holder": holder or id})
            self.on_msg(lambda _widget, content, _buffers: self._receive(content))

    @property
    def is_unseen(self) -> bool:
        """Whether no page shows its cards: none answered in time, its output is gone, or it has failed."""
        since = self._unseen_from
        return bool(self.failure) or (since is not None and time.monotonic() > since)

    def add(self, event: Event) -> None:
        """Take in an event, from any thread. A second `RunStarted` replaces the run that is shown."""
        with self._changing():
            if isinstance(event, RunStarted):
                earlier, self._source, self._resend = self._source, PatchSource(self._answers), True
                self._source.cuts, self._source.is_stopping = earlier.cuts, earlier.is_stopping
            elif isinstance(event, ToolAction):
                self._actions.append({"action": event.action, "payload": _plain(event.payload)})
            self._source.add(event)
            self._box.add(event)

    def show_message_box(self, send: Callable[[str], None]) -> None:
        """Offer a box whose messages go to `send`, until the run ends."""
        with self._changing():
            self._box.send = send

    def show_queued(self) -> None:
        with self._changing():
            self._source.is_queued = True

    def show_stopping(self) -> None:
        with self._changing():
            self._source.is_stopping = True

    def show_printed(self, call_id: str, printed: Callable[[], str]) -> None:
        """Note that a step has printed more. It takes no lock, which an interrupt here could leave held."""

        def note() -> None:
            self._printing.discard(call_id)
            with self._changing():
                self._source.show_printed(call_id, printed)

        if call_id not in self._printing:
            self._printing.add(call_id)
            _loop.call_soon(note)

    def show_only_below(self, cuts: Sequence[str]) -> None:
        """Leave out what stands above these steps' outputs."""
        with self._changing():
            self._source.cuts = cuts

    def redraw(self) -> None:
        """Send what has changed with no event, which is the standing grants."""
        with self._changing():
            pass

    def fail(self, error: object) -> None:
        """Show that it has failed, in place of the run. Stop still works."""
        with self._changing():
            self._resend |= not self.failure
            self.failure = self.failure or ascii(error)[:500]

    def retire(self, data: Mapping[str, str], metadata: Mapping[str, Any]) -> None:
        """Note that the saved output has replaced it, except in a page that was reloaded or closed.

        For those the latest few stay open, and hand over the whole run as one output.
        """
        with self._guard:
            self._saved = {"data": data, "metadata": metadata, "isWhole": True}
            self._stop = lambda: None  # Or the view would keep the whole run alive, its raw output included.
            self._box.send = None
            self._resend |= self.pages > 1
            self._wake()
        self._replaced.set()  # Its sender is free for the next cell.
        _retired.append(self)
        if len(_retired) > _KEPT_OPEN:
            _retired.popleft().close()

    def close(self) -> None:
        if (
            self.comm and self.pages and not self._saved
        ):  # A page may keep showing it, so it must be complete.
            self._resend = self._dirty = True
            self._send_batches()
        if self._tap and self.comm:
            self._tap.unwatch(self.model_id)
        if self.layout:
            self.layout.close()
        super().close()

    def _receive(self, content: Mapping[str, Any]) -> None:
        """Act on a message from the page. While a cell blocks, this is not the main thread."""
        match content:
            case {"type": "hello" | "resend" as kind}:
                with self._changing():
                    self._resend = True
                    if kind == "hello":
                        self.pages, self._unseen_from = self.pages + 1, None
            case {"type": "shown", "shown": bool(shown)}:
                self._unseen_from = None if shown else time.monotonic()
            case {"type": "failed", "error": str(error)}:
                self.fail(error)
            case {"type": "stop"}:
                self._stop()
            case {"type": "message", "id": str(id), "text": str(text)}:
                with self._changing():  # So its receipt is in any batch that ends the run.
                    self._box.submit(id, text)
                    self._resend |= not self._box.receipts[id]  # A refusal changes no block.
            case {"type": "withdraw", "grant": str(name)}:
                self._answers.withdraw(name)
            case {"type": "answer", "request": str(id), "action": str(action), "text": str(text)}:
                if request := self._source.requests.get(id):
                    self._answers.answer(request, action, text)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._guard:
            yield
            self._wake()

    def _wake(self) -> None:
        self._dirty = True
        if self.pages and not self._sending:
            self._sending = True
            _senders.submit(self._send_batches)

    def _send_batches(self) -> None:
        try:
            while batch := self._next_batch():
                if batch["patches"] or batch["actions"]:
                    self.send(batch)
                if batch["elapsed"] and self._source.transcript:  # No pause holds back the first word.
                    self._replaced.wait(_BATCH_SECONDS)
        except Exception as error:
            self._sending = False
            if not self.failure:  # If even the notice cannot be sent, the typed question tells of it.
                self.fail(error)

    def _next_batch(self) -> dict[str, Any] | None:
        with self._guard:
            self._sending, self._dirty = self._dirty, False
            if not self._sending:
                return None
            source, whole, self._resend = self._source, self._resend, False
            actions, self._actions = [] if self.failure else self._actions, []
            source.outbox = self._box.waiting_html()
            patches = source.patches(whole=whole, failure=self.failure)
            self._batch += bool(patches or actions)
            is_over = source.transcript.finished or self._saved
            return {
                "number": self._batch,
                "whole": whole,
                "patches": patches,
                "actions": actions,
                "elapsed": None if is_over else time.monotonic() - self._began,
                "waiting": bool(source.requests),
                "takesMessages": bool(self._box.send) and not (is_over or self.failure),
                "receipts": dict(self._box.receipts),
                "saved": self._saved if whole else None,
            }


def _plain(payload: object) -> Any:
    return to_jsonable_python(payload, inf_nan_mode="null", bytes_mode="base64", fallback=repr)
