"""Output areas: the places that take a run's outputs. The chat's is in `views/output_box.py`."""

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from operator import methodcaller
from typing import Any, Protocol

Bundle = Mapping[str, Any]

_BATCH_SECONDS = 0.2


class OutputArea(Protocol):
    """A list of outputs that a front end renders."""

    def write(self, stream: str, text: str) -> None:
        """Add text. It shows soon, and at once after `flush`."""

    def flush(self) -> None: ...

    def display(self, data: Bundle, metadata: Bundle, id: str | None, *, update: bool) -> None:
        """Add a display, or `update` those that have this id."""


class CellArea:
    """The outputs of the running cell. Make it before a step's capture taps the streams."""

    def __init__(self, shell: Any) -> None:
        self._publisher = shell.display_pub
        self._writes = {"stdout": sys.stdout.write, "stderr": sys.stderr.write}
        self._flushes = sys.stdout.flush, sys.stderr.flush

    def write(self, stream: str, text: str) -> None:
        self._writes[stream](text)

    def flush(self) -> None:
        for flush in self._flushes:
            flush()

    def display(self, data: Bundle, metadata: Bundle, id: str | None, *, update: bool) -> None:
        publish = type(self._publisher).publish  # The class's, since a running step has tapped the object's.
        publish(self._publisher, dict(data), dict(metadata), transient=_transient(id), update=update)

    def clear(self, *, wait: bool) -> None:
        type(self._publisher).clear_output(self._publisher, wait)


class BatchingArea(ABC):
    """The base of an area that gathers text before it sends any, as a kernel's streams do."""

    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {}
        self._lock = threading.RLock()

    def write(self, stream: str, text: str) -> None:
        with self._lock:
            if not self._texts:
                threading.Timer(_BATCH_SECONDS, self.flush).start()
            self._texts.setdefault(stream, []).append(text)

    def flush(self) -> None:
        with self._lock:
            texts, self._texts = self._texts, {}
            for stream, pieces in texts.items():
                self._print(stream, "".join(pieces))

    @abstractmethod
    def _print(self, stream: str, text: str) -> None: ...


class EarlierCellArea(BatchingArea):
    """The outputs of the cell that this `request` ran, even after its end and while another cell runs."""

    def __init__(self, ipykernel: Any, request: Mapping[str, Any]) -> None:
        super().__init__()
        self._ipykernel = ipykernel
        self._request = request

    def display(self, data: Bundle, metadata: Bundle, id: str | None, *, update: bool) -> None:
        kind = "update_display_data" if update else "display_data"
        self._send(kind, {"data": dict(data), "metadata": dict(metadata), "transient": _transient(id)})

    def _print(self, stream: str, text: str) -> None:
        self._send("stream", {"name": stream, "text": text})

    def _send(self, kind: str, content: dict[str, Any]) -> None:
        self._ipykernel.session.send(self._ipykernel.iopub_socket, kind, content, self._request)


class HeldArea(BatchingArea):
    """Outputs that nobody sees yet. Of a display that is updated it keeps the last state."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[object, Callable[[OutputArea], None]] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def display(self, data: Bundle, metadata: Bundle, id: str | None, *, update: bool) -> None:
        with self._lock:
            self._calls.pop(key := id if update else object(), None)
            self._calls[key] = methodcaller("display", data, metadata, id, update=update)

    def send_to(self, area: OutputArea) -> None:
        for call in self._calls.values():
            call(area)
            area.flush()

    def _print(self, stream: str, text: str) -> None:
        self._calls[object()] = methodcaller("write", stream, text)


def _transient(id: str | None) -> dict[str, str]:
    return {"display_id": id} if id else {}
