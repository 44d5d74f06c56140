"""The paths that a step's code names. DuckDB, polars and Arrow open files where Python cannot see it."""

import ast
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

_QUOTED = re.compile(r"""['"]([^'"\n]+\.\w+)['"]""")
"""A file in SQL."""
_JOINING = {"Path", "PurePath", "join", "joinpath", "str", "fspath", "expanduser", "glob"}
_MAX_ITEMS = 200
_MAX_CHARACTERS = 1000


def named_paths(tree: ast.AST, variables: Mapping[str, Any]) -> set[str]:
    """The texts that the code may use as a path. A part that is not known before it runs is a `*`."""
    texts = set(_texts(tree, ChainMap({}, dict(variables))))
    texts |= {path for text in texts for path in _QUOTED.findall(text)}
    return {text for text in texts if len(text) < _MAX_CHARACTERS and not {"\n", "\0"} & set(text)}


def _texts(node: ast.AST, scope: ChainMap[str, Any]) -> Iterator[str]:
    """The value of each largest expression that makes a text or a path."""
    match node:
        case ast.Assign([ast.Name(name)], value):  # It counts where the name is used.
            scope[name] = _value(value, scope)
            yield from _texts(value, scope) if scope[name] is None else ()
        case ast.Name(name, ast.Load()):
            yield from _held_by(scope.get(name), scope)
        case ast.expr() if (text := _value(node, scope)) is not None:
            yield text
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _texts(child, scope)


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
        case ast.Call(ast.Name(name), parts) if name in _JOINING:
            return _joined("/", parts, scope)
        case ast.Call(ast.Attribute(owner, name), parts) if name in _JOINING:
            is_path = not isinstance(owner, ast.Constant) and _value(owner, scope) is not None
            return _joined("/", [owner] * is_path + parts, scope) if is_path or _is_module(owner) else None
    return None


def _is_module(node: ast.expr) -> bool:
    return ast.unparse(node) in ("os", "os.path", "path", "pathlib", "glob")


def _joined(separator: str, parts: list[ast.expr], scope: Mapping[str, Any]) -> str | None:
    texts = [_value(part, scope) for part in parts]
    return separator.join("*" if text is None else text for text in texts) if any(texts) else None


def _held_by(value: Any, scope: Mapping[str, Any], depth: int = 3) -> Iterator[str]:
    """The texts in a value: its own, those in a container, and those that a notebook's function names."""
    inside: Any = ()
    if issubclass(type(value), str | PurePath):
        yield str(value)
    elif type(value) in (list, tuple, set, dict):
        inside = value.values() if type(value) is dict else value
    elif type(value) is FunctionType and value.__module__ == "__main__":
        inside = [*_constants(value.__code__), *map(scope.get, value.__code__.co_names)]
        inside += value.__defaults__ or ()
    for each in islice(inside, _MAX_ITEMS) if depth else ():
        yield from _held_by(each, scope, depth - 1)


def _constants(code: CodeType) -> Iterator[object]:
    for constant in code.co_consts:
        yield from _constants(constant) if isinstance(constant, CodeType) else [constant]
