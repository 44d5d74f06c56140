"""A notebook as a Python file. It needs IPython only for a magic that has no plain form."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentcell.notebook.export.blocks import Block
from agentcell.notebook.export.magics import plain_python
from agentcell.notebook.export.results import DRAWS, displayed, last_value
from agentcell.notebook.export.source import Source, comment, indent, names_read, without_timing
from agentcell.notebook.export.steps import functions_in

_LABELS = {"prompt": "Prompt: ", "answer": "Recorded answer: ", "note": "NOTE: "}
_HEADER = """\
# Exported by agentcell. The agents' code runs again.
# Their answers are those that were recorded: they do not follow the data.
# Notebook: {name!r}"""
"""In the first two lines, Python would take a name such as `geocoding: 2` for an encoding."""
_HELPERS = {
    r"\bdisplay\b": '''\
def display(*values, **_options):
    """Print what a notebook would show."""
    for value in values:
        if value is not None:
            print(value.to_string() if type(value).__name__ == "Styler" else value)''',
    r"\b_show_figures\(": '''\
def _show_figures():
    """Show and close matplotlib's figures, as the end of a cell does."""
    import sys

    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.show()
        pyplot.close("all")''',
    r"\b_loop\.run\(": (
        "import asyncio\nimport atexit\n\n_loop = asyncio.Runner()\natexit.register(_loop.close)"
    ),
    r"\bget_ipython\(": '''\
def get_ipython():
    """An IPython shell on this script's variables, for the magics that need one."""
    import sys

    from IPython.core.interactiveshell import InteractiveShell

    return InteractiveShell.instance(user_module=sys.modules[__name__])''',
}
"""Each with the pattern of the code that needs it."""
_NEEDS_IPYTHON = "This cell needs IPython to be installed."
_HISTORY = {"_", "__", "___", "In", "Out"}


def script_blocks(blocks: Sequence[Block]) -> Iterator[Block]:
    """The blocks with their code as plain Python."""
    bound = [without_timing(block.text).names_bound() if block.is_code else set() for block in blocks]
    so_far = set(dir(builtins))
    in_the_end = so_far.union(*bound)
    drawing: set[str] = set()
    for block, names in zip(blocks, bound, strict=True):
        if not block.is_code:
            yield block
            continue
        so_far |= names
        variables = in_the_end if functions_in(Source(block.text)) else so_far
        source = Source(_without_needless(Source(plain_python(block.text, variables))))
        so_far |= source.names_bound()  # Those inside `%time`.
        for name in sorted(_HISTORY.intersection(set().union(*map(names_read, source.statements))) - so_far):
            yield Block("note", f"`{name}` is IPython's history, which a script does not have.", block.cell)
        if last := last_value(source):
            source = Source(source.replace({last: displayed(source, last)}))
        code = _in_coroutine(source) if source.awaits else source.text
        if _draws(source, drawing):
            code += "\n_show_figures()"
        if re.search(r"\bget_ipython\(|\b(from|import) IPython\b", code):
            yield Block("note", _NEEDS_IPYTHON, block.cell)
        yield replace(block, text=code)


def write_script(blocks: Sequence[Block], name: str) -> str:
    """The file, with a `# %%` line before each cell so that editors see the cells."""
    futures: list[str] = []
    parts, cell = [], 0
    for block in blocks:
        text = block.text if block.is_code else comment(_LABELS.get(block.kind, "") + block.text)
        if block.is_code and "__future__" in text:  # Python takes these only at the top of a file.
            source = Source(text)
            found = [
                s for s in source.statements if isinstance(s, ast.ImportFrom) and s.module == "__future__"
            ]
            futures += map(source.segment, found)
            text = source.replace(dict.fromkeys(found, ""))
        if text:
            marker = "# %% [markdown]\n" if block.kind == "markdown" else "# %%\n"
            parts.append(f"{marker * (block.cell != cell)}{text}")
            cell = block.cell
    code = "\n".join(block.text for block in blocks if block.is_code)
    helpers = [helper for pattern, helper in _HELPERS.items() if re.search(pattern, code)]
    top = "\n".join([_HEADER.format(name=name), *dict.fromkeys(futures)])
    return "\n\n\n".join([top, *helpers, "\n\n".join(parts)]).rstrip() + "\n"


def _without_needless(source: Source) -> str:
    """Code without the import of `display`, and without a top-level `global`, which a file may refuse."""
    imports = (node for node in source.walk() if isinstance(node, ast.ImportFrom))
    needless: list[ast.stmt] = [each for each in source.statements if isinstance(each, ast.Global)]
    needless += (each for each in imports if ast.unparse(each) == "from IPython.display import display")
    return source.replace(dict.fromkeys(needless, ""))


def _draws(source: Source, drawing: set[str]) -> bool:
    """Whether code may leave a figure open. It adds the functions that may do so to `drawing`."""
    has_drawn = False
    for statement in source.statements:
        code = ast.unparse(statement)
        if isinstance(statement, ast.Import | ast.ImportFrom) or not (
            DRAWS.search(code) or drawing & {*re.findall(r"\w+", code)}
        ):
            continue
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            drawing.add(statement.name)
        else:
            has_drawn = True
    return has_drawn


def _in_coroutine(source: Source) -> str:
    """Code with `await` at its top level, as a coroutine whose variables are global."""
    body = f"async def _cell():\n{indent(source.text)}"
    if Source(body).is_valid:
        scope = next(each for each in compile(body, "", "exec").co_consts if hasattr(each, "co_varnames"))
        names = sorted({*scope.co_varnames, *scope.co_cellvars})
        declared = body.replace("\n", f"\n    global {', '.join(names)}\n", 1) if names else body
        if Source(declared).is_valid:
            return f"{declared}\n\n\n_loop.run(_cell())"
    # A function can have neither `import *` nor an annotated global.
    compiled = f'compile({source.text!r}, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)'
    return f"import ast\n_loop.run(eval({compiled}))"
