"""The global names that a step's code reads and writes, by Python's rules of scope."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress

CLOCK = re.compile(r"\b(time|perf_counter|monotonic|process_time|default_timer|now|utcnow|today)(_ns)?\(")
"""The calls that read the clock."""

_IN_TEXT = re.compile(r"""(?i)(?:[@${]|\b(?:from|join|describe|summarize|pivot)\s+"?)([^\W\d]\w*)""")
"""A variable in a query of pandas, in a shell command or in SQL."""
_FORMULA = re.compile(r"[^~\n]+~[^~\n]+")
_RUN_TEXT = {"eval", "exec", "run_cell_magic", "run_line_magic"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class StepNames:
    """The names in a step's code. Code that does not compile has none.

    Attributes:
        tree: The code, with the code in the texts that it runs.
        read: Those that it may read before it has given them a value.
        bound: Those that it may give a value.
        changed: Those whose value it assigns into.
        called: Those that take part in a call which is made for its effect, as in `model.fit(X, y)`.
        passing: Those of loops and of `with`, which hold no result.
        timed: Those whose value rests on the clock.
    """

    def __init__(self, source: str) -> None:
        self.tree = ast.Module(list(_statements(source)), [])
        self.read: dict[str, None] = {}
        self.bound: set[str] = set()
        self.timed: set[str] = set()
        certain: set[str] = set()
        for statement in self.tree.body:
            reads, writes = _globals_in(statement)
            is_loop = isinstance(statement, ast.For | ast.With)
            own = _certainly_bound(statement, inside=True) - _in_header(statement) if is_loop else set()
            self.read |= dict.fromkeys(sorted(reads - certain - own))
            self.bound |= writes
            certain |= _certainly_bound(statement)
        nodes = list(ast.walk(self.tree))
        self.changed = {root for node in nodes if _is_written_into(node) and (root := _root(node))}
        self.called = {root for node in nodes for each in _in_effect(node) if (root := _root(each))}
        self.passing = set().union(*map(_passing, nodes))
        for node in sorted(_assignments(nodes), key=lambda node: node.lineno):
            if CLOCK.search(ast.unparse(node)) or self.timed & _names(node, ast.Load):
                self.timed |= _names(node, ast.Store)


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


def names_in_text(text: str) -> list[str]:
    """The names that a library may look up among the globals, if it is given this text."""
    return re.findall(r"[^\W\d]\w*", text) if _FORMULA.fullmatch(text) else _IN_TEXT.findall(text)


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


def _certainly_bound(statement: ast.stmt, *, inside: bool = False) -> set[str]:
    """The names that have the step's own value after a statement, or all through the body of a loop."""
    match statement:
        case ast.Assign(targets):
            return set().union(*(_names(target, ast.Store) for target in targets))
        case ast.AnnAssign(ast.Name(name), _, value) if value:
            return {name}
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return {each.asname or each.name.partition(".")[0] for each in aliases}
        case ast.For(body=body) if inside:
            return _passing(statement) | _bound_before_read(body)
        case ast.With(body=body):
            after = set().union(*map(_certainly_bound, body))
            return _passing(statement) | (_bound_before_read(body) if inside else after)
        case ast.If(_, body, otherwise):
            return set.intersection(*(set().union(*map(_certainly_bound, b)) for b in (body, otherwise)))
    return {statement.name} if isinstance(statement, _DEFINITIONS) else set()


def _bound_before_read(body: Iterable[ast.stmt]) -> set[str]:
    bound: set[str] = set()
    read: set[str] = set()
    for statement in body:
        own = _certainly_bound(statement, inside=True) if isinstance(statement, ast.For | ast.With) else set()
        own -= _in_header(statement)
        read |= _globals_in(statement)[0] - bound - own
        bound |= _certainly_bound(statement) | own
    return bound - read


def _in_header(statement: ast.stmt) -> set[str]:
    """The names that a loop or a `with` reads before its body."""
    header = [statement.iter] if isinstance(statement, ast.For) else getattr(statement, "items", ())
    return set().union(*(_names(each, ast.Load) for each in header))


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
