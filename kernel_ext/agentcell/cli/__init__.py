"""`agentcell ...` in a shell and `%agentcell ...` in a cell. The commands are public; these names are not.

A command's module is loaded when it runs.
"""

import importlib
import io
import os
import sys

from agentcell.cli.parser import SHELL, Caller, parse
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


def execute(argv: list[str], caller: Caller = SHELL) -> None:
    """Run one command and print its output. It raises an `AgentcellError` where a shell would exit."""
    if arguments := parse(argv, caller):
        module, name = arguments.pop("handler").split(".")
        if module:
            getattr(importlib.import_module(f"agentcell.cli.{module}"), name)(**arguments)
        else:
            next(function for function in caller.commands if function.__name__ == name)(**arguments)
