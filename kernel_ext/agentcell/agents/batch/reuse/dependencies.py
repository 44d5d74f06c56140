"""The versions of what rows with tools depend on: the tools' code and data, skills, servers, a workspace."""

import hashlib
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from agentcell.agents.batch.reuse.answer_keys import digest_of
from agentcell.agents.batch.row_config import RowConfig
from agentcell.agents.inputs.instructions import workspace_instructions
from agentcell.agents.inputs.mcp_config import load_servers
from agentcell.agents.inputs.skills import skill_files
from agentcell.agents.toolbox import Toolbox
from agentcell.errors import UsageError
from agentcell.toolsy._session import workings_of
from agentcell.workcell.redaction import bare_url

_MAX_PATH_CHARACTERS = 1000
_MAX_MEMBERS = 1000
"""Of a collection that is searched for the names of files. A larger one is taken for data."""


def tool_versions(toolbox: Toolbox) -> dict[str, str]:
    """Return a version of each tool, of each file that it names, and of what its session holds.

    A tool's covers its code, and the values and functions that this refers to.
    """
    from agentcell.notebook.data import file_version, version_of

    versions = {}
    for session in toolbox.sessions:
        functions, holdings = workings_of(session)
        for name, function in functions.items():
            versions[f"tool {name}"] = version_of((function, holdings))
            versions |= {f"file {path}": file_version(path) for path in _files_named(function)}
    return versions


def setting_versions(row_config: RowConfig) -> dict[str, str]:
    """Return a version of each option that only rows with tools have."""
    assert row_config.toolbox is not None
    options, files = row_config.options, row_config.driver.spec.instruction_files
    workspace = Path(options.workspace).resolve()
    unheard: list[str] = []  # A row's own run has these notices.

    def skills() -> object:
        contents = skill_files(options.skills, unheard.append).items()
        return {name: hashlib.sha256(data).hexdigest() for name, data in contents}

    def servers() -> object:  # Without headers and variables: a renewed token changes no answer.
        loaded = load_servers(options.mcp, workspace, unheard.append).items()
        return {name: [bare_url(s.url), s.command, s.args, *filter(None, [s.cwd])] for name, s in loaded}

    return {
        "descriptions": digest_of(sorted(row_config.toolbox.listing, key=lambda tool: tool["name"])),
        "denied": str(options.approve == "deny"),
        "workspace": _read(lambda: workspace_instructions(workspace, files, unheard.append), workspace),
        "skills": _read(skills) if options.skills else "",
        "mcp": _read(servers) if options.mcp else "",
    }


def _read(read: Callable[[], object], *more: object) -> str:
    """Return the digest of something on disk. It may be on the workers alone; if not, a row will say so."""
    with suppress(UsageError):
        return digest_of(read(), *more)
    return digest_of(None, *more)


def _files_named(tool: object) -> Iterator[str]:
    """Yield the files that texts and paths name, within a tool and the values that it refers to."""
    modules = {"__main__", getattr(tool, "__module__", "")}
    pending, seen = [tool], set()
    while pending:
        value = pending.pop()
        if type(value) is str or issubclass(type(value), Path):
            path = str(value)[:_MAX_PATH_CHARACTERS]
            path = os.path.expanduser(path) if path.startswith("~/") else path  # noqa: PTH111 - As below.
            if os.path.isfile(path):  # noqa: PTH113 - It never raises.
                yield path
        elif id(value) not in seen:
            seen.add(id(value))
            pending += _parts(value, modules)


def _parts(value: Any, modules: Container[str]) -> Iterable[object]:
    """Return what a value holds. Classes and their objects are opened only if they are of `modules`."""
    kind = type(value)
    if kind is FunctionType:
        return _referred_to(value)
    if kind is MethodType:
        return value.__func__, value.__self__, *_attributes(value.__self__).values()
    if kind is partial:
        return value.func, *value.args, *value.keywords.values()
    if kind is property:
        return (value.fget,)
    if kind is staticmethod or kind is classmethod:
        return (value.__func__,)
    if issubclass(kind, dict):
        return list(dict.values(value)) if dict.__len__(value) <= _MAX_MEMBERS else ()
    if kind in (list, set, frozenset) or issubclass(kind, tuple):
        return list(value) if len(value) <= _MAX_MEMBERS else ()
    if issubclass(kind, type):
        return (*value.__bases__, *vars(value).values()) if value.__module__ in modules else ()
    if kind.__module__ in modules or kind is SimpleNamespace:
        return kind, *_attributes(value).values()
    return (_attributes(value).get("__wrapped__"),)


def _attributes(value: object) -> Mapping[str, object]:
    """Return an object's attributes without calling its `__getattr__`, which could do anything."""
    try:
        attributes: Mapping[str, object] = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return attributes


def _referred_to(function: FunctionType) -> Iterator[object]:
    """Yield a function's constants, defaults and variables, but no global function of another module."""
    scope, codes = function.__globals__, [function.__code__]
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, CodeType))
        yield from code.co_consts
        named = (scope.get(name) for name in code.co_names)
        yield from (each for each in named if type(each) is not FunctionType or each.__globals__ is scope)
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            yield cell.cell_contents
