"""`agentcell ...` in a shell and `%agentcell ...` in a cell. The commands are public; these names are not.

A command's module is loaded when it runs.
"""

import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence

from agentcell.cli.parser import parse
from agentcell.cli.terminal import spell_controls
from agentcell.errors import AgentcellError, UsageError


def main() -> int:
    """The console script. Returns 0, or 2 for a wrong command, or 1 for any other failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A thread may hold text that this terminal cannot show.
    try:
        execute(sys.argv[1:])
        sys.stdout.flush()
    except AgentcellError as error:
        print(spell_controls(f"agentcell: {error}"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:  # `| head` has seen enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0


def execute(
    argv: list[str],
    *,
    thread: str | None = None,
    more: Sequence[Callable[[], None]] = (),
    is_run_all: bool = False,
) -> None:
    """Run one command and print its output. It raises an `AgentcellError` where a shell would exit.

    Args:
        argv: The words after `agentcell`.
        thread: The calling notebook's own thread: the default for `show`, and marked in `threads`.
        more: The commands that only a kernel has. Each is a function, with its docstring as its help.
            Each parameter of it is a flag, and is annotated with its own help.
        is_run_all: Whether a notebook is running all of its cells.
    """
    if arguments := parse(argv, thread, more, is_run_all=is_run_all):
        module, name = arguments.pop("handler").split(".")
        if module:
            getattr(importlib.import_module(f"agentcell.cli.{module}"), name)(**arguments)
        else:
            next(function for function in more if function.__name__ == name)(**arguments)
