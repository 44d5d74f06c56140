"""The user's variables as one turn meets them: which it may see, and what they were when it first did."""

import ast
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentcell.driver import Part
from agentcell.notebook import data

_MENTION = re.compile(r"(?<![\w@./\\])@([^\W\d]\w*)(?![\w/])")


class Variables:
    """One turn's view of the namespace."""

    def __init__(self, shell: Any, prompt: str) -> None:
        self._shell = shell
        self.namespace: dict[str, Any] = shell.user_ns
        self.mentioned = [name for name in dict.fromkeys(_MENTION.findall(prompt)) if name in self.namespace]
        self.digests: dict[str, str] = {}
        """Of each input, as the turn found it. A recording is good only while they all still hold."""
        self._at_start = {name: id(value) for name, value in self.namespace.items()}
        self._written: set[str] = set()

    def listed(self) -> dict[str, Any]:
        """The user's own, without modules and what IPython adds."""
        hidden = self._shell.user_ns_hidden
        return {
            name: value
            for name, value in list(self.namespace.items())
            if not name.startswith("_")
            and not (name in hidden and hidden[name] is value)
            and not inspect.ismodule(value)
        }

    def describe(self, name: str) -> tuple[Part, ...]:
        value = self.note(name)
        picture = [Part(mime="image/png", data=data.figure_png(value))] if data.is_figure(value) else []
        return Part(data.describe(name, value)), *picture

    def note(self, name: str) -> Any:
        """Take a variable's digest, if it is an input of the turn rather than a product of it."""
        value = self.namespace[name]
        if name not in self.digests and name not in self._written and self._at_start.get(name) == id(value):
            self.digests[name] = data.digest(value)
        return value

    def note_code(self, code: str) -> None:
        """Note the tables that code is about to read. Nobody has to mention a table for it to matter."""
        with suppress(SyntaxError, ValueError, RecursionError):  # BaseRun it will report that.
            for name in _names_in_order(ast.parse(self._shell.transform_cell(code))):
                if not isinstance(name.ctx, ast.Load):
                    self._written.add(name.id)
                elif not name.id.startswith("_") and data.is_data(self.namespace.get(name.id)):
                    self.note(name.id)

    def changed_since(self, digests: dict[str, str]) -> list[str]:
        """The names whose value is gone, is not what it was, or was not there to be mentioned."""
        for name in digests.keys() & self.namespace.keys():
            self.note(name)
        changed = [name for name, digest in digests.items() if self.digests.get(name) != digest]
        return changed + [name for name in self.mentioned if name not in digests]


def _names_in_order(node: ast.AST) -> Iterator[ast.Name]:
    """In the order of execution, near enough: an assignment reads its value before it writes its target."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        yield node
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield ast.Name(node.target.id, ast.Load())
    for child in (
        reversed(children) if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) else children
    ):
        yield from _names_in_order(child)
