"""The global names that a step's code reads and writes, by Python's rules of scope."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

CLOCK = re.compile(r"\b(time|perf_counter|monotonic|process_time|default_timer|now|utcnow|today)(_ns)?\(")
"""The calls that read the clock."""

_IN_TEXT = re.compile(r"""(?i)(?:[@${]|\b(?:from|join|describe|summarize|pivot)\s+"?)([^\W\d]\w*)""")
"""A variable in a query of pandas, in a shell command or in SQL."""
_TABLES = re.compile(r"(?i)\bfrom\s+(?:\w+(?:\s+\w+){0,2}\s*,\s*)+\w+")
_WORD = re.compile(r"[^\W\d]\w*")
_FORMULA = re.compile(r"[^~\n]+~[^~\n]+")
_RUN_TEXT = {"eval", "exec", "run_cell_magic", "run_line_magic"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class StepNames:
    """The names in a step's code. Code that does not compile has none.

    Attributes:
        tree: The code, with the code in the texts that it runs.
        read: Those that it may read before it has given them a value.
        doubtful: Those of them that it may have given a value by then, as in a loop or a branch.
        bound: Those that it may give a value.
        certain: Those that it gives a value on every path.
        changed: Those whose value it assigns into.
        called: Those that take part in a call which is made for its effect, as in `model.fit(X, y)`.
        passing: Those of loops and of `with`, which hold no result.
        timed: Those whose value rests on the clock.
    """

    def __init__(self, source: str) -> None:
        self.tree = ast.Module(list(_statements(source)), [])
        self.read: dict[str, None] = {}
        self.doubtful: set[str] = set()
        self.bound: set[str] = set()
        self.timed: set[str] = set()
        self.certain = self._follow(self.tree.body, set())
        nodes = list(ast.walk(self.tree))
        self.changed = {root for node in nodes if _is_written_into(node) and (root := _root(node))}
        self.called = {root for node in nodes for each in _in_effect(node) if (root := _root(each))}
        self.passing = set().union(*map(_passing, nodes))
        for node in sorted(_assignments(nodes), key=lambda node: node.lineno):
            if CLOCK.search(ast.unparse(node)) or self.timed & _names(node, ast.Load):
                self.timed |= _names(node, ast.Store)

    def _follow(self, nodes: Iterable[ast.AST], certain: set[str]) -> set[str]:
        """Note the names of a block in the order in which it runs. Returns those that are set after it."""
        for node in nodes:
            match node:
                case ast.If(test, body, otherwise):
                    certain = self._follow([test], certain)
                    certain = self._follow(body, certain) & self._follow(otherwise, certain)
                case ast.For() | ast.AsyncFor():
                    self._follow([node.iter, node.target, *node.body], certain)
                    self._follow(node.orelse, certain)
                case ast.While(test, body, otherwise):
                    self._follow([test, *body], certain)
                    self._follow(otherwise, certain)
                case ast.With(items, body) | ast.AsyncWith(items, body):
                    header = (each for item in items for each in (item.context_expr, item.optional_vars))
                    certain = self._follow([*filter(None, header), *body], certain)
                case ast.Try(body, handlers, otherwise, final):
                    ends = [self._follow([*body, *otherwise], certain)]
                    for handler in handlers:
                        caught = {handler.name} if handler.name else set()
                        ends.append(
                            self._follow(filter(None, [handler.type, *handler.body]), certain | caught)
                        )
                    certain = self._follow(final, set.intersection(*ends))
                case ast.expr() | ast.stmt():
                    reads, writes = _globals_in(statement := _as_statement(node))
                    self.doubtful |= (reads - certain - self.read.keys()) & self.bound
                    self.read |= dict.fromkeys(sorted(reads - certain))
                    self.bound |= writes
                    certain = certain | _certainly_bound(statement)
        return certain


@lru_cache(maxsize=4)
def step_names(source: str) -> StepNames | None:
    """The names in a step's code, which several parts ask for. `None` if it is nested too deeply."""
    with suppress(RecursionError):
        return StepNames(source)
    return None


def _as_statement(node: ast.expr | ast.stmt) -> ast.stmt:
    """A statement for a part of a header. The target of a loop or of `with` becomes an assignment."""
    if isinstance(node, ast.stmt):
        return node
    is_target = isinstance(getattr(node, "ctx", None), ast.Store)
    return ast.copy_location(ast.Assign([node], ast.Constant(None)) if is_target else ast.Expr(node), node)


def _statements(source: str) -> Iterator[ast.stmt]:
    """Those of the code. After one that runs a text, as `%time` does, come those of that text."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for statement in ast.parse(source).body:
            yield statement
            for node in ast.walk(statement):
                if isinstance(node, ast.Call) and _last_name(node.func) in _RUN_TEXT:
                    skipped = _last_name(node.func).startswith("run_")  # The name of the magic.
                    for text in texts_in(node.args[skipped:]):
                        yield from _statements(text.strip())


def texts_in(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The texts that stand in code."""
    for node in (each for top in nodes for each in ast.walk(top)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def imported_modules(tree: ast.AST) -> Iterator[str]:
    """The modules that code may import."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                yield from (each.name for each in aliases)
            case ast.ImportFrom(str(module), aliases):
                yield from (module, *(f"{module}.{each.name}" for each in aliases))


def names_in_text(text: str) -> list[str]:
    """The names that a library may look up among the globals, if it is given this text."""
    if _FORMULA.fullmatch(text):
        return _WORD.findall(text)
    listed = (name for tables in _TABLES.findall(text) for name in re.findall(r",\s*(\w+)", tables))
    return [*_IN_TEXT.findall(text), *listed]


def _globals_in(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The globals that a statement reads and those that it writes, in its functions too."""
    reads = {name for text in texts_in([statement]) for name in names_in_text(text)}
    writes = set()
    for node in ast.walk(statement):
        match node:
            case ast.AugAssign(ast.Name(name)) | ast.Name(name, ast.Del()):
                reads.add(name)
            case ast.Subscript(ast.Call(ast.Name("globals" | "locals" | "vars")), ast.Constant(str(name))):
                reads.add(name)
            case ast.Subscript(ast.Name("Out"), ast.Constant(int(number))):
                reads.add(f"_{number}")
    with suppress(SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
        top = symtable.symtable(ast.unparse(_Synchronous().visit(_copy(statement))), "<step>", "exec")
        scopes = [top]
        for scope in scopes:
            scopes += scope.get_children()
            for symbol in scope.get_symbols():
                if scope is top or symbol.is_global():
                    reads |= {symbol.get_name()} if symbol.is_referenced() else set()
                    writes |= {symbol.get_name()} if symbol.is_assigned() or symbol.is_imported() else set()
    return reads, writes


def _copy(statement: ast.stmt) -> ast.Module:
    return ast.parse(ast.unparse(statement))


class _Synchronous(ast.NodeTransformer):
    """A rewriting for the symbol table, which refuses `await` outside a function in some Pythons.

    Others fold a comprehension's variables into the scope around it, so each becomes a generator.
    """

    def visit(self, node: ast.AST) -> ast.AST:
        match node := self.generic_visit(node):
            case ast.Await(value):
                return value
            case ast.ListComp(item, loops) | ast.SetComp(item, loops):
                return ast.GeneratorExp(item, loops)
            case ast.DictComp(key, value, loops):
                return ast.GeneratorExp(ast.Tuple([key, value], ast.Load()), loops)
            case ast.comprehension():
                node.is_async = 0
            case ast.AsyncFor() | ast.AsyncWith():
                plain = ast.For if isinstance(node, ast.AsyncFor) else ast.With
                return ast.copy_location(plain(**dict(ast.iter_fields(node))), node)
        return node


def _certainly_bound(statement: ast.stmt) -> set[str]:
    """The names that have the step's own value after a simple statement or a definition."""
    match statement:
        case ast.Assign(targets):
            return set().union(*(_names(target, ast.Store) for target in targets))
        case ast.AnnAssign(ast.Name(name), _, value) if value:
            return {name}
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return {each.asname or each.name.partition(".")[0] for each in aliases}
    return {statement.name} if isinstance(statement, _DEFINITIONS) else set()


def _passing(node: ast.AST) -> set[str]:
    if isinstance(node, ast.For | ast.AsyncFor):
        return _names(node.target, ast.Store)
    items = node.items if isinstance(node, ast.With | ast.AsyncWith) else ()
    return set().union(*(_names(each.optional_vars, ast.Store) for each in items if each.optional_vars))


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is context}


def _assignments(nodes: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    return (node for node in nodes if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign))


def _is_written_into(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return any(keyword.arg == "inplace" for keyword in node.keywords)
    return isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load)


def _in_effect(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Expr(ast.Call(function, arguments)) if _last_name(function) not in ("print", "display"):
            return [function, *arguments]
    return []


def _root(node: ast.AST) -> str:
    """The name that an expression such as `tables["a"].x` begins with, if any."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
