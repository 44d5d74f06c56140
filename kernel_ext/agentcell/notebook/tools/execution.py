"""Runs the agent's code in the user's namespace, and captures all that it shows.

It does not go through `shell.run_cell`, which would swallow an interrupt, print into the cell, and
touch `_`, `Out` and the history.
"""

import ast
import base64
import hashlib
import inspect
import io
import linecache
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from anyio.from_thread import start_blocking_portal
from IPython.core.displaypub import DisplayPublisher
from IPython.display import display

from agentcell.notebook.data import figure_png, is_figure
from agentcell.toolsy import Chunk

STDERR, TRACEBACK = "text/x-stderr", "text/x-traceback"

_KEPT_CHARACTERS = 10_000
"""Of each end of a long output."""
_MAX_DISPLAYS = 100
_INERT = ("application/javascript", "application/json", "application/pdf")


class _BoundedText(io.TextIOBase):
    """Keeps the start and the end of what is written, so that an endless loop cannot fill the memory."""

    encoding = "utf-8"

    def __init__(self, real: TextIO) -> None:
        self._real = real
        self._head = ""
        self._tail: list[str] = []
        self._tail_length = self._length = 0
        self._taken = False

    def write(self, text: str) -> int:
        if self._taken:  # A logging handler, say, holds on to the stream that it was made with.
            return self._real.write(text)
        room = _KEPT_CHARACTERS - len(self._head)
        self._head += text[:room]
        self._tail.append(text[room:])
        self._tail_length += len(self._tail[-1]) + 1
        self._length += len(text)
        if self._tail_length > 4 * _KEPT_CHARACTERS:
            self._tail, self._tail_length = ["".join(self._tail)[-_KEPT_CHARACTERS:]], _KEPT_CHARACTERS
        return len(text)

    def take(self, mime: str) -> list[Chunk]:
        """What was written. What comes later goes to the notebook."""
        self._taken = True
        tail = "".join(self._tail)[-_KEPT_CHARACTERS:]
        cut = self._length - len(self._head) - len(tail)
        text = f"{self._head}\n[… {cut:,} characters cut …]\n{tail}" if cut else self._head + tail
        return [Chunk(text, mime)] if text else []


class _Displays(DisplayPublisher):
    """Stands in for the shell's publisher."""

    def __init__(self, real: DisplayPublisher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.shown: dict[object, list[Chunk]] = {}
        self._real = real

    def publish(self, data: Mapping[str, Any], metadata: Any = None, *_: Any, **options: Any) -> None:
        key = (options.get("transient") or {}).get("display_id") or object()
        if key not in self.shown and len(self.shown) >= _MAX_DISPLAYS:
            self.shown["overflow"] = [Chunk(f"[Only the first {_MAX_DISPLAYS} displays are kept.]")]
        elif any(mime.startswith("application/") and mime not in _INERT for mime in data):
            # An interactive chart or a widget works only as an output of its own.
            self._real.publish(data, metadata)
            self.shown[key] = [Chunk("[An interactive output was shown to the user. You cannot see it.]")]
        else:
            self.shown[key] = _chunks(data)

    def clear_output(self, wait: bool = False) -> None:
        self.shown.clear()

    def set_parent(self, parent: object) -> None:
        """The kernel calls this on whatever publisher is in place."""


def _chunks(bundle: Mapping[str, Any]) -> list[Chunk]:
    for mime in ("image/png", "image/jpeg"):
        if image := bundle.get(mime):
            return [Chunk(image if isinstance(image, bytes) else base64.b64decode(image), mime)]
    text, html = str(bundle.get("text/markdown") or bundle.get("text/plain", "")), bundle.get("text/html")
    if html and (not text or text.startswith("<IPython.")):
        text = str(html)
    return [Chunk(text), *([Chunk(str(html), "text/html")] if html else ())]


def execute(shell: Any, code: str) -> list[Chunk]:
    """Run code as a cell would. Its errors are part of the output; only an interrupt is raised."""
    stdout, stderr, failure = _BoundedText(sys.stdout), _BoundedText(sys.stderr), []
    filename = f"<agent-{hashlib.sha256(code.encode(errors='replace')).hexdigest()[:8]}>"
    with _displays(shell) as displays, redirect_stdout(stdout), redirect_stderr(stderr), shell.builtin_trap:
        try:
            with _new_figures(displays) as show:
                show(_evaluate(shell, code, filename))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            failure = [Chunk(_report(error, filename), TRACEBACK, is_error=True)]
        finally:
            printed = [*stdout.take("text/plain"), *stderr.take(STDERR)]
    shown = (chunk for chunks in displays.shown.values() for chunk in chunks)
    return [*printed, *shown, *failure]


def _evaluate(shell: Any, code: str, filename: str) -> object:
    source = shell.transform_cell(code)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = ast.parse(source, filename)
    last = module.body[-1] if module.body and not source.rstrip().endswith(";") else None
    if not isinstance(last, ast.Expr):
        return _run(shell, module, "exec", filename)
    module.body.pop()
    _run(shell, module, "exec", filename)
    return _run(shell, ast.Expression(last.value), "eval", filename)


def _run(shell: Any, tree: ast.Module | ast.Expression, mode: str, filename: str) -> object:
    compiled = compile(tree, filename, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    value = eval(compiled, shell.user_global_ns, shell.user_ns)
    if not compiled.co_flags & inspect.CO_COROUTINE:
        return value
    with start_blocking_portal() as portal:  # The kernel's own loop is stuck under this cell.
        return portal.call(lambda: value)


def _report(error: BaseException, filename: str) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != filename:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


@contextmanager
def _displays(shell: Any) -> Iterator[_Displays]:
    real, figures = shell.display_pub, shell.display_formatter.mimebundle_formatter
    shell.display_pub = displays = _Displays(real)
    # Whatever format the user prefers, the model can see only pixels.
    earlier = figures.for_type_by_name(
        "matplotlib.figure", "Figure", lambda figure: {"image/png": figure_png(figure)}
    )
    try:
        yield displays
    finally:
        shell.display_pub = real
        figures.pop("matplotlib.figure.Figure", None)
        if earlier:
            figures.for_type_by_name("matplotlib.figure", "Figure", earlier)


@contextmanager
def _new_figures(displays: _Displays) -> Iterator[Any]:
    """Show and close the figures that the block leaves open. Gives a function that shows a value."""
    before = _open_figures()

    def show(value: object) -> None:
        if is_figure(value):
            if getattr(value, "figure", value) not in _open_figures() - before:
                displays.publish({"image/png": figure_png(value)})
        elif value is not None:
            display(value)

    try:
        yield show
    finally:
        for figure in sorted(_open_figures() - before, key=lambda figure: figure.number):
            sys.modules["matplotlib.pyplot"].close(figure)
            displays.publish({"image/png": figure_png(figure)})


def _open_figures() -> set[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return {manager.canvas.figure for manager in helpers.Gcf.get_all_fig_managers()} if helpers else set()
