"""The tools that query tables and databases, and the rule for which of their calls need approval."""
# ruff: noqa: D417 - The model reads these docstrings, and `env` is not one of its arguments.

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from agentcell._libraries import is_a
from agentcell.agents.toolbox import Card
from agentcell.driver import Part, ToolCall
from agentcell.notebook import data
from agentcell.notebook.data.databases.database import Database
from agentcell.notebook.data.kinds import FRAMES, attempt
from agentcell.notebook.data.tables.table import Table, raise_failure
from agentcell.notebook.data.text import listing, one_line
from agentcell.notebook.kernel.main_thread import MainThreadExecutor
from agentcell.notebook.tools.step_context import on_main_thread
from agentcell.notebook.tools.variables import Variables
from agentcell.toolsy import RunEnv, ToolError, tool

QUERY_SECONDS = 120


class _Checked(NamedTuple):
    """A call that is ready to run, on the very values that were checked.

    Attributes:
        question: What the person must be asked first, if anything.
        paths: The variables that it reads.
    """

    question: str
    paths: list[str]
    run: Callable[..., str]


@dataclass
class Queries:
    """The queries of one turn. Each is checked, then approved if it has to be, and then run.

    Attributes:
        is_known: Whether the value at a path was mentioned in the thread.
        seconds: How long one query may take.
    """

    variables: Variables
    executor: MainThreadExecutor
    is_known: Callable[[str, Any], bool]
    seconds: float
    _checked: dict[str, _Checked] = field(default_factory=dict)

    def cards(self) -> dict[str, Card]:
        return {
            "query_table": Card("Run this query", ask_if=partial(self._check, self._check_table)),
            "query_sql": Card(
                "Run this SQL",
                preview=lambda arguments: Part(str(arguments.get("sql", "")), "text/x-sql"),
                summary=lambda arguments: ": ".join(
                    " ".join(str(arguments[key]).split()) for key in ("name", "sql") if key in arguments
                ),
                ask_if=partial(self._check, self._check_sql),
            ),
        }

    def run(self, call_id: str, *arguments: Any) -> str:
        """Run a call that has been checked, on the main thread."""
        checked = self._checked.pop(call_id)
        self.variables.tracer.note_read(call_id, *checked.paths)
        with self._time_limit():
            return checked.run(*arguments)

    async def _check(self, check: Callable[[ToolCall], _Checked], call: ToolCall) -> str:
        try:
            self._checked[call.id] = await on_main_thread(self.executor, check, call)
        except InterruptedError as error:
            raise ToolError(str(error)) from None
        return self._checked[call.id].question

    def _check_table(self, call: ToolCall) -> _Checked:
        path, value = self.variables.find(call.arguments["name"])
        if not isinstance(table := data.source_of(value), Table):
            advice = " Use query_sql." * isinstance(table, Database)
            raise ToolError(f"{path} is {data.summary(value)}, not a table.{advice}")
        server = attempt(table.server, raise_failure)
        return _Checked(server and f"Query {path} on its server ({server})", [path], table.query)

    def _check_sql(self, call: ToolCall) -> _Checked:
        path, value = self.variables.find(call.arguments["name"])
        if not isinstance(database := data.source_of(value), Database):
            raise ToolError(f"{path} is {data.summary(value)}, not a database connection that is known.")
        frames = {name: each for name, each in self.variables.listed().items() if is_a(each, *FRAMES)}
        statement = database.check(call.arguments["sql"], frames)
        reach = listing([one_line(each, 100) for each in statement.reach], 300)
        reasons = [
            statement.server and f"its server ({statement.server}) may charge for it",
            reach and f"it reaches past the tables, to {reach}",
            "" if statement.server or self.is_known(path, value) else "you have not mentioned that database",
        ]
        question = f"Run this SQL on {path}: {', and '.join(filter(None, reasons))}" * any(reasons)
        return _Checked(question, [path, *(statement.frames or ())], partial(database.run, statement))

    @contextmanager
    def _time_limit(self) -> Iterator[None]:
        """End the block as Stop would once its time is up, but let the turn go on."""
        lock, is_running, is_late = threading.Lock(), True, False

        def end() -> None:
            nonlocal is_late
            with lock:
                if is_late := is_running:
                    self.executor.interrupt()

        (timer := threading.Timer(self.seconds, end)).start()
        try:
            try:
                yield
            finally:
                with lock:
                    is_running = False
                timer.cancel()
        except (KeyboardInterrupt, ToolError):  # An engine may turn the interrupt into an error of its own.
            if not is_late:
                raise
            raise ToolError(
                f"The query was ended after {self.seconds:g} s. Ask for less, "
                "or have the user raise the setting query_timeout."
            ) from None


@tool(read_only=True)
def query_table(name: str, query: data.Query, env: RunEnv) -> str:
    """Filter, group, aggregate and sort a table. A lazy one is computed by its engine. It changes nothing.

    Args:
        name: The variable that holds the table, or a path such as tables["sales"].
        query: What to ask of it.
    """
    return env.require(Queries).run(env.call.id, query)


@tool(read_only=True)
def query_sql(name: str, sql: str, env: RunEnv) -> str:
    """Run one SELECT on a database connection in the kernel. You get up to 200 rows, so aggregate and sort.

    The user is asked first if it is a server, or if the statement reads files.

    Args:
        name: The variable that holds the connection or the engine.
        sql: One statement, in that database's dialect.
    """
    return env.require(Queries).run(env.call.id)
