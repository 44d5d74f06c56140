"""The execution of an agent's code in the user's namespace, on the main thread.

It does not go through `shell.run_cell`, which would swallow an interrupt and touch `_`, `Out` and `In`.
"""

import ast
import hashlib
import inspect
import io
import linecache
import sys
import tokenize
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType
from typing import Any

from IPython.core.page import display_page
from IPython.display import display

from agentcell._text import plural
from agentcell.notebook.data import figure_png, is_figure
from agentcell.notebook.kernel.main_thread import MainThreadExecutor
from agentcell.notebook.steps.capture import Capture
from agentcell.notebook.steps.commands import shell_escapes, subprocesses
from agentcell.notebook.steps.descriptors import own_descriptors
from agentcell.notebook.steps.event_loop import run_on_step_loop
from agentcell.notebook.steps.patching import patched
from agentcell.notebook.steps.tracebacks import step_traceback

_EXIT = "The step ends here. The kernel goes on: only the user can end or restart it."


def execute(shell: Any, code: str, capture: Capture, executor: MainThreadExecutor) -> None:
    """Run code as a cell would, as a job of the executor. Errors and an interrupt are part of its output."""
    filename = f"<agent-{hashlib.sha256(code.encode(errors='replace')).hexdigest()[:8]}>"
    check_interrupt = executor.check_interrupt
    with (
        capture.listening(),
        shell.builtin_trap,
        _within_step(shell, capture),
        shell_escapes(shell, capture, check_interrupt),
        subprocesses(capture, executor),
    ):
        try:
            with _new_figures(shell) as show, _showing_values(shell, show), own_descriptors():
                statements = _compile(shell, code, filename)
                awaits = any(statement.co_flags & inspect.CO_COROUTINE for statement in statements)
                run = run_on_step_loop if awaits else _run_at_once
                if error := run(_run(shell, statements, show, check_interrupt)):
                    raise error
        except KeyboardInterrupt as interrupt:
            capture.fail(step_traceback(interrupt, filename))
            if left := capture.living_threads():
                capture.fail(f"[Stop cannot end threads. This step has left {plural(left, 'thread')}.]\n")
        except BaseException as error:
            capture.fail(step_traceback(error, filename))


def _compile(shell: Any, code: str, filename: str) -> list[CodeType]:
    """Compile each statement. Those whose value a cell would show give it."""
    source = shell.transform_cell(code)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    body = shell.transform_ast(shell.compile.ast_parse(source, filename)).body
    shown = body if shell.ast_node_interactivity == "all" else body[-1:]
    is_quiet = _ends_in_semicolon(source)
    trees = [
        ast.Expression(each.value)
        if isinstance(each, ast.Expr) and each in shown and not is_quiet
        else ast.Module([each], [])
        for each in body
    ]
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
        return [
            shell.compile(tree, filename, "exec" if isinstance(tree, ast.Module) else "eval")
            for tree in trees
        ]


def _ends_in_semicolon(source: str) -> bool:
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    words = [token.string for token in tokens if token.string.strip() and token.type != tokenize.COMMENT]
    return words[-1:] == [";"]


async def _run(
    shell: Any,
    statements: list[CodeType],
    show: Callable[[object], None],
    check_interrupt: Callable[[], None],
) -> BaseException | None:
    """Run the statements. Returns the error that ended them: raised, `StopIteration` would become another."""
    try:
        for statement in statements:
            value = eval(statement, shell.user_global_ns, shell.user_ns)
            value = await value if statement.co_flags & inspect.CO_COROUTINE else value
            check_interrupt()
            show(value)
    except BaseException as error:
        return error
    return None


def _run_at_once(step: Coroutine[Any, Any, BaseException | None]) -> BaseException | None:
    """Run statements of which none awaits."""
    try:
        while True:
            step.send(None)
    except StopIteration as end:
        error: BaseException | None = end.value
        return error


@contextmanager
def _within_step(shell: Any, capture: Capture) -> Iterator[None]:
    """Change those parts of IPython that would end the kernel, or bypass the outputs."""

    def instead_of_exit(real: Callable[..., Any]) -> Callable[..., Any]:
        def end(*arguments: Any, **options: Any) -> Any:
            if capture.is_speaking():
                raise SystemExit(_EXIT)
            return real(*arguments, **options)  # The user's own restart comes on another thread.

        return end

    changes: list[tuple[object, str, object]] = [
        (shell, "ask_exit", instead_of_exit(shell.ask_exit)),
        (shell, "_showtraceback", lambda _type, _value, lines: capture.fail("\n".join(lines))),
    ]
    if kernel := getattr(shell, "kernel", None):
        changes.append((kernel, "do_shutdown", instead_of_exit(kernel.do_shutdown)))
    pager, shell.hooks.show_in_pager = shell.hooks.show_in_pager, display_page
    with ExitStack() as undo:
        undo.callback(setattr, shell.hooks, "show_in_pager", pager)
        for change in changes:
            undo.enter_context(patched(*change))
        yield


@contextmanager
def _showing_values(shell: Any, show: Callable[[object], None]) -> Iterator[None]:
    """Have the last value of a cell that the step runs, as `%%capture` does, be an output of the step."""
    with patched(sys, "displayhook", show), patched(shell.display_trap, "hook", show):
        yield


@contextmanager
def _new_figures(shell: Any) -> Iterator[Callable[[object], None]]:
    """Show and close the figures that the block leaves open. Gives a function that shows a value."""
    before = _open_figures()

    def show_figure(figure: Any) -> None:
        data, metadata = shell.display_formatter.format(figure)
        if not any(mime.startswith("image/") for mime in data):  # The inline backend is not in use.
            data["image/png"] = figure_png(figure)
        shell.display_pub.publish(data, metadata)

    def show(value: Any) -> None:
        if is_figure(value):
            if (figure := getattr(value, "figure", value)) not in _open_figures() - before:
                show_figure(figure)
        elif value is not None:
            display(value)

    try:
        yield show
    finally:
        inline = sys.modules.get("matplotlib_inline.backend_inline")
        if inline and not inline.InlineBackend.instance().close_figures:  # The user keeps them open.
            inline.flush_figures()
        else:
            for figure in sorted(_open_figures() - before, key=lambda figure: figure.number):
                sys.modules["matplotlib.pyplot"].close(figure)
                show_figure(figure)


def _open_figures() -> set[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return {manager.canvas.figure for manager in helpers.Gcf.get_all_fig_managers()} if helpers else set()
