"""A step's outputs on their way to an output area, where the front end's own renderers show them."""

import re
import sys
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, Self

from agentcell._text import cut_middle, encodable
from agentcell.notebook.steps.areas import CellArea, OutputArea
from agentcell.workcell.redaction import Redactor

_KEPT_CHARACTERS = 10_000
_BURST_CHARACTERS = 200_000
_CHARACTERS_A_SECOND = 5_000
"""What a step may print beyond the burst. A progress bar stays below that, however long it runs."""
_TABLE_CELLS = 100_000
_TOO_LARGE = f"[A step shows a table of over {_TABLE_CELLS:,} cells only as text.]"
_FLUSH_SECONDS = 0.1
_REDRAWN = re.compile(r"(?m)(^|\x1b\[A\r)(?:(?!\x1b\[A).)*\r(?=[^\r\n])")
"""What a later text is written over. A move of the cursor to the line above has to stay."""
_NOTHING = {"text/plain": ""}


class TextEnds:
    """The start and the end of a text that may grow for ever. Of a redrawn line it keeps the last state."""

    def __init__(self) -> None:
        self._head = self._tail = self._line = ""
        self._cut = 0

    def add(self, text: str) -> None:
        text = self._line + text
        text = _REDRAWN.sub(r"\1", text) if "\r" in text else text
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
    """The way from one step to an output area. Use it as a context manager, around the step.

    Args:
        shell: The kernel's shell.
        area: Where the outputs go.
        redactor: What masks the run's secrets.
        room: Entered before the first output, and left after the last.
    """

    def __init__(
        self,
        shell: Any,
        area: OutputArea,
        redactor: Redactor,
        room: AbstractContextManager[None] = nullcontext(),  # noqa: B008 - It has no state.
    ) -> None:
        self._area = area
        self._cell = CellArea(shell)
        """Where the page looks for the outputs that a widget captures."""
        self._redactor = redactor
        self._room, self._leaving = room, ExitStack()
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
        self._is_slot_stale = self._is_flush_due = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._held_back:
                self._area.write(self._last_stream, self._redactor.text(str(self._held_back)))
            self.flush(now=True)
            self._leaving.close()

    def write(self, stream: str, text: str) -> None:
        text = encodable(text)
        with self._lock:
            self._prepare()
            is_captured = is_captured_by_widget()
            if self._has_cleared and not is_captured:
                return self._write_to_slot(text)
            if self._held_back or not self._may_print(len(text)):
                self._held_back, self._last_stream = self._held_back or TextEnds(), stream
                return self._held_back.add(text)
            self._last_stream = stream
            (self._cell if is_captured else self._area).write(stream, self._redactor.text(text))
            return self.flush() if "\n" in text and not self._flushed else None  # The first line, at once.

    def flush(self, *, now: bool = False) -> None:
        """Send what was printed, at most ten times a second. The area sends the rest by itself."""
        with self._lock:
            if is_captured_by_widget():  # At once, since the widget may be about to let go.
                self._cell.flush()
            if self._has_begun and (now or time.monotonic() - self._flushed > _FLUSH_SECONDS):
                self._flushed = time.monotonic()
                self._area.flush()
                if self._is_slot_stale:
                    self._is_slot_stale, text = False, self._redactor.text(str(self._slot_text))
                    self._area.display({"text/plain": text}, {}, self._slots[self._used - 1], update=True)

    def display(
        self, data: Mapping[str, Any], metadata: Mapping[str, Any], id: str | None, *, update: bool
    ) -> None:
        data = _bounded(self._redactor.within(dict(data)))
        with self._lock:
            if update:
                return self._area.display(data, metadata, id, update=True)
            self._prepare()
            self.flush(now=True)
            self._slot_text = None
            if is_captured_by_widget():
                return self._cell.display(data, metadata, id, update=False)
            if not id:
                return self._fill_slot(data, metadata)
            self._named.add(id)
            return self._area.display(data, metadata, id, update=False)

    def clear(self, *, wait: bool) -> None:
        """Empty what the step has displayed. Text that it printed before its first clear has to stay."""
        with self._lock:
            if is_captured_by_widget():
                self._cell.flush()
                return self._cell.clear(wait=wait)
            self._has_cleared = self._clears_next = True
            return None if wait else self._empty_slots(keep=0)

    def _prepare(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._leaving.enter_context(self._room)
        if self._clears_next:
            self._empty_slots(keep=1)  # That one is about to be filled, and so does not flicker.

    def _empty_slots(self, *, keep: int) -> None:
        for id in (*self._slots[keep : self._used], *self._named):
            self._area.display(_NOTHING, {}, id, update=True)
        self._named.clear()
        self._used, self._slot_text, self._clears_next, self._is_slot_stale = 0, None, False, False

    def _fill_slot(self, data: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
        if not (is_reused := self._used < len(self._slots)):
            self._slots.append(uuid.uuid4().hex)
        self._used += 1
        self._area.display(data, metadata, self._slots[self._used - 1], update=is_reused)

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
        if self._is_slot_stale and not self._is_flush_due:
            self._is_flush_due = True
            threading.Timer(_FLUSH_SECONDS, self._flush_late).start()

    def _flush_late(self) -> None:
        with self._lock:
            self._is_flush_due = False
            self.flush(now=True)

    def _may_print(self, length: int) -> bool:
        now = time.monotonic()
        earned, self._counted = (now - self._counted) * _CHARACTERS_A_SECOND, now
        self._allowance = min(_BURST_CHARACTERS, self._allowance + earned) - length
        return self._allowance >= 0


def _bounded(data: dict[str, Any]) -> dict[str, Any]:
    """A display that cannot freeze the page, as a whole table would where `display.max_rows` is `None`."""
    text, html = data.get("text/plain"), data.get("text/html")
    if isinstance(html, str) and html.count("<td") > _TABLE_CELLS:
        return {"text/plain": f"{cut_middle(str(text or ''), 2 * _KEPT_CHARACTERS)}\n{_TOO_LARGE}"}
    return data | {"text/plain": cut_middle(text, _BURST_CHARACTERS)} if isinstance(text, str) else data


def is_captured_by_widget() -> bool:
    """Whether the code is inside `with Output():`, so that the page gives its outputs to that widget."""
    if not (output := getattr(sys.modules.get("ipywidgets"), "Output", None)):
        return False
    module = sys.modules["ipywidgets.widgets.widget"]
    widgets = module._instances if hasattr(module, "_instances") else output.widgets  # As in ipywidgets 7.
    return any(isinstance(widget, output) and widget.msg_id for widget in list(widgets.values()))
