"""The user's variables as one turn meets them: which it may see, and what they were when it first did."""

import ast
import difflib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentcell.driver import Part
from agentcell.notebook import data
from agentcell.notebook.syntax.mentions import Mention, find_mentions

ERROR = "the error"
"""The name under which the error of a `--fix` is among the digests."""
_MAX_UNKNOWN = 20
"""How many mentions of no variable are looked into."""
_MAX_READINGS = 12
_NEAR = 0.75


class Variables:
    """One turn's view of the namespace."""

    def __init__(self, shell: Any, prompt: str) -> None:
        self._shell = shell
        self.namespace: dict[str, Any] = shell.user_ns
        meant = {
            mention: next((name for name in mention.names if name in self.namespace), "")
            for mention in find_mentions(prompt)
        }
        self.mentioned = list(dict.fromkeys(filter(None, meant.values())))
        self._plain = {name for mention, name in meant.items() if mention.is_plain and name == mention.word}
        self._unknown = [mention for mention, name in meant.items() if not name][:_MAX_UNKNOWN]
        self.digests: dict[str, str] = {}
        """Of each input, as the turn found it. A recording is good only while they all still hold.

        Under `@word` is the name that a mention meant, if that was not simply its word.
        """
        for mention, name in meant.items():
            if name not in self._plain and (name or mention in self._unknown):
                self.digests[f"@{mention.word}"] = name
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
        if data.is_visual(value):
            return Part(f"{name}: {data.summary(value)}"), *data.visual_parts(value)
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
        changed = [
            self.digests.get(name) or digest or name[1:] if name.startswith("@") else name
            for name, digest in digests.items()
            if self.digests.get(name) != digest
        ]
        # Version 0.1 knew only plain mentions, so its recordings lack the others with nothing having changed.
        changed += (name for name in self.mentioned if name in self._plain and name not in digests)
        return list(dict.fromkeys(changed))

    def misspellings(self) -> list[str]:
        """A notice for each mention that names no variable, but nearly does."""
        names = {name.casefold(): name for name in self.listed()} if self._unknown else {}
        found = (_nearest(mention, names) for mention in self._unknown)
        return [
            f"There is no variable {typed}, so nothing is attached for it. Did you mean @{name}?"
            for typed, name in dict.fromkeys(filter(None, found))
        ]


def _nearest(mention: Mention, names: dict[str, str]) -> tuple[str, str] | None:
    """The reading of a mention that is most like one of the names, and that name."""
    pairs = []
    for typed in mention.names[-_MAX_READINGS:]:
        folded = typed.casefold()
        swapped = (
            folded[:at] + folded[at + 1] + folded[at] + folded[at + 2 :] for at in range(len(folded) - 1)
        )
        nearest = [*difflib.get_close_matches(folded, names, 1, _NEAR), *(names.keys() & set(swapped))]
        pairs += [
            (difflib.SequenceMatcher(None, folded, near).ratio(), typed, names[near]) for near in nearest
        ]
    return max(pairs)[1:] if pairs else None


def _names_in_order(node: ast.AST) -> Iterator[ast.Name]:
    """The names in code, about in the order of execution: an assignment reads before it writes."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        yield node
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield ast.Name(node.target.id, ast.Load())
    for child in (
        reversed(children) if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) else children
    ):
        yield from _names_in_order(child)
