"""The magics. Loading them imports almost nothing: the rest comes with the first cell that needs it."""

import gc
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import traitlets
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand

from agentcell.errors import AgentcellError, UsageError
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.kernel.main_thread import IN_TOOL, interruptible
from agentcell.notebook.syntax import completion, transforms
from agentcell.notebook.syntax.arguments import LIMITS, parse, read_value

if TYPE_CHECKING:
    from agentcell.notebook.session import NotebookSession

_TEXT_SETTINGS = ("model", "effort", "share", "replay", "recordings", "boundary", *LIMITS)


def _setting(help: str) -> Any:
    return traitlets.Any(None, help=help).tag(config=True)


@magics_class
class AgentMagics(Magics):
    """The magics and their settings: `%config AgentMagics.<name>`, or else `AGENTCELL_<NAME>`."""

    agent = _setting("A provider's name, a Driver or an Agent, for a thread that has no turns yet.")
    model = _setting("The model, for a thread that has not named one.")
    effort = _setting("How hard the model reasons, such as low or high.")
    approve = _setting("ask (the default), deny, sandboxed or all.")
    timeout = _setting("Seconds after which a run is stopped. By default there is no limit.")
    max_steps = _setting("The most tool calls in a turn. By default there is no limit.")
    share = _setting("sample (the default) or review.")
    replay = _setting("auto (the default), only, code or never.")
    recordings = _setting("A saved notebook whose recordings may be replayed.")
    workspace = _setting("The folder that the agent works in. By default, the kernel's current one.")
    boundary = _setting("What confines the provider.")
    instructions = _setting("Text to add to the agent's instructions.")
    skills = _setting("Folders of skills.")
    mcp = _setting("MCP servers by name, or an MCP client's file of them.")
    undo_memory = _setting("The most memory that Undo keeps, such as 500MB. By default, 2GB.")
    try_memory = _setting("The most memory for try_python. By default half of the machine's; 0 turns it off.")
    try_timeout = _setting("Seconds after which a try_python step is ended. By default, 300.")
    query_timeout = _setting("Seconds after which query_sql or query_table is ended. By default, 120.")

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._kernel = Kernel(shell)

    @no_var_expand
    @line_cell_magic("agent")  # type: ignore[arg-type]
    def ask(self, line: str, cell: str | None = None) -> None:
        """Ask a coding agent. It sees your variables, and asks before it changes anything.

        ::

          %%agent [AGENT] [options]
          Which regions in @df are losing money? Plot it.

          %agent [options] why is @df empty?

        The prompt is sent as typed. `@name` attaches a description of that variable. A cell continues
        the conversation above it. Running one cell again asks it again; under Run All, or after a restart,
        an unchanged cell replays its recording.

        Options::

          -a AGENT        a provider (claude, codex, ...), or a variable with a Driver or an Agent
          -m MODEL        the model; both stay in force for the thread
          --effort LEVEL  how hard the model reasons in this cell, such as low or high
          -t NAME         use this thread instead of the notebook's own
          --new           start the conversation afresh
          --fork NAME     branch the conversation into the thread NAME
          --aside         ask without adding to the conversation
          --background    an aside that returns at once; -o gets the Stream
          -o VAR          put the answer's text in VAR
          --type EXPR     ask for a value of this type, such as list[str] or a pydantic model
          --tools a,b     let the agent call these functions of yours
          --approve MODE  ask (default), deny, sandboxed, or all, which includes code in your kernel
          --share MODE    sample (default), or review: see all data before the model does
          --replay MODE   auto (default), only, never, or code: the recorded code on new data, with no model
          --timeout S     stop after S seconds
          --max-steps N   stop when the agent wants more than N steps
          --fix           attach the last error and its cell; the prompt may then be empty

        For a whole table::

          --each EXPR           ask about every row of a frame, Series or list; -o gets the MapResult
          --limit N             only the first N rows
          --sample N            a trial on N random rows, with an estimate for all
          --rows-per-request N  let N rows share a request (default 1)
          --concurrency N       at most N requests at once (default 8)
          --token-budget N      begin no further request once N tokens are spent

        `%config AgentMagics` shows the defaults. `%agentcell` signs in, lists threads and checks the set-up.
        """
        with _without_traceback(), interruptible():
            if IN_TOOL.get():
                raise UsageError("%agent cannot run inside an agent's step. There, use Agent(...).run(...).")
            with _without_collector():
                arguments = parse(line, cell)
                from agentcell.notebook.turns.agent_cell import run_cell
                from agentcell.threads import sql_store  # noqa: F401 - The store is about to need it.
            if arguments.each:
                from agentcell.notebook.turns.each import run_each

                run_each(self._session, arguments)
            else:
                run_cell(self._session, arguments)

    @no_var_expand
    @line_magic
    def agentcell(self, line: str) -> None:
        """Sign in, undo a turn, and look after threads. `%agentcell` alone lists the commands."""
        from agentcell import cli
        from agentcell.cli.parser import Caller
        from agentcell.notebook.conversation.places import own_thread

        with _without_traceback():
            try:
                words = [word.strip("\"'") for word in shlex.split(line, posix=False)]
            except ValueError as error:
                raise UsageError(f"{error}. Close the quote.") from None
            session = self._session
            (page := session.page).greet()
            caller = Caller(
                own_thread(session, page),
                (session.revoke, session.undo),
                session.is_run_all(page),
                page.lacks_extension,
            )
            cli.execute(words, caller)

    def undo_for_page(self, id: str | None = None, client: str | None = None, force: bool = False) -> Any:
        """The answer to the Undo button of `undo.ts`: the turns that are left, after undoing that one."""
        from IPython.display import JSON

        has_turns = "_session" in vars(self)
        return JSON(self._session.undo_history.answer_page(id, client, force=force) if has_turns else {})

    @cached_property
    def _session(self) -> "NotebookSession":
        from agentcell.notebook.session import NotebookSession

        return NotebookSession(self._kernel, self._read_setting)

    def _read_setting(self, name: str) -> Any:
        value, where = getattr(self, name), f"AgentMagics.{name}"
        if value is None:
            where = f"AGENTCELL_{name.upper()}"
            value = re.sub(r"""(?s)\A(["'])(.*)\1\Z""", r"\2", os.environ.get(where, "").strip())
        elif name in _TEXT_SETTINGS:
            value = str(value)
        return read_value(name, value, where) if isinstance(value, str) and value else value or None


def register(shell: Any) -> AgentMagics:
    """Add the magics, unless they are there: `display` and `Chat` may have needed them first."""
    magics: AgentMagics | None = shell.magics_manager.registry.get(AgentMagics.__name__)
    if magics is None:
        transforms.install(shell)
        completion.install(shell)
        shell.register_magics(magics := AgentMagics(shell))
    return magics


def session_of(shell: Any) -> "NotebookSession":
    return register(shell)._session


@contextmanager
def _without_collector() -> Iterator[None]:
    """Pause garbage collection. Imports make no garbage, and each search would walk the user's heap."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Show our own errors as one line. They are still raised, so that Run All stops."""
    try:
        yield
    except (AgentcellError, KeyboardInterrupt) as error:
        from agentcell.notebook.views.code import printable

        lines = [f"\x1b[31m{type(error).__name__}\x1b[0m: {printable(str(error)) or 'Stopped.'}"]
        vars(error)["_render_traceback_"] = lambda: lines
        error.__context__ = None  # IPython prints a full traceback if it finds an exception group there.
        raise
