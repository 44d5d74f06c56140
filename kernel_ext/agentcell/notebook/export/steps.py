"""The code of one step: what ran of it if it failed, and a call if it used a function of the user's."""

import ast
import keyword
from collections.abc import Mapping, Sequence

from agentcell.notebook.export.source import Source, first_line, names_read, tolerate, without_timing
from agentcell.notebook.replay.cell_metadata import SavedStep

Function = ast.FunctionDef | ast.AsyncFunctionDef

_AS_IN_JSON = {"Any", "None", "Literal", "Optional", "bool", "dict", "int", "list", "str"}


class NotExportableError(Exception):
    """The error for a step that no code can stand for. Its message is for the reader of the export."""


def python_of(step: SavedStep) -> str:
    """The code of a step of Python. Of one that failed, it is what had run by then."""
    code = "\n".join(step.code)
    if step.error_line is None:
        return code.strip("\n").rstrip()
    source = Source(code)
    failed = next(
        (s for s in source.statements if first_line(s) <= step.error_line <= (s.end_lineno or 0)), None
    )
    if step.tool == "try_python":  # Run again with no boundary, the failed statement might not fail.
        kept = _without_last_comments(source.above(failed)) if failed and not source.cell_magic() else ""
    elif source.cell_magic() or not failed:
        inner = without_timing(code)
        kept = tolerate(inner.text) if inner.statements else ""
    elif _runs_in_parts(failed) or _shares_line(source, failed):
        lines = source.text.split("\n")[first_line(failed) - 1 : failed.end_lineno]
        kept = "\n".join(filter(None, [source.above(failed), tolerate("\n".join(lines))]))
    else:
        kept = _without_last_comments(source.above(failed))
    if not (ran := Source(kept)).statements:
        return ""
    quiet = ";" * (
        isinstance(ran.statements[-1], ast.Expr) and not ran.magics() and "#" not in kept.rpartition("\n")[2]
    )
    return f"# The next step failed. This is the part of it that ran.\n{kept}{quiet}"


def shell_call(step: SavedStep) -> str:
    """The code that runs a shell command, whose file a later step reads."""
    *lines, last = step.code
    command = "\n".join(f"    {line!r}" for line in [*(f"{line}\n" for line in lines), last])
    return (
        "import subprocess\n\n# The agent ran this command in its boundary. Here it has none.\n"
        f"_command = (\n{command}\n)\n"
        'subprocess.run(["bash", "-c", _command], check=True);'
    )


def _runs_in_parts(statement: ast.stmt) -> bool:
    """Whether it may have set a variable before it raised."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return len(statement.names) > 1
    return hasattr(statement, "body") or isinstance(statement, ast.Match)


def _shares_line(source: Source, statement: ast.stmt) -> bool:
    """Whether a semicolon follows it, so that the line of the error does not say which statement raised."""
    return any(s is not statement and s.lineno == statement.end_lineno for s in source.statements)


def _without_last_comments(code: str) -> str:
    statements = Source(code).statements
    return "\n".join(code.split("\n")[: statements[-1].end_lineno]) if statements else ""


def functions_in(source: Source) -> dict[str, Function]:
    """The functions that code defines, by the names that they have as tools."""
    functions: dict[str, Function] = {}
    for function in (node for node in source.walk() if isinstance(node, Function)):
        options = (k for each in function.decorator_list if isinstance(each, ast.Call) for k in each.keywords)
        names = (k.value.value for k in options if k.arg == "name" and isinstance(k.value, ast.Constant))
        functions[str(next(names, function.name))] = function
    return functions


def tool_call(step: SavedStep, offered: Sequence[str], functions: Mapping[str, Function]) -> str:
    """The call of a function that the agent used as a tool. `offered` is what `--tools` names."""
    if step.error_line is not None:
        return ""
    function = functions.get(step.tool)
    own_name = function.name if function else step.tool
    name = next((each for each in offered if each.rpartition(".")[2] == own_name), function and own_name)
    if not name:
        raise NotExportableError(f"The agent called the tool {step.tool!r}, which is not repeated.")
    parameters = [*function.args.args, *function.args.kwonlyargs] if function else []
    hints = {each.arg: each.annotation for each in parameters if each.annotation}
    if any("RunEnv" in ast.unparse(hint) for hint in hints.values()):
        raise NotExportableError(f"The agent called {name}, which takes a RunEnv and is not repeated.")
    arguments = [_argument(key, value, hints.get(key)) for key, value in step.arguments.items()]
    call = f"{name}({', '.join(arguments)})"
    is_generator = function and any(isinstance(n, ast.Yield | ast.YieldFrom) for n in ast.walk(function))
    if isinstance(function, ast.AsyncFunctionDef):
        call = f"[each async for each in {call}]" if is_generator else f"await {call}"
    elif is_generator:
        call = f"list({call})"
    return "import pydantic\n" * any("pydantic.TypeAdapter(" in each for each in arguments) + call


def _argument(name: str, value: object, hint: ast.expr | None) -> str:
    """An argument, which came as JSON and which the tool got as its hint says."""
    written = repr(value)
    if isinstance(hint, ast.Name) and hint.id == "float" and isinstance(value, int | float):
        written = repr(float(value))
    elif hint and (isinstance(hint, ast.Constant) or not names_read(hint) <= _AS_IN_JSON):
        written = f"pydantic.TypeAdapter({ast.unparse(hint)}).validate_python({written})"
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={written}" if is_plain else f"**{{{name!r}: {written}}}"
