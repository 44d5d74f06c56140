"""A step's outputs on their way to its cell, where the front end's own renderers show them."""

import re
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Self

from agentcell._text import encodable
from agentcell.notebook.views.cell_output import publish
from agentcell.workcell.redaction import Redactor

_KEPT_CHARACTERS = 10_000
_BURST_CHARACTERS = 200_000
_CHARACTERS_A_SECOND = 5_000
"""What a step may print beyond the burst. A progress bar stays below that, however long it runs."""
_FLUSH_SECONDS = 0.1
_REDRAWN = re.compile(r"(?m)^.*\r(?=[^\r\n])")
_NOTHING = {"text/plain": ""}


class TextEnds:
    """The start and the end of a text that may grow for ever. Of a redrawn line it keeps the last state."""

    def __init__(self) -> None:
        self._head = self._tail = self._line = ""
        self._cut = 0

    def add(self, text: str) -> None:
        text = self._line + text
        text = _REDRAWN.sub("", text) if "\r" in text else text
        end = len(text) if len(text) > _KEPT_CHARACTERS else text.rfind("\n") + 1
        room, self._line = min(end, _KEPT_CHARACTERS - len(self._head)), text[end:]
        self._head += text[:room]
        self._tail += text[room:end]
        if len(self._tail) > 2 * _KEPT_CHARACTERS:
            self._cut, self._tail = (
                self._cut + len(self._tail) - _KEPT_CHARACTERS,
                self._tail[-_KEPT_CHARACTERS:],
            )

    def __str__(self) -> str:
        tail = (self._tail + self._line)[-_KEPT_CHARACTERS:]
        cut = self._cut + len(self._tail) + len(self._line) - len(tail)
        return f"{self._head}\n[… {cut:,} characters cut …]\n{tail}" if cut else self._head + tail


class StepOutput:
    """The way from one step to its cell. Use it as a context manager, around the step.

    Args:
        shell: The kernel's shell.
        redactor: What masks the run's secrets.
        begin: Called before the first output.
        end: Called after the last, if there was one.
    """

    def __init__(
        self, shell: Any, redactor: Redactor, begin: Callable[[], None], end: Callable[[], None]
    ) -> None:
        self._publisher = shell.display_pub
        self._redactor = redactor
        self._begin, self._end = begin, end
        # Taken now, before the capture taps them.
        self._writes = {"stdout": sys.stdout.write, "stderr": sys.stderr.write}
        self._flushes = sys.stdout.flush, sys.stderr.flush
        self._lock = threading.RLock()
        self._has_begun = False
        self._last_stream = ""
        self._flushed = 0.0
        self._allowance, self._counted = float(_BURST_CHARACTERS), time.monotonic()
        self._held_back: TextEnds | None = None
        self._slots: list[str] = []
        """The ids of its displays. A clear would empty the whole cell, so these are emptied instead."""
        self._named: set[str] = set()
        """The ids that the code itself gave."""
        self._used = 0
        self._has_cleared = self._clears_next = False
        self._slot_text: TextEnds | None = None
        self._is_slot_stale = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._held_back:
                self._writes[self._last_stream](self._redactor.text(str(self._held_back)))
            if self._has_begun:
                self.flush(now=True)
                self._end()

    def begin(self) -> None:
        """Note that the step has outputs."""
        with self._lock:
            if not self._has_begun:
                self._has_begun = True
                self._begin()

    def write(self, stream: str, text: str) -> None:
        text = encodable(text)
        with self._lock:
            self._prepare()
            if self._has_cleared and not is_captured_by_widget():
                return self._write_to_slot(text)
            if self._held_back or not self._may_print(len(text)):
                self._held_back, self._last_stream = self._held_back or TextEnds(), stream
                return self._held_back.add(text)
            self._last_stream = stream
            self._writes[stream](self._redactor.text(text))
            return None if self._flushed else self.flush()

    def flush(self, *, now: bool = False) -> None:
        """Send what was printed, at most ten times a second. The kernel sends the rest by itself."""
        with self._lock:
            if self._has_begun and (now or time.monotonic() - self._flushed > _FLUSH_SECONDS):
                self._flushed = time.monotonic()
                for flush in self._flushes:
                    flush()
                if self._is_slot_stale:
                    self._is_slot_stale, text = False, self._redactor.text(str(self._slot_text))
                    self._send({"text/plain": text}, {}, self._slots[self._used - 1], update=True)

    def display(
        self, data: Mapping[str, Any], metadata: Mapping[str, Any], id: str | None, *, update: bool
    ) -> None:
        data = self._redactor.within(dict(data))
        with self._lock:
            if update:
                return self._send(data, metadata, id, update=True)
            self._prepare()
            self.flush(now=True)
            self._slot_text = None
            if not is_captured_by_widget():
                if not id:
                    return self._fill_slot(data, metadata)
                self._named.add(id)
            return self._send(data, metadata, id, update=False)

    def clear(self, *, wait: bool) -> None:
        """Empty what the step has displayed. Text that it printed before its first clear has to stay."""
        with self._lock:
            if is_captured_by_widget():
                self.flush(now=True)
                return type(self._publisher).clear_output(self._publisher, wait)  # type: ignore[no-any-return]
            self._has_cleared = self._clears_next = True
            return None if wait else self._empty_slots(keep=0)

    def _prepare(self) -> None:
        self.begin()
        if self._clears_next:
            self._empty_slots(keep=1)  # That one is about to be filled, and so does not flicker.

    def _empty_slots(self, *, keep: int) -> None:
        for id in (*self._slots[keep : self._used], *self._named):
            self._send(_NOTHING, {}, id, update=True)
        self._named.clear()
        self._used, self._slot_text, self._clears_next, self._is_slot_stale = 0, None, False, False

    def _fill_slot(self, data: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
        if not (is_reused := self._used < len(self._slots)):
            self._slots.append(uuid.uuid4().hex)
        self._used += 1
        self._send(data, metadata, self._slots[self._used - 1], update=is_reused)

    def _write_to_slot(self, text: str) -> None:
        if self._slot_text is None:
            self._slot_text = TextEnds()
            if self._used == len(self._slots):
                self._fill_slot(_NOTHING, {})
            else:
                self._used += 1
        self._slot_text.add(text)
        self._is_slot_stale = True
        if text.endswith("\n"):
            self.flush()

    def _may_print(self, length: int) -> bool:
        now = time.monotonic()
        earned, self._counted = (now - self._counted) * _CHARACTERS_A_SECOND, now
        self._allowance = min(_BURST_CHARACTERS, self._allowance + earned) - length
        return self._allowance >= 0

    def _send(
        self, data: Mapping[str, Any], metadata: Mapping[str, Any], id: str | None, *, update: bool
    ) -> None:
        publish(self._publisher, data, metadata, id, update=update)


def is_captured_by_widget() -> bool:
    """Whether the code is inside `with Output():`, so that the page gives its outputs to that widget."""
    widgets = sys.modules.get("ipywidgets.widgets.widget")
    output = getattr(sys.modules.get("ipywidgets"), "Output", ())
    return any(isinstance(w, output) and w.msg_id for w in list(getattr(widgets, "_instances", {}).values()))
