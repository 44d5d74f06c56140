"""The tap on the kernel's shell socket, which hears our widgets' clicks while a cell blocks.

ipykernel handles shell messages one after another, so a click waits behind the running cell and every
cell queued after it. The tap stands in front of the kernel's own callback on the shell socket: it takes
the messages for our comms and passes all others on, untouched and in order.

The attributes that it uses are public but undocumented. Where one is missing there is no tap, and
requests are asked through `input()`.
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, Self

from agentcell.notebook.kernel.info import Kernel

_REQUEST = "agentcell-"
_WIDGET_CONTROL = "jupyter.widget.control"
_PUMP_SECONDS = 0.01


Receiver = Callable[[Mapping[str, Any], str], None]
"""Takes a message's content, and the id of the page that sent it."""


class _OpenRequest(NamedTuple):
    answer: Future[dict[str, Any]]
    page: str | None


class _Watcher(NamedTuple):
    receive: Receiver
    send_state: Callable[[], None]


class CommTap:
    """The kernel's one tap. It stays for good, since the socket has a single callback."""

    def __init__(self, cells: Kernel) -> None:
        kernel: Any = cells.ipykernel
        self._cells = cells
        self._kernel = kernel
        self._requests: dict[str, _OpenRequest] = {}
        self._stream = kernel.shell_stream
        self._watchers: dict[str, _Watcher] = {}
        self._blocked = False
        # ipykernel 7 reads the socket on a thread of its own. Version 6 reads it on the one that we block.
        self._has_reader = getattr(kernel, "shell_channel_thread", None) is not None
        install = partial(self._stream.on_recv, self._on_frames, copy=False)
        if self._has_reader:
            self._forward = kernel.shell_channel_thread_main
            self._stream.io_loop.add_callback(install)
        else:
            self._forward = partial(kernel.schedule_dispatch, kernel.dispatch_shell)
            install()

    @classmethod
    def of(cls, kernel: Kernel) -> Self | None:
        try:
            return cls(kernel)
        except AttributeError:
            return None

    def watch(self, comm_id: str, receive: Receiver, send_state: Callable[[], None]) -> None:
        """Deliver a widget's custom messages to `receive`, which must be quick and safe on any thread."""
        self._watchers[comm_id] = _Watcher(receive, send_state)

    def unwatch(self, comm_id: str) -> None:
        self._watchers.pop(comm_id, None)

    def request(self, target: str, data: Mapping[str, object], page: str | None) -> Future[dict[str, Any]]:
        """Open a comm, which a page closes with its answer. Cancel the future to give up.

        Every client without the extension closes it empty. That counts only from the `page` that is asked.
        """
        id = f"{_REQUEST}{uuid.uuid4().hex}"
        answer: Future[dict[str, Any]] = Future()
        self._requests[id] = _OpenRequest(answer, page)
        answer.add_done_callback(lambda _: self._requests.pop(id))
        content = {"comm_id": id, "target_name": target, "data": data}
        self._kernel.session.send(self._kernel.iopub_socket, "comm_open", content)
        return answer

    @contextmanager
    def blocking(self) -> Iterator[None]:
        """Wrap code that holds the main thread."""
        outer, self._blocked = self._blocked, True
        done = threading.Event()
        pump = threading.Thread(target=self._pump, args=(done,), name="agentcell-tap", daemon=True)
        try:
            if not (self._has_reader or outer):
                pump.start()
            yield
        finally:
            done.set()
            self._blocked = outer
            if pump.is_alive():
                pump.join()

    def _pump(self, done: threading.Event) -> None:
        while not done.wait(_PUMP_SECONDS):
            self._stream.flush()

    def _on_frames(self, frames: list[Any]) -> Any:
        try:
            if self._take(frames):
                return None
        except Exception:
            self._kernel.log.exception("agentcell could not handle a message, and passes it on")
        return self._forward(frames)

    def _take(self, frames: list[Any]) -> bool:
        kernel, session = self._kernel, self._kernel.session
        identities, parts = session.feed_identities(frames, copy=False)
        # Only a peek: deserializing uses up the signature, and the kernel would then refuse the message.
        kind = session.unpack(parts[1].bytes)["msg_type"]
        if kind not in ("comm_msg", "comm_open", "comm_close", "kernel_info_request"):
            return False
        content = session.unpack(parts[4].bytes)
        id = content.get("comm_id", "")
        watcher = self._watchers.get(id) if kind == "comm_msg" else None
        if not (watcher or id.startswith(_REQUEST) or (self._blocked and self._rebuilds_page(kind, content))):
            return False
        message = session.deserialize(parts, copy=False)
        sender = message["header"]["session"]
        if watcher:
            # Not through the comm, whose post_execute event would show and close a half-drawn figure.
            self._deliver(watcher, content["data"], sender)
        elif id.startswith(_REQUEST):
            with suppress(KeyError, InvalidStateError):  # It came late.
                if content["data"] or sender == self._requests[id].page:
                    self._requests[id].answer.set_result(content["data"])
        elif kind == "kernel_info_request":
            reply = {"status": "ok", **kernel.kernel_info}
            session.send(self._stream, "kernel_info_reply", reply, message, identities)
        else:
            kernel.shell_handlers[kind](self._stream, identities, message)
        self._status("idle", message)  # A front end waits for that to end its request.
        if self._cells.is_busy:
            self._status("busy", self._cells.request)
        return True

    def _deliver(self, watcher: _Watcher, data: Mapping[str, Any], sender: str) -> None:
        if data.get("method") == "custom":
            watcher.receive(data["content"], sender)
        elif data.get("method") == "request_state":
            watcher.send_state()

    def _rebuilds_page(self, kind: str, content: Mapping[str, Any]) -> bool:
        """Whether a reloaded page needs an answer to this before it can show its widgets."""
        if kind == "comm_msg":
            comm = self._kernel.comm_manager.comms.get(content["comm_id"])
            return comm is not None and comm.target_name == _WIDGET_CONTROL
        return kind == "kernel_info_request" or content.get("target_name") == _WIDGET_CONTROL

    def _status(self, state: str, parent: Mapping[str, Any]) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, "status", {"execution_state": state}, parent)
