"""The parts of a function, class or module that go into its digest.

The user's own count by their code, and by the values that the code refers to. A library's count by name:
following them would lead through all of the library, and differ with every release.
"""

import dataclasses
import dis
import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Annotated, Any, get_args, get_origin

from agentcell.notebook.data.digests.packages import is_library

_WRAPPERS = (staticmethod, classmethod, property, functools.cached_property)
CODE_TYPES = (FunctionType, CodeType, type, ModuleType, *_WRAPPERS)
_DECLARATIONS = {"__annotations__", "__doc__", "__pydantic_fields__"}


def is_code(value: object) -> bool:
    """Return whether `code_parts` takes this value."""
    return issubclass(type(value), CODE_TYPES)


def code_parts(value: Any) -> Iterable[object]:
    """Return the parts of a function, class or module. File names and line numbers are not among them."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags
        return "code", value.co_code, value.co_exceptiontable, value.co_consts, *names, *counts
    if isinstance(value, _WRAPPERS):
        return type(value), *(getattr(value, name, None) for name in ("__func__", "func", "fget", "fset"))
    if isinstance(value, ModuleType):
        return "module", value.__name__, None if is_library(value.__name__) else _members(value)
    if is_library(value.__module__) and _is_fixed(value):
        return "library", value.__module__.partition(".")[0], value.__qualname__
    if isinstance(value, type):
        return "class", value.__qualname__, type(value), value.__bases__, _members(value)
    return _function(value)


def definition_parts(value: Any) -> Iterable[object]:
    """Return the parts of a function, class or module for its version.

    What Python and attrs write for a class holds marks that differ between kernels. So a dataclass counts by
    its fields, and any other class without those marks.
    """
    if not isinstance(value, type) or is_library(value.__module__):
        return code_parts(value)
    members = _members(value)
    if not dataclasses.is_dataclass(value):
        lasting = {name: _without_marks(name, member) for name, member in members.items()}
        return "class", value.__qualname__, type(value), value.__bases__, lasting
    written = {name: member for name, member in members.items() if not _is_generated(name, member)}
    fields = [(field.name, _annotation(field.type)) for field in dataclasses.fields(value)]
    return "dataclass", value.__qualname__, value.__bases__, fields, written


def _without_marks(name: str, member: object) -> object:
    if type(member) is not FunctionType:
        return member
    if name == "__hash__" and member.__code__.co_filename.startswith("<attrs generated"):
        return member.__code__.co_names  # The fields. Among its constants is the hash of a string.
    return member


def _annotation(hint: object) -> object:
    """Return a type as text, but `Annotated`'s extras as values: their text may hold an address."""
    if not _has_extras(hint):
        return str(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _annotation(arguments[0]), arguments[1:]
    return str(origin), list(map(_annotation, arguments))


def _has_extras(hint: object) -> bool:
    return get_origin(hint) is Annotated or any(map(_has_extras, get_args(hint)))


def _is_generated(name: str, member: object) -> bool:
    code = getattr(inspect.unwrap(member), "__code__", None) if type(member) is FunctionType else None
    is_made_up = code is not None and (code.co_filename == "<string>" or is_library(member.__module__))
    return is_made_up or name in ("__doc__", "__annotations__", "__annotate_func__")


def _function(function: FunctionType) -> Iterator[object]:
    yield from ("function", function.__qualname__, function.__code__, function.__annotations__)
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))
    yield [cell.cell_contents for cell in function.__closure__ or ()]
    if not is_library(function.__globals__.get("__name__")):
        scope = function.__globals__
        yield {name: scope[name] for name in globals_read(function.__code__) if name in scope}


def globals_read(code: CodeType) -> Iterator[str]:
    yield from (
        step.argval for step in dis.get_instructions(code) if step.opname.endswith(("_GLOBAL", "_NAME"))
    )
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from globals_read(constant)


def _members(owner: object) -> dict[str, object]:
    """Return what was written in a class or module, without Python's and pydantic's caches."""
    return {
        # The closure of that function is the class's whole namespace, with its line number and its caches.
        name: getattr(member, "__code__", member) if name == "__annotate_func__" else member
        for name, member in vars(owner).items()
        if not isinstance(member, GetSetDescriptorType | MemberDescriptorType) and name != "_abc_impl"
        if not (name.startswith("__") and name.endswith("__")) or name in _DECLARATIONS or is_code(member)
        if name != "__annotations__" or member  # Merely asking a class for them adds an empty dict.
    }


def _is_fixed(value: Any) -> bool:
    """Tell whether a function's or class's name identifies it.

    It does not for a closure, or for a class that is made on demand.
    """
    if isinstance(value, type) and not value.__flags__ & (1 << 9):  # Not a heap type: written in C.
        return True
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is value
