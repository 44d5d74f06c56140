"""The note with which a turn begins: what the kernel has, or what has happened in it since the last turn.

It holds names, types and shapes, but no value. Even the literals in a cell's code are left out.
"""

import ast
import os
import platform
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from agentcell._text import encodable, plural
from agentcell.notebook import data
from agentcell.notebook.data.digests.code import is_code
from agentcell.notebook.data.imports import import_path
from agentcell.notebook.data.text import clip, fitting, listing, one_line
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.tools.kernel_tools import variable_lines
from agentcell.notebook.tracing.names import step_names
from agentcell.workcell.repository import repository_above
from agentcell.workcell.sandbox.boundary import Boundary

MAX_BYTES = 2000
_MAX_CELLS = 100
_MAX_MOMENTS = 30
_MAX_CODE = 20_000
_MAGIC_SIGNS = {"run_line_magic": "%", "run_cell_magic": "%%"}
_LIBRARIES = (
    *("pandas", "numpy", "polars", "pyarrow", "duckdb", "sqlalchemy", "ibis-framework", "dask", "pyspark"),
    *(
        "scipy",
        "scikit-learn",
        "statsmodels",
        "matplotlib",
        "seaborn",
        "altair",
        "plotly",
        "xarray",
        "geopandas",
    ),
)


class _Cell(NamedTuple):
    number: int
    code: str
    error: str


@dataclass
class Moment:
    """The kernel as a turn has left it.

    Attributes:
        cells: How many cells had run when the turn began.
        boundary: What the agent has been told of that.
        hidden: The paths that it has looked for in vain.
    """

    variables: data.Snapshot
    cells: int
    boundary: str = ""
    hidden: list[str] = field(default_factory=list)


class KernelContext:
    """The record of one kernel's cells and turns, from which the notes are made on the main thread."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._cells: deque[_Cell] = deque(maxlen=_MAX_CELLS)
        self._count = 0
        self._moments: dict[str, Moment] = {}
        kernel.after_cell.append(self._note_cell)

    def begin(self, turn: str, follows: str | None, variables: Mapping[str, Any]) -> "Note":
        """Return the note for a turn. After one that this kernel has not asked, it starts from nothing."""
        last = self._moments.get(follows or "")
        now = self._moments[turn] = Moment(data.Snapshot(variables), self._count)
        if len(self._moments) > _MAX_MOMENTS:
            del self._moments[next(iter(self._moments))]
        return Note(list(self._news(last, now) if last else _overview(variables)), last, now)

    def _note_cell(self, result: Any) -> None:
        if result and result.info.store_history and not self._kernel.calls and result.info.raw_cell.strip():
            error = result.error_in_exec or result.error_before_exec
            self._count += 1
            self._cells.append(
                _Cell(self._count, result.info.raw_cell, type(error).__name__ if error else "")
            )

    def _news(self, last: Moment, now: Moment) -> Iterator[str]:
        cells = [(cell, self._python(cell.code)) for cell in self._cells if cell.number > last.cells]
        names = filter(None, (step_names(code) for _, code in cells))
        written = {name for each in names for name in (*each.bound, *each.changed)}
        if changes := last.variables.report(now.variables, written, lambda _: (), examples=False):
            yield f"Variables since your last turn: {clip(changes, 600)}"
        if cells:
            lines = fitting((_cell_line(*each) for each in reversed(cells)), 700)
            count = now.cells - last.cells
            part = f"The last {len(lines)}" if len(lines) < count else "Their code"
            yield f"The user has run {plural(count, 'cell')}. {part}, without literals:"
            yield from reversed(lines)

    def _python(self, code: str) -> str:
        with suppress(Exception):  # The cell itself has reported that.
            return str(self._kernel.shell.transform_cell(code)) if len(code) < _MAX_CODE else ""
        return ""


class Note(NamedTuple):
    """A turn's note. What it says of the boundary waits for the person's word on the repository."""

    lines: list[str]
    last: Moment | None
    now: Moment

    def text(self, boundary: Boundary | None, workspace: Path | None) -> str:
        """Return it in at most `MAX_BYTES`, or nothing if there is no news. No `boundary` means no shell."""
        self.now.boundary = _boundary_line(boundary, workspace) if boundary else ""
        lines = [self.now.boundary] * (self.now.boundary != (self.last.boundary if self.last else ""))
        if self.last and self.last.hidden and not lines:
            lines.append(
                f"These exist, but the boundary hid them from you: {listing(self.last.hidden, 200)}."
            )
        body = encodable("\n".join(filter(None, [*lines, *self.lines]))).encode()[: MAX_BYTES - 50]
        return f"<notebook_context>\n{body.decode(errors='ignore')}\n</notebook_context>" if body else ""


def _overview(variables: Mapping[str, Any]) -> Iterator[str]:
    versions = [f"Python {platform.python_version()}"]
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    yield f"Installed: {', '.join(versions)}"
    values = {
        name: value for name, value in variables.items() if not (is_code(value) or import_path(name, value))
    }
    lines = fitting((f"- {one_line(line, 150)}" for line in variable_lines(values)), 800)
    if lines:
        yield from ("Variables:", *lines)
    if len(lines) < len(values):
        yield f"list_variables has {len(values) - len(lines):,} more."


def _boundary_line(boundary: Boundary, workspace: Path | None) -> str:
    if not boundary.sandbox:
        return ""
    shown = [f"{path} (read-only)" for path in boundary.read]
    line = (
        f"Your shell and file tools see only {listing([str(workspace or 'a scratch folder'), *shown], 250)}. "
        "The boundary hides the user's other files, which look missing there. Never say "
        "that such a path does not exist. run_python can read it."
    )
    root = repository_above(workspace)
    if root and workspace and not boundary.reads(root):
        with suppress(OSError):
            entries = sorted(islice(root.iterdir(), 1000), key=lambda each: (not each.is_dir(), each))
            others = (x for x in entries if not (x.name.startswith(".") or workspace.is_relative_to(x)))
            names = [one_line(os.path.relpath(each, workspace), 60) for each in others]
            line += f" Hidden in the repository: {listing(names, 200)}." * bool(names)
    return line


def _cell_line(cell: _Cell, code: str) -> str:
    outline = "..."
    with suppress(SyntaxError, ValueError, RecursionError):
        outline = "; ".join(
            map(str.strip, ast.unparse(_WithoutLiterals().visit(ast.parse(code))).splitlines())
        )
    return f"- {one_line(outline or '...', 200)}" + f" (raised {cell.error})" * bool(cell.error)


class _WithoutLiterals(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        """A magic keeps its name. All behind that is one literal."""
        match node:
            case ast.Call(ast.Attribute(attr=how), [ast.Constant(str(name)), *_]) if how in _MAGIC_SIGNS:
                return ast.Name(f"{_MAGIC_SIGNS[how]}{name} ...")
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.AST) -> ast.AST:
        return ast.Constant(...)

    visit_JoinedStr = visit_TemplateStr = visit_Constant  # noqa: N815
