"""The removal of the lines that only set agentcell up: its magics, its imports, its Agents and its chats."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentcell.notebook.export.blocks import Block
from agentcell.notebook.export.source import Magic, Source, names_bound, names_read

_PACKAGE = re.compile(r"agentcell(_\w+)?(\..*)?")
_STAND_INS = {
    "tool": "def {}(function=None, **_options):\n    return function or (lambda function: function)",
    "ToolError": (
        "class {}(Exception):\n    def __init__(self, message, *_, **__):\n        super().__init__(message)"
    ),
}
_NEEDS_AGENTCELL = "This cell uses agentcell's Python API, so it needs agentcell and may ask a model again."


def without_set_up(blocks: Sequence[Block]) -> Iterator[Block]:
    """The blocks without those lines. A line stays if other code needs what it defines."""
    sources = {at: Source(block.text) for at, block in enumerate(blocks) if block.is_code}
    statements = [statement for source in sources.values() for statement in source.statements]
    ours, set_up = _find_set_up(statements)
    needed = set().union(*(names_read(each) for each in statements if each not in set_up))
    for statement in reversed(set_up):
        needed |= names_read(statement) if names_bound(statement) & needed else set()
    for at, block in enumerate(blocks):
        if at not in sources:
            yield block
            continue
        source = sources[at]
        changes = {node: "" for node, magic in source.magics() if _is_ours(magic)}
        for statement in (each for each in source.statements if each in set_up):
            if (stand_in := _stand_in(statement, needed)) is not None:
                changes[statement] = stand_in
        kept = [each for each in source.statements if each not in changes]
        if any(names_read(each) & ours or any(map(_is_our_import, ast.walk(each))) for each in kept):
            yield Block("note", _NEEDS_AGENTCELL, block.cell)
        if not changes:
            yield block
        elif text := source.replace(changes):
            yield replace(block, text=text)


def _find_set_up(statements: Sequence[ast.stmt]) -> tuple[set[str], list[ast.stmt]]:
    """The names that need agentcell, and the statements that only make or show their values."""
    ours: set[str] = set()
    set_up: list[ast.stmt] = []
    for statement in statements:
        match statement:
            case ast.Import(aliases) if _is_our_import(statement):
                ours.update(*(names_bound(each) for each in aliases if _PACKAGE.fullmatch(each.name)))
            case ast.ImportFrom(_, aliases) if _is_our_import(statement):
                ours.update(*(names_bound(each) for each in aliases if each.name not in _STAND_INS))
            case ast.Assign([ast.Name(name)], value) if _is_made_by(value, ours):
                ours.add(name)
            case ast.Expr(ast.Call(ast.Name("display"), [value]) | value) if _is_made_by(value, ours):
                pass
            case _:
                continue
        set_up.append(statement)
    return ours, set_up


def _is_made_by(value: ast.expr, ours: set[str]) -> bool:
    """Whether it is an object of agentcell's whose making asks no model."""
    match value:
        case ast.Name(name) | ast.Call(ast.Name(name)):
            return name in ours
        case ast.Call(ast.Attribute(owner, name)) if name == "thread" or name[0].isupper():
            return _is_made_by(owner, ours)
        case ast.Attribute(owner):
            return _is_made_by(owner, ours)
    return False


def _is_our_import(node: ast.AST) -> bool:
    match node:
        case ast.Import(aliases):
            return any(_PACKAGE.fullmatch(each.name) for each in aliases)
        case ast.ImportFrom(str(module)):
            return bool(_PACKAGE.fullmatch(module))
    return False


def _stand_in(statement: ast.stmt, needed: set[str]) -> str | None:
    """The code that takes the place of a statement of the set-up, or `None` if it must stay."""
    if isinstance(statement, ast.Import):
        others = [each for each in statement.names if not _PACKAGE.fullmatch(each.name)]
        if any(names_bound(each) & needed for each in statement.names if each not in others):
            return None
        return ast.unparse(ast.Import(others)) if others else ""
    if not isinstance(statement, ast.ImportFrom):
        return None if names_bound(statement) & needed else ""
    aliases = [each for each in statement.names if each.name == "*" or names_bound(each) & needed]
    if all(each.name in _STAND_INS for each in aliases):
        return "\n".join(_STAND_INS[each.name].format(each.asname or each.name) for each in aliases)
    return None


def _is_ours(magic: Magic) -> bool:
    is_loading = magic.name in ("load_ext", "reload_ext", "unload_ext") and "agentcell" in _words(magic)
    return is_loading or magic.name == "agentcell" or (magic.name == "config" and "AgentMagics" in magic.line)


def _words(magic: Magic) -> list[str]:
    return magic.line.partition("#")[0].replace(",", " ").split()
