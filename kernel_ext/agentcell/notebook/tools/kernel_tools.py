"""The tools through which an agent sees and uses the kernel."""
# ruff: noqa: D417 - The model reads these docstrings, and `env` is not one of its arguments.

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from itertools import islice
from typing import Any

from agentcell.agents.toolbox import Card
from agentcell.agents.transcript import Step
from agentcell.notebook import data
from agentcell.notebook.data.databases.database import Database
from agentcell.notebook.data.descriptions import described
from agentcell.notebook.data.tables.table import Table
from agentcell.notebook.data.values.arrays import Array
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.kernel.main_thread import MainThreadExecutor
from agentcell.notebook.steps.capture import ENDED
from agentcell.notebook.tools import cell_tools
from agentcell.notebook.tools.install import INSTALL_CARD, install_packages
from agentcell.notebook.tools.query_tools import Queries, query_sql, query_table
from agentcell.notebook.tools.run_python import run_python
from agentcell.notebook.tools.step_context import StepContext
from agentcell.notebook.tools.try_python import ThreadSandbox, try_python
from agentcell.notebook.tools.variables import Variables
from agentcell.toolsy import Chunk, Pause, Registry, RunEnv, Session, Tool, ToolError, tool

_MAX_LISTED = 300
_SET_UP = re.compile(
    r"(?m)^(from \S+ import \([^)]*\)|(import|from|%matplotlib|%config|%load_ext) [^;\n]*;?)"
)


@tool(read_only=True)
def list_variables(env: RunEnv) -> str:
    """List the kernel's variables, with their types and shapes."""
    variables = env.require(Variables).listed()
    lines = list(islice(variable_lines(variables), _MAX_LISTED))
    if len(variables) > _MAX_LISTED:
        lines.append(f"… and {len(variables) - _MAX_LISTED:,} more")
    return "\n".join(lines) or "There are no variables."


@tool(read_only=True)
def inspect_variable(name: str, env: RunEnv, search: str = "") -> Iterator[Chunk]:
    """Describe a table or an array (columns, types, nulls, a sample) or a database, or look at a chart.

    Args:
        name: A variable's name, or a path such as tables["sales"] or run.metrics. Never any other expression.
        search: For a database: words that a table's name or its columns must have.
    """
    variables = env.require(Variables)
    path, value = variables.find(name)
    source = data.source_of(value)
    is_known = isinstance(source, Database) and env.require(Queries).is_known(path, value)
    if source.is_private and not (is_known or path in variables.mentioned):
        raise ToolError(
            f"{path} is {data.summary(value)}. Its value is private unless the user mentions @{path}, "
            "or allows a run_python call that shows it."
        )
    variables.tracer.note_read(env.call.id, path)
    if isinstance(source, Database):
        parts = described(path, value, partial(source.describe, search))
    else:
        parts = variables.describe(path)
    for part in parts:
        yield Chunk(part.data or part.text, part.mime)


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


def variable_lines(variables: Mapping[str, Any]) -> Iterator[str]:
    """A line for each variable: first for those that hold data, and last for classes and functions."""

    def rank(name: str) -> tuple[bool, bool]:
        value = variables[name]
        return not isinstance(data.source_of(value), Table | Array | Database), callable(value)

    names = sorted(variables, key=rank)
    return (f"{name}: {data.summary(variables[name])}" for name in names)


def _step_title(arguments: Mapping[str, Any]) -> str:
    """What a step does: its first comment, or else its first line that is not set-up."""
    code = str(arguments.get("code", ""))
    lines = [line.strip() for line in _SET_UP.sub("", code).splitlines() if line.strip("#-= \t")]
    return next(iter(lines), code.strip().partition("\n")[0]).removeprefix("#").strip()


_TOOLS: tuple[Tool[..., Any], ...] = (
    list_variables,
    inspect_variable,
    query_table,
    query_sql,
    last_error,
    ask_user,
    run_python,
    install_packages,
)

NOT_REPLAYED = frozenset({"list_variables", "last_error", "ask_user", "read_cells"})
"""They tell of the session rather than of the data, and would differ on every run."""
OUTLAST_RESTART = frozenset({"insert_cell", "edit_cell", "install_packages"})
"""What they did is in the notebook or the environment already."""
_ONLY_LOOK = frozenset({"inspect_variable", "query_table", "query_sql"})


def acts(step: Step) -> bool:
    """Whether a step ran code to its end or to an error, or one of the user's own tools."""
    refused = any(not (d.answer and d.answer.allowed) for d in step.decisions if d.ask.type == "permission")
    is_ours = step.call.name in {*NOT_REPLAYED, *OUTLAST_RESTART, *_ONLY_LOOK}
    return (
        step.call.category == "host"
        and step.result is not None
        and not (refused or is_ours or was_ended(step))
    )


def was_ended(step: Step) -> bool:
    """Whether a step has taken its sandbox with it, so that nothing later rests on it."""
    return step.result is not None and any(part.mime == ENDED for part in step.result.parts)


def cards(page: NotebookPage, queries: Queries) -> dict[str, Card]:
    return {
        "run_python": Card("Run this Python", summary=_step_title),
        "try_python": Card("Try this Python", summary=_step_title),
        "install_packages": INSTALL_CARD,
        **queries.cards(),
        **cell_tools.cards(page),
    }


def kernel_tools(
    kernel: Kernel, page: NotebookPage, context: StepContext, queries: Queries, sandbox: ThreadSandbox | None
) -> Session:
    env = RunEnv()
    env.put(StepContext, context)
    env.put(MainThreadExecutor, context.executor)
    env.put(Queries, queries)
    env.put(Kernel, kernel)
    env.put(NotebookPage, page)
    env.put(Variables, context.variables)
    if sandbox:
        env.put(ThreadSandbox, sandbox)
    on_main = (each.replace(executor=context.executor) for each in _TOOLS)
    return Registry([*on_main, *[try_python] * bool(sandbox), *cell_tools.offered(page)]).session(env=env)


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
