"""A cell's or a step's code as IPython reads it, and the edits of it that keep its comments."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from inspect import CO_COROUTINE
from types import CodeType, SimpleNamespace
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

from agentcell.notebook.syntax import transforms
from agentcell.notebook.views.code import printable

_SHELL_METHODS = {"system": "!", "getoutput": "!!"}
_BIDI = re.compile("[\u202a-\u202e\u2066-\u2069]")
_AUTOMAGIC = re.compile(
    r"(cat|cd|conda|cp|env|load_ext|ls|mamba|matplotlib|mkdir|mv|pip|pwd|rm|run|time|timeit|uv|whos?)"
    r"( +[^\s=,].*)?"
)
_transformer = TransformerManager()
transforms.install(SimpleNamespace(input_transformer_manager=_transformer))


class Magic(NamedTuple):
    """A call of a magic. A shell command is named `!`, or `!!` if its output is taken."""

    name: str
    line: str
    body: str | None = None


class Source:
    """Code that may have magics. Code that does not compile has no statements.

    Attributes:
        text: The code as it was typed, if that has the same lines as `python`. Otherwise it is `python`.
        python: The code with each magic turned into a call.
        statements: Those of `python`, at its top level.
    """

    def __init__(self, code: str) -> None:
        typed = re.sub(r"\A(\s*\n)+", "", re.sub(r"\r\n?", "\n", code)).rstrip()
        self.text = self.python = typed
        self.statements: list[ast.stmt] = []
        self.is_valid = self.awaits = False
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            python = _transformer.transform_cell(typed).rstrip()
            statements = ast.parse(python).body
            flags = [_compile(ast.Module([each], [])).co_flags for each in statements]
            self.python, self.statements, self.is_valid = python, statements, True
            self.awaits = any(each & CO_COROUTINE for each in flags)
            if python.count("\n") != typed.count("\n") or typed[:1].isspace() or typed.startswith(">>>"):
                self.text = python

    def walk(self) -> Iterator[ast.AST]:
        for statement in self.statements:
            yield from ast.walk(statement)

    def magics(self) -> list[tuple[ast.stmt, Magic]]:
        """Its magics at any depth and in order, each with the statement that it is or that assigns it."""
        simple = (node for node in self.walk() if isinstance(node, ast.Expr | ast.Assign))
        found = [(node, magic) for node in simple if (magic := _magic_of(node.value))]
        return sorted(found, key=lambda each: each[0].lineno)

    def cell_magic(self) -> Magic | None:
        """The magic that all of it is."""
        magics = self.magics() if len(self.statements) == 1 else []
        return next((m for node, m in magics if node is self.statements[0] and m.body is not None), None)

    def names_bound(self) -> set[str]:
        return set().union(*map(names_bound, self.statements))

    def assignment(self, statement: ast.stmt) -> str:
        """The start of a statement that assigns a magic's value, such as `files = `. Any other has none."""
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        return "".join(f"{self.segment(target)} = " for target in targets)

    def segment(self, node: ast.AST) -> str:
        return ast.get_source_segment(self.python, node) or ""

    def above(self, statement: ast.stmt) -> str:
        """The code that stands before a statement."""
        return "".join(self._split(statement, self._lines())[0]).rstrip("; \n")

    def replace(self, changes: Mapping[ast.stmt, str]) -> str:
        """Its text with other code in the place of some statements. That code may be only a comment."""
        lines = self._lines()
        for statement in sorted(changes, key=lambda each: (each.lineno, each.col_offset), reverse=True):
            before, after = self._split(statement, lines)
            code, start, end = changes[statement], before.pop(), after.pop(0)
            is_alone = not start.strip() and not end.lstrip().startswith(";")
            if not (Source(code).statements or (is_alone and not start)):
                code = f"{code}\npass".lstrip() if is_alone else "pass"
            new = start + indent(code, start if is_alone else "").lstrip(" \t") + end
            lines = [*before, *_split_lines(new if new.strip() else ""), *after]
        return "".join(lines).strip("\n")

    def _lines(self) -> list[str]:
        return _split_lines(f"{self.text}\n")

    def _split(self, statement: ast.stmt, lines: list[str]) -> tuple[list[str], list[str]]:
        """The lines before and after a statement, with the rest of its own first and last line."""
        first, last = first_line(statement) - 1, (statement.end_lineno or 0) - 1
        python = self.python.split("\n")
        start = python[first].encode()[: statement.col_offset].decode()
        is_magic = self.text.split("\n")[last] != python[last]
        end = "\n" if is_magic else lines[last].encode()[statement.end_col_offset :].decode()
        return [*lines[:first], start], [end, *lines[last + 1 :]]


def _compile(tree: ast.Module) -> CodeType:
    code: CodeType = compile(tree, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def _magic_of(node: ast.expr) -> Magic | None:
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments, []):
            texts = [a.value for a in arguments if isinstance(a, ast.Constant) and isinstance(a.value, str)]
            if method in _SHELL_METHODS and len(texts) == len(arguments) == 1:
                return Magic(_SHELL_METHODS[method], *texts)
            if len(texts) == len(arguments) == {"run_line_magic": 2, "run_cell_magic": 3}.get(method):
                return Magic(*texts)
    return None


def _split_lines(text: str) -> list[str]:
    """As Python counts them: a form feed ends none."""
    return io.StringIO(text).readlines()


def first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])


def names_read(node: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Store)}


def names_bound(node: ast.AST) -> set[str]:
    """The names that code gives a value to, in any scope."""
    names = set()
    for each in ast.walk(node):
        match each:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.add(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
    return names


def indent(code: str, margin: str = "    ") -> str:
    """Indent code, but not the later lines of a text in it."""
    python, in_text, opened = Source(code).python, set[int](), []
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(python).readline):
            kind = tokenize.tok_name[token.type]
            if kind.endswith("STRING_START"):
                opened.append(token.start[0])
            elif kind == "STRING" or kind.endswith("STRING_END"):
                in_text.update(range(token.start[0] if kind == "STRING" else opened.pop(), token.end[0]))
    lines = enumerate(code.split("\n"))
    return "\n".join(line if number in in_text or not line else margin + line for number, line in lines)


def comment(text: str) -> str:
    """Any text as lines of comment. None of them can pass for the start of a cell."""
    lines = _BIDI.sub("", printable(re.sub(r"\r\n?", "\n", text))).splitlines()
    return "\n".join(re.sub(r"^#\s*%%", "# # %%", f"# {line}").rstrip() for line in lines)


def tolerate(code: str) -> str:
    """Code that reports its error and goes on."""
    report = '    print(f"Going on after {_error!r}, as the notebook did.")'
    return f"try:\n{indent(code)}\nexcept (Exception, SystemExit) as _error:\n{report}"


def with_percent(code: str, variables: Collection[str]) -> str:
    """Code with the `%` that IPython assumes in a cell of one line, such as `cd data`."""
    found = _AUTOMAGIC.fullmatch(code.strip())
    return f"%{found[0]}" if found and found[1] not in variables else code


def without_timing(code: str) -> Source:
    """The code inside `%%time`, or inside a `%%capture` that binds nothing."""
    source = Source(code)
    match source.cell_magic():
        case Magic("time" | "capture", line, str(body)) if all(word[0] == "-" for word in line.split()):
            return without_timing(body)
    return source
