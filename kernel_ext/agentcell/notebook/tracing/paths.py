"""The paths that a step's code names. DuckDB, polars and Arrow open files where Python cannot see it."""

import ast
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.tracing.names import texts_in

_QUOTED = re.compile(r"""['"]([^'"\n]+\.\w+)['"]""")
"""A file in SQL."""
_UNQUOTED = re.compile(r"(?i)\b(?:from|join)\s+(\w+\.(?:csv|tsv|parquet|jsonl?))\b")
_WORD = re.compile(r"(?<![\w./~*-])[\w./~*-]+\.\w+")
"""A file in a command."""
_COMMANDS = {"system", "getoutput", "run_line_magic", "run_cell_magic", "run", "check_output", "popen"}
_PROBES = {"exists", "is_file", "isfile"}
_FIELD = re.compile(r"\{[^{}]*\}|%[\d.]*[sdf]")
_INTERNAL = re.compile(r"__(?!init|call)\w+__")
_JOINING = {
    "Path",
    "PurePath",
    "join",
    "joinpath",
    "str",
    "fspath",
    "expanduser",
    "glob",
    "resolve",
    "absolute",
    "abspath",
}
_WRAPPERS: dict[type, tuple[str, ...]] = {
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    MethodType: ("__func__", "__self__"),
    **dict.fromkeys((staticmethod, classmethod, type(cache(len))), ("__wrapped__",)),
}
_MAX_ITEMS = 200
_MAX_VALUES = 1000
_MAX_DEPTH = 6
_MAX_CHARACTERS = 1000
_MAX_QUERY_CHARACTERS = 20_000


def named_paths(tree: ast.AST, variables: Mapping[str, Any]) -> set[str]:
    """The texts that the code may use as a path. A part that is not known before it runs is a `*`."""
    texts = set(_texts(tree, ChainMap({}, dict(variables))))
    texts |= {path for text in texts for form in (_QUOTED, _UNQUOTED) for path in form.findall(text)}
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    commands = (call for call in calls if getattr(call.func, "attr", "") in _COMMANDS)
    texts |= {word for text in texts_in(commands) for word in _WORD.findall(text)}
    return {text for text in texts if len(text) < _MAX_CHARACTERS and not {"\n", "\0"} & set(text)}


def loaded_paths(tree: ast.AST, variables: Mapping[str, Any]) -> set[str]:
    """Those that it gives to a reader such as `read_csv` or `scan_parquet`."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args)
    readers = (call for call in calls if getattr(call.func, "attr", "").startswith(("read_", "scan_")))
    return {text for call in readers if (text := _value(call.args[0], variables))}


def probes_files(tree: ast.AST) -> bool:
    """Whether code asks if a file is there, so that the absence of one is an input."""
    return any(isinstance(node, ast.Attribute) and node.attr in _PROBES for node in ast.walk(tree))


def held_texts(values: Iterable[Any]) -> set[str]:
    """The texts that values hold, in containers, in attributes and in the user's own code."""
    texts: set[str] = set()
    level, seen = list(values), dict[int, Any]()
    for _ in range(_MAX_DEPTH):
        fresh = {id(each): each for each in level[:_MAX_VALUES] if id(each) not in seen}
        seen |= fresh
        texts |= {str(each) for each in fresh.values() if issubclass(type(each), str | PurePath)}
        level = [part for each in fresh.values() for part in islice(_inside(each), _MAX_ITEMS)]
    return {text for text in texts if len(text) < _MAX_QUERY_CHARACTERS}


