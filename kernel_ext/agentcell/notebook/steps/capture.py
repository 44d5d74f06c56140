"""The capture of a step's outputs: what it prints and displays, in order, as the model will read it.

It taps the kernel's own streams and publisher, so a logging handler from an earlier cell is heard too.
"""

import base64
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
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
ENDED = "text/x-ended"
"""The type of the error of a step that has passed a limit or crashed, and has ended its sandbox."""

_ERRORS = (TRACEBACK, ENDED)
_MAX_DISPLAYS = 100
_TOO_MANY = f"[Only the first {_MAX_DISPLAYS} displays are kept.]"
_MAX_STRETCHES = 200
"""Of printed text. Later text of either stream joins the last stretch, so that memory stays bounded."""
_LINGER_SECONDS = 0.3
_STEP: ContextVar[object] = ContextVar("step", default=None)
"""The mark of the step that has handed this work to a pool or an event loop, as `%%bash` does."""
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
        self._displays = 0
        self._clears_next = False
        self._lock = threading.RLock()
        self._host = threading.current_thread()
        self._threads: WeakSet[threading.Thread] = WeakSet()
        """Those that the step has started."""
        self._mark = object()
        self._children: ChildPrints | None = None

    def showing(self) -> AbstractContextManager[object]:
        """Wrap the calls that add outputs, for a step that runs elsewhere."""
        return self._page or nullcontext()

    @contextmanager
    def listening(self) -> Iterator[None]:
        publisher = self._shell.display_pub
        taps: list[tuple[object, str, Callable[..., Any]]] = [
            (publisher, "publish", self.publish),
            (publisher, "clear_output", self.clear),
            (sys.stdout, "write", partial(self.write, "stdout")),
            (sys.stderr, "write", partial(self.write, "stderr")),
            *((stream, "flush", self._flush) for stream in (sys.stdout, sys.stderr)),
            (threading.Thread, "start", partial(self._start, threading.Thread.start)),
            (ThreadPoolExecutor, "submit", partial(self._submit, ThreadPoolExecutor.submit)),
        ]
        with ExitStack() as undo:
            undo.enter_context(self.showing())
            for target, name, tap in taps:
                undo.enter_context(patched(target, name, self._own(tap, getattr(target, name))))
            undo.callback(_STEP.reset, _STEP.set(self._mark))
            self._open.append(self)
            undo.callback(self._open.remove, self)
            undo.callback(lambda: self._children.close() if self._children else None)
            yield

    @classmethod
    def before_fork(cls) -> None:
        for capture in cls._open[-1:]:
            if capture.is_speaking():
                capture._children = capture._children or ChildPrints(capture.write)

    @classmethod
    def after_fork(cls) -> None:
        """Have a child of the running step print by way of that step."""
        for capture in cls._open[-1:]:
            if capture._children and capture.is_speaking():
                capture._children.adopt()
        cls._open = []

    @property
    def displays(self) -> list[Bundle]:
        """Its outputs other than text, as they stand now."""
        with self._lock:
            return [output for output in self._outputs.values() if not isinstance(output, tuple)]

    def is_speaking(self) -> bool:
        """Whether the caller is this step. A forked child is not: its copies of our locks may be held."""
        thread = threading.current_thread()
        is_own = thread is self._host or thread in self._threads or _STEP.get() is self._mark
        return is_own and self._open[-1:] == [self]

    def living_threads(self) -> int:
        """How many of the threads that the step has started go on, after a moment's wait."""
        deadline = time.monotonic() + _LINGER_SECONDS
        with self._lock:
            threads = [thread for thread in self._threads if thread.is_alive() and not thread.daemon]
        for thread in threads:
            thread.join(deadline - time.monotonic())
        return sum(thread.is_alive() for thread in threads)

    def tell(self, text: str, mime: str = STDERR) -> None:
        """Add text that only the model needs."""
        self._add(text, mime)

    def _add(self, text: str, mime: str) -> None:
        with self._lock:
            if self._clears_next:
                self._forget()
            last = next(reversed(self._outputs.values()), None)
            has_room = len(self._outputs) < _MAX_STRETCHES * (2 if mime in _ERRORS else 1)
            if not isinstance(last, tuple) or (last[0] != mime and has_room):
                self._outputs[object()] = last = mime, TextEnds()
            last[1].add(text)

    def fail(self, report: str, mime: str = TRACEBACK) -> None:
        """Add an error. It is no error output, at which nbval and others would take the cell for failed."""
        self._add(report, mime)
        if self._page:
            self._page.write("stderr", report)

    def chunks(self, check_interrupt: Callable[[], None], *, draw: bool) -> list[Chunk]:
        """All of it, with each redrawn line and each updated display as it stands in the end."""
        chunks: list[Chunk] = []
        for output in self._outputs.values():
            if not isinstance(output, tuple) and self._wording == 1:
                chunks += _chunks_as_first_worded(output)
            elif not isinstance(output, tuple):
                images = sum(chunk.mime.startswith("image/") for chunk in chunks)
                chunks += _chunks(output, check_interrupt, draw=draw and images < MAX_RESULT_IMAGES)
            elif text := printable(str(output[1])):
                chunks.append(Chunk(text, output[0], is_error=output[0] in _ERRORS))
        if self._displays > _MAX_DISPLAYS:
            chunks.append(Chunk(_TOO_MANY))
        return chunks

    def _own(self, tap: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a tap so that it hears this step alone. A library may keep it beyond the step's end."""

        def call(*arguments: Any, **options: Any) -> Any:
            return (tap if self.is_speaking() else real)(*arguments, **options)

        return call

    def _start(self, start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
        with self._lock:
            self._threads.add(thread)
        start(thread)

    def _submit(
        self, submit: Callable[..., Future[Any]], pool: Any, work: Any, /, *arguments: Any, **options: Any
    ) -> Future[Any]:
        def as_step() -> Any:
            earlier = _STEP.set(self._mark)
            try:
                return work(*arguments, **options)
            finally:
                _STEP.reset(earlier)

        return submit(pool, as_step)

    def write(self, stream: str, text: str) -> int:
        if not isinstance(text, str):  # Libraries find out in this way whether a stream takes bytes.
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if text:
            self._add(text, STDOUT if stream == "stdout" else STDERR)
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

    def publish(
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
                if not update:  # A display that uses an id again stands in its own place.
                    self._outputs.pop(id, None)
                self._outputs[id or object()] = data
        if not (is_kept or update):
            if self._page and self._displays == _MAX_DISPLAYS + 1:
                self._page.write("stderr", f"{_TOO_MANY}\n")
        elif self._page:
            self._page.display(data, metadata or {}, id, update=update)

    def clear(self, wait: bool = False) -> None:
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
        self._displays, self._clears_next = 0, False


os.register_at_fork(before=Capture.before_fork, after_in_child=Capture.after_fork)


def _is_interactive(bundle: Bundle) -> bool:
    return any(mime.startswith("application/") and mime not in _INERT for mime in bundle)


def _chunks(bundle: Bundle, check_interrupt: Callable[[], None], *, draw: bool) -> list[Chunk]:
    try:
        check_interrupt()
        parts = bundle_parts(bundle, draw=draw)
    except KeyboardInterrupt:  # Stop waits for no picture, and loses no output.
        parts = bundle_parts(bundle, draw=False)
    chunks = [Chunk(part.data or printable(part.text), part.mime) for part in parts]
    html = bundle.get("text/html")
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
