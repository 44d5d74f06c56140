"""The code that shows a step's last value and its figures where a cell's end no longer does so."""

import ast
import re
from collections.abc import Sequence

from agentcell.notebook.export.source import Source, without_timing

DRAWS = re.compile(r"\b(plt|sns|matplotlib|seaborn)\b|plot|\.hist\(|Display\b")
"""The words of code that may leave a matplotlib figure open."""

_SHOWS_ITSELF = re.compile(r"print|display|(plt|sns)\..*|.*\.(show|info|savefig|set_\w+)|get_ipython\(\)\..*")
_TABLE_METHODS = re.compile(r".*\.(agg|corr|describe|head|mean|round|sample|sum|summary|tail|value_counts)")
_SHOW_FIGURES = (
    'import sys\nif "matplotlib.pyplot" in sys.modules:\n    sys.modules["matplotlib.pyplot"].show()'
)


def last_value(source: Source) -> ast.Expr | None:
    """The statement whose value a cell would show."""
    match source.statements[-1:]:
        case [ast.Expr(value) as last] if not _ends_with_semicolon(source, last):
            is_call = isinstance(value, ast.Call) and _SHOWS_ITSELF.fullmatch(ast.unparse(value.func))
            return None if is_call else last
    return None


def _ends_with_semicolon(source: Source, last: ast.stmt) -> bool:
    line = source.python.split("\n")[(last.end_lineno or 0) - 1]
    return line.encode()[last.end_col_offset :].lstrip().startswith(b";")


def displayed(source: Source, statement: ast.Expr) -> str:
    """A call of `display` with the value of a statement."""
    code = source.segment(statement)
    return f"display(({code}))" if isinstance(statement.value, ast.Tuple) else f"display({code})"


def one_cell(codes: Sequence[str], *, is_last: bool = True) -> str:
    """Several steps as one cell that shows what each showed. If `is_last`, the cell ends with them."""
    codes = [code for code in codes if code]
    if is_last and len(codes) == 1:
        return codes[0]
    sources = [without_timing(code) for code in codes]
    texts = [s.text if is_last and s is sources[-1] else _with_results(s) for s in sources]
    return "\n\n".join(texts)


def _with_results(source: Source) -> str:
    text = source.text
    if last := last_value(source):
        value = last.value.value if isinstance(last.value, ast.Await) else last.value
        may_be_none = isinstance(value, ast.Call) and not _TABLE_METHODS.fullmatch(ast.unparse(value.func))
        if may_be_none:  # IPython's `display` would show it, and a cell does not.
            shown = f"display(*[each for each in [{source.segment(last)}] if each is not None])"
        text = source.replace({last: shown if may_be_none else displayed(source, last)})
    if DRAWS.search(source.python) and not text.endswith("plt.show()"):
        text += "\nplt.show()" if re.search(r"\bplt\.", text) else f"\n{_SHOW_FIGURES}"
    return text
