"""The code around exported `try_python` steps, which keeps them from changing the notebook's variables."""

import ast
from collections.abc import Collection, Mapping, Sequence

from agentcell.notebook.export.source import Source
from agentcell.notebook.tracing.names import StepNames

UNAPPROVED = "The agent ran this on copies, in a boundary and with no approval. Here it has no boundary."

_IN_PLACE = {
    *("add", "append", "byteswap", "clear", "copyto", "discard", "drop_in_place", "extend", "fill", "insert"),
    *("fill_diagonal", "insert_column", "isetitem", "partition", "place", "pop", "popitem", "put", "putmask"),
    *("remove", "replace_column", "resize", "reverse", "scatter", "setdefault", "shuffle", "sort", "update"),
    *("at", "setattr", "delattr", "exec", "run_line_magic", "run_cell_magic", "fit", "partial_fit"),
}
_OPTIONS = {"inplace", "in_place", "out", "copy", "overwrite_input"}


def globals_bound(source: Source) -> dict[str, str]:
    """The globals that code may set. One that it imports has what is imported."""
    imports = (node for node in source.statements if isinstance(node, ast.Import | ast.ImportFrom))
    named = ((getattr(node, "module", ""), alias) for node in imports for alias in node.names)
    return dict.fromkeys(StepNames(source.python).bound, "") | {
        alias.asname or alias.name.partition(".")[0]: f"{module} {alias.name}" for module, alias in named
    }


def guard(
    sources: Sequence[Source],
    copies: Collection[str],
    variables: Mapping[str, str],
    functions: Collection[str],
) -> tuple[str, str]:
    """The code for before and after a run of such steps. Steps that only look need none.

    Args:
        sources: Their code.
        copies: The variables that they had copies of.
        variables: The notebook's so far, as `globals_bound` gives them.
        functions: The functions that the notebook or an agent has defined, which may change their arguments.
    """
    known = dict.fromkeys(copies, "") | dict(variables)
    bound = (each for source in sources for each in globals_bound(source).items())
    hidden = {name for name, what in bound if name in known and not (what and what == known[name])}
    may_change = any(_may_change(node, functions) for source in sources for node in source.walk())
    copied = sorted(name for name in copies if may_change and name.isidentifier() and not known[name])
    if not (names := sorted({*hidden, *copied})):
        return "", ""
    lines = [
        *["from copy import deepcopy as _deepcopy"] * bool(copied),
        f"_originals = {{name: value for name, value in globals().items() if name in {names}}}",
        *(f"{name} = _deepcopy({name})" for name in copied),
    ]
    return "\n".join(lines), "globals().update(_originals)  # What the agent tried leaves these as they were."


def _may_change(node: ast.AST, functions: Collection[str]) -> bool:
    match node:
        case ast.Call(function, _, keywords):
            name = getattr(function, "attr", None) or getattr(function, "id", "")
            is_chart = name == "scatter" and (
                len(node.args) != 2 or bool(keywords)
            )  # Else it may be polars'.
            has_option = any(each.arg in _OPTIONS for each in keywords)
            return (name in _IN_PLACE and not is_chart) or name in functions or has_option
        case ast.Subscript(ctx=context) | ast.Attribute(ctx=context):
            return not isinstance(context, ast.Load)
    return isinstance(node, ast.AugAssign)