def _texts(node: ast.AST, scope: ChainMap[str, Any]) -> Iterator[str]:
    """The value of each largest expression that makes a text or a path."""
    match node:
        case ast.Assign([ast.Name(name)], value):  # It counts where the name is used.
            scope[name] = _value(value, scope)
            yield from _texts(value, scope) if scope[name] is None else ()
        case ast.If():  # Either branch may hold later, so what they assign counts at once.
            assigned = (each.value for each in (*node.body, *node.orelse) if isinstance(each, ast.Assign))
            yield from _texts_of([*ast.iter_child_nodes(node), *assigned], scope)
        case ast.For(ast.Name(name)) | ast.comprehension(ast.Name(name)) if scope.get(name) is not None:
            scope[name] = None  # What an earlier loop has left there says nothing.
            yield from _texts(node, scope)
        case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
            yield from _texts_of([*loops, item], scope)
        case ast.Subscript(value, ast.Constant()):  # A column may have the name of a folder.
            yield from _texts(value, scope)
        case ast.Name(name, ast.Load()):
            yield from held_texts([scope.get(name)])
        case ast.expr() if (text := _value(node, scope)) is not None:
            yield text
        case _:
            yield from _texts_of(ast.iter_child_nodes(node), scope)


def _texts_of(nodes: Iterable[ast.AST], scope: ChainMap[str, Any]) -> Iterator[str]:
    for node in nodes:
        yield from _texts(node, scope)


def _value(node: ast.expr, scope: Mapping[str, Any]) -> str | None:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Name(name) if issubclass(type(scope.get(name)), str | PurePath):
            return str(scope[name])
        case ast.FormattedValue(ast.Name(name), format_spec=None) if type(scope.get(name)) is int:
            return str(scope[name])
        case ast.FormattedValue(value):
            return _value(value, scope)
        case ast.JoinedStr(parts):
            return _joined("", parts, scope)
        case ast.BinOp(left, ast.Div() | ast.Add() as operator, right):
            return _joined("/" * isinstance(operator, ast.Div), [left, right], scope)
        case ast.BinOp(form, ast.Mod()) | ast.Call(ast.Attribute(form, "format")):
            return (pattern := _value(form, scope)) and _FIELD.sub("*", pattern)
        case ast.Call():
            return _call_value(node, scope)
    return None


def _call_value(call: ast.Call, scope: Mapping[str, Any]) -> str | None:
    match call.func, call.args:
        case ast.Attribute(_, "cwd" | "getcwd"), []:
            return "."
        case ast.Attribute(owner, "with_suffix"), [ast.Constant(str(suffix))]:
            return (path := _value(owner, scope)) and re.sub(r"\.\w+$", "", path) + suffix
        case ast.Name(name), parts if name in _JOINING:
            return _joined("/", parts, scope)
        case ast.Attribute(owner, name), parts if name in _JOINING:
            is_path = not isinstance(owner, ast.Constant) and _value(owner, scope) is not None
            return _joined("/", [owner] * is_path + parts, scope) if is_path or _is_module(owner) else None
    return None


def _is_module(node: ast.expr) -> bool:
    return ast.unparse(node) in ("os", "os.path", "path", "pathlib", "glob")


def _joined(separator: str, parts: list[ast.expr], scope: Mapping[str, Any]) -> str | None:
    texts = [_value(part, scope) for part in parts]
    return separator.join("*" if text is None else text for text in texts) if any(texts) else None


def _inside(value: Any) -> Iterable[Any]:
    """What a value holds or refers to. None of the user's code runs."""
    kind = type(value)
    if kind in (list, tuple, set, dict):
        return list(islice(value.values() if kind is dict else value, _MAX_ITEMS))
    if kind is FunctionType and not is_library(value.__module__):
        named = map(value.__globals__.get, value.__code__.co_names)
        defaults = value.__defaults__, value.__kwdefaults__
        return [*_constants(value.__code__), *named, *defaults, value.__closure__]
    if fields := _WRAPPERS.get(kind):
        return [getattr(value, name, None) for name in fields]
    if kind is CellType:
        with suppress(ValueError):  # It may be empty.
            return [value.cell_contents]
    owner = value.__name__ if kind is ModuleType else (value if kind is type else kind).__module__
    if kind is SimpleNamespace or not is_library(owner):
        with suppress(AttributeError):
            members = dict(object.__getattribute__(value, "__dict__"))
            return [kind, *(members[name] for name in members if not _INTERNAL.fullmatch(str(name)))]
    return ()


def _constants(code: CodeType) -> Iterator[object]:
    for constant in code.co_consts:
        yield from _constants(constant) if isinstance(constant, CodeType) else [constant]
