"""The widget that shows a run while it goes, and takes its clicks."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import traitlets
from anywidget import AnyWidget
from pydantic_core import to_jsonable_python

from agentcell.agents.approvals import ApprovalRequest
from agentcell.driver import Event, RunStarted, ToolAction
from agentcell.notebook.kernel.comm_tap import CommTap
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.patches import PatchSource

STATIC = Path(__file__).parent.parent / "static"
_BATCH_SECONDS = 0.05
_KEPT_OPEN = 8

_retired: deque["LiveView"] = deque()
# Reused, because ipykernel opens a socket for each thread that sends, and closes it only seconds later.
_senders = ThreadPoolExecutor(256, "agentcell-view")


class LiveView(AnyWidget):
    """Sends numbered batches of patches, at most twenty a second, from another thread.

    It uses messages and not traits for that, because traits do not sync while a cell blocks.
    """

    _esm = (STATIC / "run.js").read_text(encoding="utf-8")
    _css = (STATIC / "widgets.css").read_text(encoding="utf-8")

    whereabouts = traitlets.Dict().tag(sync=True)
    """Its own id and its cell's, by which the JupyterLab extension finds it."""

    def __init__(
        self, desk: ApprovalAnswers, stop: Callable[[], None], tap: CommTap | None, cell: str | None
    ) -> None:
        id = uuid.uuid4().hex
        super().__init__(model_id=id, whereabouts={"view": id, "cell": cell})
        self.connected = threading.Event()
        """Set once a browser has answered, which is the only proof that buttons can be seen."""
        self._replaced = threading.Event()
        self._pages = 0
        self._saved: dict[str, Any] | None = None
        self._desk = desk
        self._stop = stop
        self._tap = tap
        self._blocks = PatchSource()
        self._actions: list[dict[str, Any]] = []
        self._began = time.monotonic()
        self._batch = 0
        self._resend = True
        self._sending = False
        self._guard = threading.Lock()
        self._dirty = False
        self.on_msg(lambda _widget, content, _buffers: self._receive(content))
        if tap:
            tap.watch(self.model_id, self._receive, self.send_state)

    def add(self, event: Event) -> None:
        """Take in an event, from any thread. A second `RunStarted` replaces the run that is shown."""
        with self._guard:
            if isinstance(event, RunStarted):
                self._blocks, self._resend = PatchSource(), True
            elif isinstance(event, ToolAction):
                self._actions.append({"action": event.action, "payload": _plain(event.payload)})
            self._blocks.add(event)
            self._wake()

    def take_buttons_off(self, request: ApprovalRequest) -> None:
        with self._guard:
            self._blocks.take_buttons_off(request)
            self._wake()

    def retire(self, data: Mapping[str, str], metadata: Mapping[str, Any]) -> None:
        """The saved output has replaced it, except in a page that was reloaded or closed.

        For those the latest few stay open, and hand that output over.
        """
        with self._guard:
            self._saved = {"data": data, "metadata": metadata}
            self._stop = lambda: None  # Or the view would keep the whole run alive, its raw output included.
            if self._pages > 1:
                self._resend = True
                self._wake()
        self._replaced.set()  # Its sender is free for the next cell.
        _retired.append(self)
        if len(_retired) > _KEPT_OPEN:
            _retired.popleft().close()

    def close(self) -> None:
        if self._tap and self.comm:
            self._tap.unwatch(self.model_id)
        if self.layout:
            self.layout.close()
        super().close()

    def _receive(self, content: Mapping[str, Any]) -> None:
        """A message from the page. While a cell blocks, this is not the main thread."""
        match content:
            case {"type": "hello" | "resend" as kind}:
                self._pages += kind == "hello"
                self.connected.set()
                with self._guard:
                    self._resend = True
                    self._wake()
            case {"type": "stop"}:
                self._stop()
            case {"type": "answer", "request": str(id), "action": str(action), "text": str(text)}:
                if request := self._blocks.requests.get(id):
                    self._desk.answer(request, action, text)

    def _wake(self) -> None:
        self._dirty = True
        if self.connected.is_set() and not self._sending:
            self._sending = True
            _senders.submit(self._send_batches)

    def _send_batches(self) -> None:
        while batch := self._next_batch():
            if batch["patches"] or batch["actions"]:
                self.send(batch)
            if self._blocks.transcript:  # A pause after the header alone would hold back the first word.
                self._replaced.wait(_BATCH_SECONDS)

    def _next_batch(self) -> dict[str, Any] | None:
        with self._guard:
            self._sending, self._dirty = self._dirty, False
            if not self._sending:
                return None
            whole, self._resend = self._resend, False
            actions, self._actions = self._actions, []
            patches = self._blocks.everything() if whole else self._blocks.patches()
            self._batch += bool(patches or actions)
            elapsed = None if self._blocks.transcript.finished else time.monotonic() - self._began
            return {
                "number": self._batch,
                "whole": whole,
                "patches": patches,
                "actions": actions,
                "elapsed": elapsed,
                "waiting": bool(self._blocks.requests),
                "saved": self._saved if whole else None,
            }


def _plain(payload: object) -> Any:
    return to_jsonable_python(payload, inf_nan_mode="null", bytes_mode="base64", fallback=repr)
