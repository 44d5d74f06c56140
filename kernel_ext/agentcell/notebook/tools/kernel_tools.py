"""The tools through which an agent sees and uses the kernel."""
# ruff: noqa: D417 - The model reads these docstrings, and `env` is not one of its arguments.

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from typing import Annotated, Any, NamedTuple

import anyio
import anyio.to_thread
from pydantic import Field

from agentcell.agents.toolbox import Card
from agentcell.agents.transcript import Step
from agentcell.notebook import data
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.kernel.main_thread import MainThreadExecutor
from agentcell.notebook.steps.capture import Capture
from agentcell.notebook.tools import cell_tools
from agentcell.notebook.tools.execution import execute
from agentcell.notebook.tools.install import INSTALL_CARD, install_packages
from agentcell.notebook.tools.variables import Variables
from agentcell.notebook.views.html import CHANGES
from agentcell.toolsy import Chunk, Pause, Registry, RunEnv, Session, Tool, ToolError, UIAction, tool

INSTRUCTIONS = """\
You are a colleague in the user's live Python notebook. They read your answer right under their cell.

- Their data is in the kernel's variables. Use those through the agentcell tools, and do not load it again \
from files or through the shell. `@name` in a message means the variable of that name.
- list_variables, inspect_variable and query_table need no approval, so look with them first. run_python \
asks the user each time: prefer a few complete steps to many small ones.
- Do not overwrite or change the user's variables unless they ask for that. Put results in new, well-named \
variables, and say what you called them.
- Your run_python steps run again when the notebook does. Keep them deterministic: seed what is random, and \
sort what you show.
- Plots and tables that your code shows appear in the notebook. Do not save them or repeat them in words.
- Never edit the open .ipynb as a file: the editor would overwrite your change, or lose theirs. Use \
read_cells, and insert_cell or edit_cell when they want a cell added or corrected.
- Answer briefly, in Markdown, with the finding first. Write formulas as $...$."""

_MAX_LISTED = 300
_SET_UP = re.compile(
    r"(?m)^(from \S+ import \([^)]*\)|(import|from|%matplotlib|%config|%load_ext) [^;\n]*;?)"
)


class Captures(NamedTuple):
    """The maker of a turn's captures, and whether it `draws` charts for the model. A replay has no model."""

    of_call: Callable[[str], Capture]
    draws: bool


@tool(read_only=True)
def list_variables(env: RunEnv) -> str:
    """List the kernel's variables, with their types and shapes."""
    variables = env.require(Variables).listed()
    names = sorted(variables, key=lambda name: not data.is_data(variables[name]))
    lines = [f"{name}: {data.summary(variables[name])}" for name in names[:_MAX_LISTED]]
    if len(names) > _MAX_LISTED:
        lines.append(f"… and {len(names) - _MAX_LISTED:,} more")
    return "\n".join(lines) or "There are no variables."


@tool(read_only=True)
def inspect_variable(name: str, env: RunEnv) -> Iterator[Chunk]:
    """Describe a table or an array (columns, types, nulls, a sample), or look at a chart or an image.

    Args:
        name: A variable's name, never an expression.
    """
    variables = env.require(Variables)
    value = _lookup(variables, name)
    if not (
        data.is_data(value) or data.is_figure(value) or data.is_visual(value) or name in variables.mentioned
    ):
        raise ToolError(
            f"{name} is {data.summary(value)}. Its value is private unless the user mentions @{name}, "
            "or allows a run_python call that shows it."
        )
    variables.tracer.note_read(env.call.id, name)
    for part in variables.describe(name):
        yield Chunk(part.data or part.text, part.mime)


@tool(read_only=True)
def query_table(name: str, query: data.Query, env: RunEnv) -> str:
    """Filter, group, aggregate and sort a DataFrame or a Series. It changes nothing, and needs no approval.

    Args:
        name: The variable that holds the table.
        query: What to ask of it.
    """
    variables = env.require(Variables)
    if not data.is_data(value := _lookup(variables, name)):
        raise ToolError(f"{name} is {data.summary(value)}, not a table.")
    variables.tracer.note_read(env.call.id, name)
    return data.run_query(value, query)


@tool(read_only=True)
def last_error(env: RunEnv) -> str:
    """The latest error that one of the user's cells raised, with that cell's code."""
    return env.require(Kernel).last_error or "No cell has raised an error."


@tool(read_only=True)
def ask_user(question: str, choices: list[str] = [], multiple: bool = False) -> None:  # noqa: B006 - It is never changed.
    """Ask the user something that only they can know, and wait for the answer.

    Args:
        question: One short question.
        choices: Likely answers, shown as buttons. They can always write their own.
        multiple: Whether they may choose several.
    """
    raise Pause(question, choices=choices, multiple=multiple)


