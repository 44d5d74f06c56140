"""The commands and their arguments."""

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from importlib.metadata import version
from typing import Any, NamedTuple, NoReturn

from agentcell.errors import UsageError

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_OLDEST = timedelta(days=36_500)  # Much further back, dates run out.


class Caller(NamedTuple):
    """The cell that runs a command. A shell is one with the defaults."""

    thread: str | None = None
    """Its notebook's own thread: the default for `show`, and marked in `threads`."""
    commands: Sequence[Callable[..., None]] = ()
    """Those that only a kernel has. Each has its help as its docstring, and a parameter for each flag."""
    is_run_all: bool = False
    lacks_extension: bool = False
    """Whether its page is JupyterLab's, and does not have our extension."""


SHELL = Caller()


class _HelpShownError(Exception):
    """The end of a command that only showed its help."""


class _Parser(argparse.ArgumentParser):
    """A parser that never exits: in a notebook, the process is the kernel."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise _HelpShownError


def parse(argv: list[str], caller: Caller) -> dict[str, Any] | None:
    """Read a `handler` and its keyword arguments. Returns `None` after `--help` or `--version`.

    The handler is `module.function`, with no module for one of the kernel's own commands.
    """
    try:
        arguments, extra = _parser(caller).parse_known_args(argv or ["--help"])
    except _HelpShownError:
        return None
    command = arguments.handler.partition(".")[2].rstrip("_")
    if extra and command == "login":  # Not quoted: it is probably the secret.
        raise UsageError("login takes no secret as an argument; it asks. See `agentcell login --help`.")
    if extra:
        raise UsageError(f"{extra[0]} was not expected. See `agentcell {command} --help`.")
    return vars(arguments)


def _parser(caller: Caller) -> _Parser:
    own = caller.thread
    parser = _Parser(
        prog="agentcell", description="Sign in to providers, look after stored threads, and export notebooks."
    )
    parser.add_argument("--version", action="version", version=f"agentcell {version('agentcell')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, purpose: str, **defaults: object) -> _Parser:
        subparser = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        subparser.set_defaults(handler=f"{module}.{name}", **defaults)
        return subparser

    command("status", "logins", "list the providers and their credentials")
    doctor = command("doctor", "doctor", "check the installation, and name each fix")
    doctor.set_defaults(lacks_extension=caller.lacks_extension)
    doctor.add_argument(
        "--live",
        nargs="?",
        const="",
        metavar="PROVIDER",
        help="ask first, then send a few real requests to that provider, or to each that is ready",
    )
    image = command("image", "image", "build the image for the container boundary")
    image.add_argument("--base", metavar="IMAGE", help="a Debian image with Node.js to build on")

    login = command(
        "login", "logins", "save a provider's credential, for this user only", is_run_all=caller.is_run_all
    )
    login.allow_abbrev = False  # The error for an ambiguous `--from=...` would quote the value.
    login.add_argument("provider", help="`agentcell status` lists them")
    source = login.add_mutually_exclusive_group()
    source.add_argument("--from-env", metavar="VAR", help="take the secret from this variable")
    source.add_argument("--from-file", metavar="PATH", help="take it from a file: alone, or as KEY=value")
    source.add_argument("--browser", action="store_true", help="sign in through a browser")
    login.add_argument("--key", metavar="NAME", help="which of the provider's keys it is, by name")
    login.add_argument("--base-url", metavar="URL", help="a gateway or local server to use it with")

    command("logout", "logins", "delete a saved credential").add_argument("provider")

    take = command("import", "imports", "make a client's MCP servers, skills and instructions your defaults")
    take.set_defaults(handler="imports.import_")
    take.add_argument("client", choices=("claude", "codex"))
    choice = take.add_mutually_exclusive_group()
    choice.add_argument("--yes", action="store_true", help="do not ask")
    choice.add_argument("--remove", action="store_true", help="delete what was imported from it")

    command("threads", "threads", "list the threads, most recently used first", own=own)

    command("usage", "threads", "total the tokens and the cost of each thread", own=own)

    show = command("show", "threads", "print a thread's turns")
    show.add_argument("name", nargs="?", default=own, help="a thread, or a notebook's path or file name")
    show.add_argument(
        "--all", dest="everything", action="store_true", help="also failed turns, asides and left branches"
    )

    forget = command("forget", "threads", "erase threads, and the turns that no other thread needs")
    forget.add_argument("names", nargs="*", metavar="name")
    forget.add_argument("--older-than", metavar="AGE", type=_age, help="all unused for that long, as in 30d")

    export = command("export", "export", "write a notebook without its agents, to run or to read")
    export.add_argument("notebook", help="a saved .ipynb file")
    export.add_argument("--to", required=True, choices=("script", "notebook", "report"))
    export.add_argument("-o", "--output", metavar="FILE", help="by default beside the notebook; - prints it")
    export.add_argument("--force", action="store_true", help="replace that file if it exists")
    for function in caller.commands:
        own_command = command(function.__name__, "", (function.__doc__ or "").lower().rstrip("."))
        for name, flag in inspect.signature(function).parameters.items():
            own_command.add_argument(f"--{name}", action="store_true", help=flag.annotation.__metadata__[0])
    return parser


def _age(text: str) -> timedelta:
    if age := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([mhdw])", text.strip()):
        return min(timedelta(**{_UNITS[age[2]]: float(age[1])}), _OLDEST)
    raise argparse.ArgumentTypeError(f"{text!r} is no age. Write it like 90m, 12h, 30d or 8w")
