"""The execution of an agent's code in the user's namespace, on the main thread.

It does not go through `shell.run_cell`, which would swallow an interrupt and touch `_`, `Out` and `In`.
"""

import ast
import asyncio
import hashlib
import inspect
import linecache
import re
import select
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType
from typing import Any

from IPython.core.page import display_page
from IPython.display import display

from agentcell.notebook.data import figure_png, is_figure
from agentcell.notebook.steps.capture import Capture
from agentcell.notebook.steps.patching import patched

_INSTALL = re.compile(
    r"""(^|[;&]|-m)\s*['"]?(\S*/)?(uv )?(pip[\d.]*|conda|(micro)?mamba)['"]? +(-\S+ +)*install\b"""
)
_DRAIN_ROUNDS, _DRAIN_SECONDS = 100, 0.003
_EXIT = "The step ends here. The kernel goes on: only the user can end or restart it."


def execute(shell: Any, code: str, capture: Capture, check_interrupt: Callable[[], None]) -> None:
    """Run code as a cell would. Its errors, and an interrupt, are part of its output.

    Args:
        shell: The kernel's shell.
        code: The code, which may use IPython's syntax.
        capture: What takes its outputs.
        check_interrupt: Raises `KeyboardInterrupt` once there was one, even if something has swallowed it.
    """
    filename = f"<agent-{hashlib.sha256(code.encode(errors='replace')).hexdigest()[:8]}>"
    with capture.listening(), shell.builtin_trap, _within_step(shell, capture, check_interrupt):
        try:
            with _new_figures(shell) as show, _descriptors_drained():
                statements = _compile(shell, code, filename)
                awaits = any(statement.co_flags & inspect.CO_COROUTINE for statement in statements)
                (_run_on_own_loop if awaits else _run_at_once)(_run(shell, statements, show, check_interrupt))
        except BaseException as error:
            capture.fail(_report(error, filename))


def _compile(shell: Any, code: str, filename: str) -> list[CodeType]:
    """Compile each statement. The last one gives its value, if it has one to show."""
    source = shell.transform_cell(code)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    body = shell.transform_ast(shell.compile.ast_parse(source, filename)).body
    trees: list[ast.Module | ast.Expression] = [ast.Module([statement], []) for statement in body]
    if (
        body
        and isinstance(body[-1], ast.Expr)
        and not shell.displayhook.semicolon_at_end_of_expression(source)
    ):
        trees[-1] = ast.Expression(body[-1].value)
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
        return [
            shell.compile(tree, filename, "exec" if isinstance(tree, ast.Module) else "eval")
            for tree in trees
        ]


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


def _run_at_once(step: Coroutine[Any, Any, BaseException | None]) -> None:
    try:
        step.send(None)
    except StopIteration as end:
        error = end.value
    if error:
        raise error


def _run_on_own_loop(step: Coroutine[Any, Any, BaseException | None]) -> None:
    """Run it on this thread, where an interrupt reaches it. The kernel's own loop is stuck under the cell."""
    outer = asyncio._get_running_loop()
    with ExitStack() as back:
        if outer and (task := asyncio.current_task()):
            asyncio._leave_task(outer, task)
            back.callback(asyncio._enter_task, outer, task)
        asyncio._set_running_loop(None)
        back.callback(asyncio._set_running_loop, outer)
        back.callback((loop := asyncio.new_event_loop()).close)
        back.callback(_cancel_tasks, loop)  # Not asyncio.Runner, with which Stop would wait for `to_thread`.
        error = loop.run_until_complete(step)
    if error:
        raise error


def _cancel_tasks(loop: asyncio.AbstractEventLoop) -> None:
    if tasks := [task for task in asyncio.all_tasks(loop) if task.cancel()]:
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
    loop.run_until_complete(loop.shutdown_asyncgens())


@contextmanager
def _descriptors_drained() -> Iterator[None]:
    """Wait after the block for the kernel's threads that pass on what a subprocess or C code has printed."""
    pipes = [pipe for stream in (sys.stdout, sys.stderr) if (pipe := getattr(stream, "_fid", None))]
    try:
        yield
    finally:
        for _ in range(_DRAIN_ROUNDS if pipes else 0):
            is_empty = not select.select(pipes, [], [], 0)[0]
            time.sleep(_DRAIN_SECONDS)  # Even then a thread may hold what it has just read.
            if is_empty:
                break


def _report(error: BaseException, filename: str) -> str:
    """The traceback from the step's own code on, without the frames of this package."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != filename:
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    ours = ("execution.py", "main_thread.py", "capture.py", "step_output.py")
    report.stack[:] = [
        f for f in report.stack if not ("agentcell" in f.filename and f.filename.endswith(ours))
    ]
    return "".join(report.format())


@contextmanager
def _within_step(shell: Any, capture: Capture, check_interrupt: Callable[[], None]) -> Iterator[None]:
    """Change those parts of IPython that would end the kernel, hide an interrupt, or bypass the outputs."""
    thread, system, getoutput, expand = (
        threading.current_thread(),
        shell.system,
        shell.getoutput,
        shell.var_expand,
    )

    def instead_of_exit(real: Callable[..., Any]) -> Callable[..., Any]:
        def end(*arguments: Any, **options: Any) -> Any:
            if threading.current_thread() is thread:
                raise SystemExit(_EXIT)
            return real(*arguments, **options)  # The user's own restart comes on another thread.

        return end

    def run_command(command: str) -> None:
        # `$name` is looked up in the caller's frame, and this function and the lambda are two more.
        with patched(shell, "var_expand", lambda text, depth: expand(text, depth + 2)):
            system(command)
        check_interrupt()
        if (code := shell.user_ns.get("_exit_code")) and _INSTALL.search(command):
            raise RuntimeError(f"The installation failed with exit code {code}. Try install_packages.")
        if code:
            capture.tell(f"[The command ended with exit code {code}.]\n")

    def read_command(*arguments: Any, depth: int = 0, **options: Any) -> Any:
        output = getoutput(*arguments, depth=depth + 1, **options)
        check_interrupt()
        return output

    changes: list[tuple[object, str, object]] = [
        (shell, "ask_exit", instead_of_exit(shell.ask_exit)),
        (shell, "system", run_command),
        (shell, "getoutput", read_command),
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
        for figure in sorted(_open_figures() - before, key=lambda figure: figure.number):
            sys.modules["matplotlib.pyplot"].close(figure)
            show_figure(figure)


def _open_figures() -> set[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return {manager.canvas.figure for manager in helpers.Gcf.get_all_fig_managers()} if helpers else set()
