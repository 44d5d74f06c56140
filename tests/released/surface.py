"""The public surface of the installed agentcell as plain data. As a script, it prints that as JSON."""

import argparse
import dataclasses
import importlib
import inspect
import json
import re
import typing

MODULES = (
    *("agentcell", "agentcell.driver", "agentcell.notebook", "agentcell.toolsy"),
    *("agentcell.testing", "agentcell.testing.conformance"),
    *("agentcell_acp", "agentcell_claude", "agentcell_codex", "agentcell_copilot", "agentcell_gemini"),
    "agentcell_api",
)
PROTOCOLS = {f"__{name}__" for name in "init call iter aiter enter aenter exit aexit len getitem".split()}  # noqa: SIM905


def surface():
    """A fact for each public thing, by a name that says what it is."""
    facts = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            facts |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    return facts | _documented_attributes() | _magics() | _commands()


def _describe(path, value):
    if inspect.isclass(value):
        return _class(path, value)
    if inspect.isfunction(value):
        return {path: _function(value)}
    if typing.get_origin(value) is typing.Literal:
        return {f"{path} allows {choice}": True for choice in typing.get_args(value)}
    return {path: value if isinstance(value, str | int) else True}


def _class(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("agentcell")]
    facts = {path: True, f"{path} demands": sorted(_demands(cls))}
    facts |= {f"{path} is {base.__name__}": True for base in cls.__mro__[1:-1] if _is_public(base)}
    if dataclasses.is_dataclass(cls):
        facts |= {f"{path}.{field.name}": True for field in dataclasses.fields(cls) if field.name[0] != "_"}
    for name in {name for base in ours for name in vars(base)}:
        if (name in PROTOCOLS or not name.startswith(("_", "test_"))) and f"{path}.{name}" not in facts:
            member = getattr(cls, name)
            is_ours = inspect.isroutine(member) and str(member.__module__).startswith("agentcell")
            facts[f"{path}.{name}"] = _function(member) if is_ours else True
    return facts


def _is_public(base):
    if base.__module__.startswith("agentcell"):
        return any(base.__name__ in importlib.import_module(module).__all__ for module in MODULES)
    return base.__module__ == "builtins" or base.__name__ == "VBox"


def _demands(cls):
    """What a user's own subclass or implementation has to define."""
    if getattr(cls, "_is_protocol", False):
        return [name for name in vars(cls) if not name.startswith("_")]
    return getattr(cls, "__abstractmethods__", ())


def _function(function):
    """Its parameters as Python writes them, without types. `**options` gives way to the keywords it takes."""
    words = ["async"] if inspect.iscoroutinefunction(function) else []
    for parameter in inspect.signature(function).parameters.values():
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        default = re.sub(r"=<.*", "=...", default)  # An address, or the name of something private.
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            (keywords,) = typing.get_args(parameter.annotation)
            words += [f"KEYWORD_ONLY {name}=..." for name in keywords.__annotations__]
        else:
            words.append(f"{parameter.kind.name} {parameter.name}{default}")
    return words


def _documented_attributes():
    """The classes that a `Result` hands out, and that no module exports."""
    import agentcell

    hints = typing.get_type_hints(agentcell.Result)
    transcript, facts = hints["transcript"], {}
    (step,) = typing.get_args(typing.get_type_hints(transcript.steps.fget)["return"])
    for cls in (transcript, step, hints["raw"], typing.get_args(hints["services"])[0]):
        facts |= _class(f"Result: {cls.__name__}", cls)
    return facts


def _magics():
    from IPython.core.interactiveshell import InteractiveShell

    import agentcell

    shell = InteractiveShell.instance()
    agentcell.load_ipython_extension(shell)
    magics = shell.magics_manager.registry["AgentMagics"]
    options = re.findall(r"(?m)(?:^ +|, )(--?[a-z][a-z-]*)", shell.find_cell_magic("agent").__doc__)
    return dict.fromkeys(
        [
            *(f"{kind} magic {name}" for kind, names in magics.magics.items() for name in names),
            *(f"setting {name}" for name in magics.class_own_traits(config=True)),
            *(f"option {option}" for option in options),
        ],
        True,
    )


def _commands():
    from agentcell.cli.parser import SHELL, _parser

    (commands,) = (each for each in _parser(SHELL)._actions if isinstance(each, argparse._SubParsersAction))
    return {
        f"command {name} {flag}": repr(action.nargs)
        for name, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(fact)}" for name, fact in sorted(surface().items()))
    print("{", ",\n".join(lines), "}", sep="\n")
