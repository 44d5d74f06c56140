"""The code that gives a variable the answer that `-o` gave it."""

import ast
import json
from contextlib import suppress
from typing import Any

from agentcell.agents.inputs.output_type import InvalidOutputError, OutputType
from agentcell.agents.transcript import Message, Step, Transcript
from agentcell.errors import UsageError
from agentcell.notebook.syntax.arguments import Arguments

_PLAIN_TYPES = {kind.__name__: kind for kind in (bool, dict, float, int, list, set, str, tuple)}


def binding(call: Arguments, transcript: Transcript) -> str:
    """The assignment of a recorded answer. Raises `InvalidOutputError` if it is not of the cell's type."""
    imports, value = _typed(call.type.strip(), transcript) if call.type else ([], repr(transcript.text))
    if call.background:
        imports.append("import types")
        result = f"types.SimpleNamespace(text={transcript.text!r}, value={value if call.type else None})"
        value = f"types.SimpleNamespace(result=lambda *_, **__: {result})"
    return "\n".join([*imports, f"{call.output} = {value}"])


def unbinding(call: Arguments) -> str:
    """The code that keeps an earlier value of the variable from passing for this answer."""
    return f"globals().pop({call.output!r}, None);"


def _typed(annotation: str, transcript: Transcript) -> tuple[list[str], str]:
    """The imports and the expression for a value: a literal if there is one, and else a call of pydantic."""
    last = next((entry for entry in reversed(transcript) if isinstance(entry, Message | Step)), None)
    ended_by_tool = last.result.parts if isinstance(last, Step) and last.result else ()
    text = "".join(part.text for part in ended_by_tool) if ended_by_tool else transcript.text
    try:
        tree = ast.parse(annotation, mode="eval").body
    except (SyntaxError, ValueError):
        raise InvalidOutputError(f"{annotation} is no type") from None
    with suppress(TypeError, ValueError, UsageError):
        output = OutputType(_plain_type(tree))
        ast.literal_eval(literal := repr(output.validate(output.unwrap(text))))
        return [], literal
    adapter, value = f"pydantic.TypeAdapter({ast.unparse(tree)})", OutputType(Any).validate(text)
    argument = repr(json.dumps(value, ensure_ascii=False))
    if isinstance(value, dict) and list(value) == ["result"]:  # Only the type knows whether that is a field.
        inner = json.dumps(value["result"], ensure_ascii=False)
        argument += f' if "properties" in {adapter}.json_schema() else {inner!r}'
    return ["import pydantic"], f"{adapter}.validate_json({argument})"


def _plain_type(node: ast.expr) -> Any:
    """The type that is written with built-in names alone. Raises `TypeError` for any other."""
    match node:
        case ast.Name(name) if name in _PLAIN_TYPES:
            return _PLAIN_TYPES[name]
        case ast.Constant(value) if value in (None, ...):
            return value
        case ast.Subscript(outer, inner):
            return _plain_type(outer)[_plain_type(inner)]
        case ast.Tuple(items):
            return tuple(map(_plain_type, items))
        case ast.BinOp(left, ast.BitOr(), right):
            return _plain_type(left) | _plain_type(right)
    raise TypeError
