"""The tool that runs code in the user's kernel, once they have allowed it."""
# ruff: noqa: D417 - The model reads these docstrings, and `env` is not one of its arguments.

import ast
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from agentcell.notebook.data import version_of
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.tools.execution import execute
from agentcell.notebook.tools.step_context import Code, StepContext, on_main_thread
from agentcell.notebook.tracing.names import step_names
from agentcell.notebook.undo.step_backup import StepBackup
from agentcell.notebook.views.html import CHANGE_REPORT, CHANGES
from agentcell.toolsy import Chunk, RunEnv, UIAction, tool


@tool(requires_confirmation=True)
async def run_python(code: Code, env: RunEnv) -> AsyncIterator[Chunk | UIAction]:
    """Run Python in the user's kernel, as a cell would. Variables persist, and the user sees the output.

    To add a missing package, use install_packages.

    You get what it prints, the value of its last line, its errors, its charts as images, and what it changed.

    Args:
        code: The code. Begin it with a short comment that says what it does. Magics and await work.
    """
    context = env.require(StepContext)
    async with context.one_at_a_time:
        pieces = await on_main_thread(context.executor, _run_step, code, env)
    for piece in pieces:
        yield piece


def _run_step(code: str, env: RunEnv) -> list[Chunk | UIAction]:
    context, shell = env.require(StepContext), env.require(Kernel).shell
    variables, executor, capture = context.variables, context.executor, context.capture(env.call.id)
    source = variables.tracer.as_python(code)
    with ExitStack() as tracing:
        tracing.enter_context(variables.tracer.tracing(env.call.id, code, capture))
        backup = StepBackup(context.history, context.undoable, variables.listed, source)
        with suppress(KeyboardInterrupt), tracing.pop_all():  # Stop waits for no trace, and loses no output.
            execute(shell, code, capture, executor)
            executor.check_interrupt()
    context.undoable.journal.files |= variables.tracer.written
    changes = backup.finish(executor.uninterrupted, examples=not context.is_held)
    context.after_step(_spelled_out(source, variables.namespace))
    return [
        *[UIAction(CHANGES, changes)] * bool(changes),
        *capture.chunks(executor.check_interrupt, draw=context.is_live),
        *[Chunk(f"[Variables: {changes}]", CHANGE_REPORT)] * bool(changes and context.tells_changes),
    ]


def _spelled_out(source: str, namespace: Mapping[str, Any]) -> list[str]:
    """The variables that hold just the literal which the code gives them, such as a list of features."""
    names, found = step_names(source), []
    for statement in names.tree.body if names else ():
        match statement:
            case ast.Assign([ast.Name(name)], value) if name in namespace:
                with suppress(ValueError, TypeError, RecursionError):
                    literal = ast.literal_eval(value)
                    if type(literal) is type(namespace[name]) and version_of(literal) == version_of(
                        namespace[name]
                    ):
                        found.append(name)
    return found
