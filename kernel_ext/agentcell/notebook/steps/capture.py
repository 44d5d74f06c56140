"""The capture of a step's outputs: what it prints and displays, in order, as the model will read it.

It taps the kernel's own streams and publisher, so a logging handler from an earlier cell is heard too.
"""

import base64
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, ClassVar
from weakref import WeakSet

from agentcell.agents.toolbox import MAX_RESULT_IMAGES
from agentcell.notebook.data import bundle_parts
from agentcell.notebook.steps.areas import Bundle
from agentcell.notebook.steps.forks import ChildPrints
from agentcell.notebook.steps.patching import patched
from agentcell.notebook.steps.step_output import StepOutput, TextEnds, is_captured_by_widget
from agentcell.notebook.views.code import printable
from agentcell.toolsy import Chunk

STDOUT, STDERR, TRACEBACK = "text/x-stdout", "text/x-stderr", "text/x-traceback"

_MAX_DISPLAYS = 100
_TOO_MANY = f"[Only the first {_MAX_DISPLAYS} displays are kept.]"
_MAX_STRETCHES = 200
"""Of printed text. Later text joins the last stretch of its stream, so that memory stays bounded."""
_INERT = ("application/javascript", "application/json", "application/pdf")


class Capture:
    """The outputs of one step. With a `page` they also go there, as they happen.

    A `preview` hears of each new text, and gets a function that gives all the text so far. `wording` is the
    version of the words for a display.
    """

    _open: ClassVar[list["Capture"]] = []
    """There are several if a step waits for another run. Only the last one hears."""

    def __init__(
        self,
        shell: Any,
        page: StepOutput | None,
        preview: Callable[[Callable[[], str]], None] | None,
        wording: int,
    ) -> None:
        self._preview = preview
        self._wording = wording
        self._shell = shell
        self._page = page
        self._outputs: dict[object, tuple[str, TextEnds] | Bundle] = {}
        self._last_text: dict[str, TextEnds] = {}
        self._displays = 0
        self._clears_next = False
        self._lock = threading.RLock()
        # The threads that a step starts are part of it, and so are those that read its file descriptors.
        watchers = {getattr(stream, "watch_fd_thread", None) for stream in (sys.stdout, sys.stderr)}
        self._threads = WeakSet(filter(None, {*watchers, threading.current_thread()}))
        self._children: ChildPrints | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        publisher = self._shell.display_pub
        taps: list[tuple[object, str, Callable[..., Any]]] = [
            (publisher, "publish", self._publish),
            (publisher, "clear_output", self._clear),
            (sys.stdout, "write", partial(self._write, "stdout")),
            (sys.stderr, "write", partial(self._write, "stderr")),
            *((stream, "flush", self._flush) for stream in (sys.stdout, sys.stderr)),
            (threading.Thread, "start", partial(self._start, threading.Thread.start)),
        ]
        with ExitStack() as undo:
            if self._page:
                undo.enter_context(self._page)
            for target, name, tap in taps:
                undo.enter_context(patched(target, name, self._own(tap, getattr(target, name))))
            self._open.append(self)
            undo.callback(self._open.remove, self)
            undo.callback(lambda: self._children.close() if self._children else None)
            yield

    @classmethod
    def before_fork(cls) -> None:
        for capture in cls._open[-1:]:
            if capture._is_speaking():
                capture._children = capture._children or ChildPrints(capture._write)

    @classmethod
    def after_fork(cls) -> None:
        """Have a child of the running step print by way of that step."""
        for capture in cls._open[-1:]:
            if capture._children and threading.current_thread() in capture._threads:
                capture._children.adopt()
        cls._open = []

    def tell(self, text: str, mime: str = STDERR) -> None:
        """Add text that only the model needs."""
        with self._lock:
            if self._clears_next:
                self._forget()
            last = next(reversed(self._outputs.values()), None)
            is_new = not (isinstance(last, tuple) and last[0] == mime) and len(self._outputs) < _MAX_STRETCHES
            if is_new or mime not in self._last_text:
                self._last_text[mime] = TextEnds()
                self._outputs[object()] = mime, self._last_text[mime]
            self._last_text[mime].add(text)

    def fail(self, report: str) -> None:
        """Add an error. It is no error output, at which nbval and others would take the cell for failed."""
        self.tell(report, TRACEBACK)
        if self._page:
            self._page.write("stderr", report)

    def chunks(self, check_interrupt: Callable[[], None]) -> list[Chunk]:
        """All of it, with each redrawn line and each updated display as it stands in the end."""
        chunks: list[Chunk] = []
        for output in self._outputs.values():
            if not isinstance(output, tuple) and self._wording == 1:
                chunks += _chunks_as_first_worded(output)
            elif not isinstance(output, tuple):
                images = sum(chunk.mime.startswith("image/") for chunk in chunks)
                chunks += _chunks(output, check_interrupt, draw=images < MAX_RESULT_IMAGES)
            elif text := printable(str(output[1])):
                chunks.append(Chunk(text, output[0], is_error=output[0] == TRACEBACK))
        if self._displays > _MAX_DISPLAYS:
            chunks.append(Chunk(_TOO_MANY))
        return chunks

    def _own(self, tap: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a tap so that it hears this step alone. A library may keep it beyond the step's end."""

        def call(*arguments: Any, **options: Any) -> Any:
            return (tap if self._is_speaking() else real)(*arguments, **options)

        return call

    def _is_speaking(self) -> bool:
        """Whether the caller is this step. A forked child is not: its copies of our locks may be held."""
        return self._open[-1:] == [self] and threading.current_thread() in self._threads

    def _start(self, start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
        self._threads.add(thread)
        start(thread)

    def _write(self, stream: str, text: str) -> int:
        if not isinstance(text, str):  # Libraries find out in this way whether a stream takes bytes.
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if text:
            self.tell(text, STDOUT if stream == "stdout" else STDERR)
            if self._page:
                self._page.write(stream, text)
            if self._preview:
                self._preview(self._printed)
        return len(text)

    def _printed(self) -> str:
        with self._lock:
            return "".join(str(output[1]) for output in self._outputs.values() if isinstance(output, tuple))

    def _flush(self) -> None:
        if self._page:
            self._page.flush()

    def _publish(
        self,
        data: Bundle,
        metadata: Any = None,
        *_: Any,
        transient: Any = None,
        update: bool = False,
        **__: Any,
    ) -> None:
        id = (transient or {}).get("display_id")
        with self._lock:
            if self._clears_next:
                self._forget()
            self._displays += not update
            if is_kept := id in self._outputs or self._displays <= _MAX_DISPLAYS:
                self._outputs[id or object()] = data
        if not (is_kept or update):
            if self._page and self._displays == _MAX_DISPLAYS + 1:
                self._page.write("stderr", f"{_TOO_MANY}\n")
        elif self._page:
            self._page.display(data, metadata or {}, id, update=update)

    def _clear(self, wait: bool = False) -> None:
        with self._lock:
            self._clears_next |= not is_captured_by_widget()
            if self._clears_next and not wait:
                self._forget()
        if self._page:
            self._page.clear(wait=wait)

    def _forget(self) -> None:
        keeps_text = self._wording == 1  # Those recordings hold all that was printed.
        self._outputs = {
            key: out for key, out in self._outputs.items() if keeps_text and isinstance(out, tuple)
        }
        self._last_text, self._displays, self._clears_next = {}, 0, False


os.register_at_fork(before=Capture.before_fork, after_in_child=Capture.after_fork)


def _is_interactive(bundle: Bundle) -> bool:
    return any(mime.startswith("application/") and mime not in _INERT for mime in bundle)


def _chunks(bundle: Bundle, check_interrupt: Callable[[], None], *, draw: bool) -> list[Chunk]:
    try:
        check_interrupt()
        parts = bundle_parts(bundle, draw=draw)
    except KeyboardInterrupt:  # Stop waits for no picture, and loses no output.
        parts = bundle_parts(bundle, draw=False)
    chunks, html = [Chunk(part.data or part.text, part.mime) for part in parts], bundle.get("text/html")
    is_text = [part.mime for part in parts] == ["text/plain"] and not _is_interactive(bundle)
    return [*chunks, Chunk(str(html), "text/html")] if html and is_text else chunks


def _chunks_as_first_worded(bundle: Bundle) -> list[Chunk]:
    """A display as the recordings of wording 1 hold it. This is a stored format."""
    if _is_interactive(bundle):
        return [Chunk("[An interactive output was shown to the user. You cannot see it.]")]
    for mime in ("image/png", "image/jpeg"):
        if image := bundle.get(mime):
            return [Chunk(image if isinstance(image, bytes) else base64.b64decode(image), mime)]
    text, html = str(bundle.get("text/markdown") or bundle.get("text/plain", "")), bundle.get("text/html")
    if html and (not text or text.startswith("<IPython.")):
        text = str(html)
    return [Chunk(text), *([Chunk(str(html), "text/html")] if html else ())]