@tool(requires_confirmation=True)
async def run_python(
    code: Annotated[str, Field(json_schema_extra={"contentMediaType": "text/x-python"})], env: RunEnv
) -> AsyncIterator[Chunk | UIAction]:
    """Run Python in the user's kernel, as a cell would. Variables persist, and the user sees the output.

    To add a missing package, use install_packages.

    You get what it prints, the value of its last line, its errors, and its charts as images.

    Args:
        code: The code. Begin it with a short comment that says what it does. Magics and await work.
    """
    executor = env.require(MainThreadExecutor)
    step = executor.submit(_run_step, code, env)
    try:
        await asyncio.shield(asyncio.wrap_future(step))
    except asyncio.CancelledError:
        if step.cancel():
            raise
        with anyio.CancelScope(shield=True):  # It has begun, so what it showed and changed must be told.
            await anyio.to_thread.run_sync(executor.end)
        if not step.done():  # It runs on a thread that no interrupt reaches.
            raise
    for piece in step.result():
        yield piece


def _run_step(code: str, env: RunEnv) -> list[Chunk | UIAction]:
    variables, shell = env.require(Variables), env.require(Kernel).shell
    before = data.Snapshot(variables.listed())
    capture = (captures := env.require(Captures)).of_call(env.call.id)
    executor = env.require(MainThreadExecutor)
    (tracing := ExitStack()).enter_context(variables.tracer.tracing(env.call.id, code, capture))
    with suppress(KeyboardInterrupt), tracing:  # Stop waits for no hash, and loses no output.
        execute(shell, code, capture, executor)
        executor.check_interrupt()
    changes = before.changes(variables.listed())
    return [
        *([UIAction(CHANGES, changes)] if changes else ()),
        *capture.chunks(executor.check_interrupt, draw=captures.draws),
    ]


def _step_title(arguments: Mapping[str, Any]) -> str:
    """What a step does: its first comment, or else its first line that is not set-up."""
    code = str(arguments.get("code", ""))
    lines = [line.strip() for line in _SET_UP.sub("", code).splitlines() if line.strip("#-= \t")]
    return next(iter(lines), code.strip().partition("\n")[0]).removeprefix("#").strip()


def _lookup(variables: Variables, name: str) -> Any:
    if name in variables.mentioned and name in variables.namespace:
        return variables.namespace[name]
    if name not in (listed := variables.listed()):
        raise ToolError(
            f"There is no variable {name[:100]!r}. Give a plain name; list_variables has them all."
        )
    return listed[name]


_TOOLS: tuple[Tool[..., Any], ...] = (
    list_variables,
    inspect_variable,
    query_table,
    last_error,
    ask_user,
    run_python,
    install_packages,
)

NOT_REPLAYED = frozenset({"list_variables", "last_error", "ask_user", "read_cells"})
"""They tell of the session rather than of the data, and would differ on every run."""
OUTLAST_RESTART = frozenset({"insert_cell", "edit_cell", "install_packages"})
"""What they did is in the notebook or the environment already."""


def acts(step: Step) -> bool:
    """Whether a step ran code in the kernel, or one of the user's own tools."""
    refused = any(not (d.answer and d.answer.allowed) for d in step.decisions if d.ask.type == "permission")
    is_ours = step.call.name in {*NOT_REPLAYED, *OUTLAST_RESTART, "inspect_variable", "query_table"}
    return step.call.category == "host" and step.result is not None and not (refused or is_ours)


def cards(page: NotebookPage) -> dict[str, Card]:
    return {
        "run_python": Card("Run this Python", summary=_step_title),
        "install_packages": INSTALL_CARD,
        **cell_tools.cards(page),
    }


def kernel_tools(
    kernel: Kernel,
    page: NotebookPage,
    variables: Variables,
    executor: MainThreadExecutor,
    captures: Captures,
) -> Session:
    env = RunEnv()
    env.put(MainThreadExecutor, executor)
    env.put(Captures, captures)
    env.put(Kernel, kernel)
    env.put(NotebookPage, page)
    env.put(Variables, variables)
    on_main = (each.replace(executor=executor) for each in _TOOLS)
    return Registry([*on_main, *cell_tools.offered(page)]).session(env=env)


def user_tools(functions: dict[str, Any], executor: Executor) -> Session:
    """Notebook functions as tools. Any that is not marked read-only needs approval."""
    made = (
        each if isinstance(each, Tool) else tool(each, name=name.rpartition(".")[2])
        for name, each in functions.items()
    )
    return Registry(
        each.replace(
            executor=executor,
            requires_confirmation=each.manifest.requires_confirmation or not each.manifest.read_only,
        )
        for each in made
    ).session()
