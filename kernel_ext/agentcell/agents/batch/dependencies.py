"""The versions of what rows with tools depend on: the tools' code and data, skills, servers, a workspace."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType

from agentcell.agents.batch.answer_keys import digest_of
from agentcell.agents.batch.row_config import RowConfig
from agentcell.agents.inputs.instructions import workspace_instructions
from agentcell.agents.inputs.mcp_config import load_servers
from agentcell.agents.inputs.skills import skill_files
from agentcell.agents.toolbox import Toolbox
from agentcell.errors import UsageError
from agentcell.toolsy._session import workings_of
from agentcell.workcell.redaction import bare_url

_MAX_PATH_CHARACTERS = 1000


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
        return {name: [bare_url(each.url), each.command, each.args] for name, each in loaded}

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
    """Yield the files that texts and paths name, within a tool and the functions that it refers to."""
    pending, seen = [tool], set()
    while pending:
        value = pending.pop()
        if type(value) is str or issubclass(type(value), Path):
            if os.path.isfile(path := str(value)[:_MAX_PATH_CHARACTERS]):  # noqa: PTH113 - It never raises.
                yield path
        elif id(value) not in seen:
            seen.add(id(value))
            pending += _parts(value)


def _parts(value: object) -> Iterable[object]:
    if type(value) is MethodType:
        return value.__func__, *getattr(value.__self__, "__dict__", {}).values()
    if type(value) is partial:
        return value.func, *value.args, *value.keywords.values()
    return _referred_to(value) if type(value) is FunctionType else ()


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
