"""A notebook as blocks with no call of the magic. Every kind of export is written from these."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

from agentcell._text import plural
from agentcell.agents.inputs.output_type import InvalidOutputError
from agentcell.agents.transcript import Transcript
from agentcell.driver import UserMessage
from agentcell.errors import UsageError
from agentcell.notebook.export.answers import binding, unbinding
from agentcell.notebook.export.cells import NO_RECORDING, ExportedStep, ExportedTurn, Output, SavedCell
from agentcell.notebook.export.on_copies import END, HELPER, UNAPPROVED, WROTE, beginning, globals_bound
from agentcell.notebook.export.results import one_cell
from agentcell.notebook.export.source import (
    Magic,
    Source,
    comment,
    indent,
    tolerate,
    with_percent,
    without_timing,
)
from agentcell.notebook.export.steps import (
    Function,
    NotExportableError,
    functions_in,
    python_of,
    shell_call,
    tool_call,
)
from agentcell.notebook.replay.cell_metadata import SHELL
from agentcell.notebook.syntax.arguments import Arguments, parse
from agentcell.notebook.syntax.calls import magic_calls

_REPEATING = (ast.For, ast.AsyncFor, ast.While, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_EACH = "The answers of --each are not in the notebook. To keep them, save the result's to_frame() to a file."
_RAISED = "This cell raised an error when it last ran."
_NO_TURN_LEFT = "The notebook has no recording of this call of the agent."


@dataclass
class Block:
    """A cell of the notebook, or one part of a turn.

    Attributes:
        kind: A `note` is something that the reader must know. A `step` is code that an agent wrote, a
            `binding` the code for `-o`, and a `guard` the code around steps that ran on copies.
        cell: The number of the cell that it comes from.
        node: That cell, if the block is all of it.
    """

    kind: Literal["markdown", "raw", "code", "prompt", "step", "answer", "binding", "guard", "note"]
    text: str
    cell: int
    outputs: list[Output] = field(default_factory=list)
    node: Mapping[str, Any] | None = None

    @property
    def is_code(self) -> bool:
        return self.kind in ("code", "step", "binding", "guard")


@dataclass
class _Namespace:
    """What the code so far has defined."""

    names: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    """Those names that are global."""
    functions: dict[str, Function] = field(default_factory=dict)
    has_helper: bool = False
    """Whether it has the function that steps on copies need."""

    def take(self, code: str) -> str:
        """Add what code defines, and return it as IPython reads it among these names."""
        source = without_timing(code := with_percent(code, self.names))
        self.names |= source.names_bound()
        self.variables |= globals_bound(source)
        self.functions |= functions_in(source)
        return code


def to_blocks(cells: Sequence[SavedCell]) -> list[Block]:
    namespace = _Namespace()
    blocks: list[Block] = []
    for at, cell in enumerate(cells):
        if cell.kind != "code":
            blocks.append(
                Block(
                    "markdown" if cell.kind == "markdown" else "raw", cell.source, cell.number, node=cell.node
                )
            )
            continue
        below = next((each.source for each in cells[at + 1 :] if each.kind == "code"), "")
        blocks += _CellBlocks(cell, namespace).all(is_fixed_below=any(c.fix for c in magic_calls(below)))
    return blocks


class _CellBlocks:
    """The maker of one code cell's blocks. It adds what they define to `namespace`."""

    def __init__(self, cell: SavedCell, namespace: _Namespace) -> None:
        self._cell = cell
        self._namespace = namespace
        self._code = namespace.take(cell.source)
        self._source = without_timing(self._code)

    def all(self, *, is_fixed_below: bool) -> Iterator[Block]:
        cell = self._cell
        try:
            calls = {node: _parse(magic) for node, magic in self._source.magics() if magic.name == "agent"}
        except UsageError as error:
            yield self._note(f"This cell is left out. {error}")
            yield Block("code", comment(cell.source), cell.number)
            return
        repeats = [self._may_repeat(node) for node in calls]
        turns = dict(zip(calls, cell.turns_of(list(zip(calls.values(), repeats, strict=True))), strict=True))
        if calls and self._source.statements == list(calls) and not any(map(self._source.assignment, calls)):
            for node, call in calls.items():
                yield from self._turn(call, next(iter(turns[node]), None))
            if shown := [output for output in cell.outputs if output["output_type"] != "error"]:
                yield Block("step", "", cell.number, shown)
        elif calls:
            yield from self._inlined(calls, turns)
        else:
            yield from self._ordinary(is_fixed_below)
        for turn in cell.turns:
            if turn.is_chat:
                yield from self._turn(Arguments(turn.prompt or "A turn of the chat."), turn)
            elif not any(turn is each for matched in turns.values() for each in matched):
                yield self._note("A recorded turn is left out, since no prompt in this cell fits it.")

    def _ordinary(self, is_fixed_below: bool) -> Iterator[Block]:
        cell, code = self._cell, self._code
        tags = cell.node["metadata"].get("tags", ())
        if not self._source.is_valid:
            yield self._note("This cell is left out, since it is not valid Python.")
            code = comment(code)
        elif self._source.statements and (is_fixed_below or "raises-exception" in tags):
            has_run_well = cell.node.get("execution_count") and not cell.has_failed
            code = code if has_run_well else tolerate(self._source.text)
        elif cell.has_failed:
            yield self._note(_RAISED)
        yield Block("code", code, cell.number, cell.outputs, cell.node)

    def _turn(self, call: Arguments, turn: ExportedTurn | None) -> Iterator[Block]:
        number = self._cell.number
        yield Block("prompt", (turn and turn.prompt) or call.prompt or "Fix the error above.", number)
        if turn is None:
            yield self._note(_EACH if call.each else NO_RECORDING)
        else:
            transcript = turn.transcript or Transcript()
            yield from (
                Block("prompt", each.text, number) for each in transcript if isinstance(each, UserMessage)
            )
            yield from map(self._note, [*turn.caveats, *_left_out(transcript, turn)])
            yield from self._steps(call, turn)
            if turn.answer:
                yield Block("answer", turn.answer, number)
        if call.output:
            self._namespace.take(f"{call.output} = None")
            yield from self._binding(call, turn)

    def _steps(self, call: Arguments, turn: ExportedTurn) -> Iterator[Block]:
        for is_tried, group in groupby(turn.steps, lambda each: each.saved.tool == "try_python"):
            steps = list(group)
            yield from self._tried(steps) if is_tried else self._in_kernel(call, steps)
        if turn.outputs:
            yield Block("step", "", self._cell.number, turn.outputs)

    def _in_kernel(self, call: Arguments, steps: Iterable[ExportedStep]) -> Iterator[Block]:
        for each in steps:
            try:
                if each.saved.tool == "run_python":
                    code = self._namespace.take(python_of(each.saved))
                    if not Source(code).is_valid:
                        raise NotExportableError("A step is left out, since it is not valid Python.")
                elif each.saved.tool == SHELL:
                    code = shell_call(each.saved)
                else:
                    code = tool_call(each.saved, call.tools, self._namespace.functions)
            except NotExportableError as error:
                yield self._note(str(error))
            else:
                if code:
                    yield Block("step", code, self._cell.number, each.outputs)

    def _tried(self, steps: Sequence[ExportedStep]) -> Iterator[Block]:
        """Steps that ran on copies, one after another."""
        namespace, number = self._namespace, self._cell.number
        refused = [x for x in steps if x.saved.whole_trace.wrote and x.saved.error_line is None]
        yield from [self._note(WROTE)] * bool(refused)
        steps = [each for each in steps if not any(each is other for other in refused)]
        codes = (with_percent(python_of(each.saved), namespace.names) for each in steps)
        kept = [(x, each) for x, each in zip(map(without_timing, codes), steps, strict=True) if x.statements]
        if not kept:
            return
        if not namespace.has_helper:
            namespace.has_helper = True
            yield Block("guard", HELPER, number)
        copies = {name for _, each in kept for name in each.saved.whole_trace.copies}
        yield Block("guard", beginning([source for source, _ in kept], copies, namespace.variables), number)
        for source, each in kept:
            warning = f"{comment(UNAPPROVED)}\n" * (source is kept[0][0])
            yield Block("step", warning + source.text, number, each.outputs)
        yield Block("guard", END, number)

    def _binding(self, call: Arguments, turn: ExportedTurn | None) -> Iterator[Block]:
        problem = "there is no answer that it could safely hold"
        if turn and turn.transcript and turn.has_answer_to_bind:
            try:
                yield Block("binding", binding(call, turn.transcript), self._cell.number)
                return
            except InvalidOutputError as error:
                problem = f"the answer is not of its type ({error})"
        yield self._note(f"`{call.output}` is not set, since {problem}. Code that uses it will fail.")
        yield Block("binding", unbinding(call), self._cell.number)

    def _inlined(
        self, calls: Mapping[ast.stmt, Arguments], turns: Mapping[ast.stmt, Sequence[ExportedTurn]]
    ) -> Iterator[Block]:
        """A cell of Python with `%agent` lines: their prompts, its code with theirs in it, their answers."""
        number, changes, queues, parts = self._cell.number, {}, [], list[Block]()
        for node, call in calls.items():
            asked: Sequence[ExportedTurn | None] = turns[node] or (None,)
            made = [list(self._turn(call, turn)) for turn in asked]
            parts += (block for blocks in made for block in blocks)
            codes = [
                one_cell([block.text for block in blocks if block.is_code], is_last=False) for blocks in made
            ]
            if not turns[node] and node not in self._source.statements:
                changes[node] = f"raise RuntimeError({_NO_TURN_LEFT!r})"
            elif self._may_repeat(node):  # Steps run among the globals, and each round had its own.
                queue = f"_turns_{number}_{node.lineno}"
                items = "".join(f"{Source(code).python!r},\n" for code in codes)
                queues.append(f"{queue} = iter([\n{indent(items)}])")
                changes[node] = (
                    f"exec(next({queue}, {f'raise RuntimeError({_NO_TURN_LEFT!r})'!r}), globals())"
                )
            else:
                changes[node] = codes[0]
            if assignment := self._source.assignment(node):  # The magic returns nothing.
                changes[node] += f"\n{assignment}None"
        outputs = [*self._cell.outputs, *(output for block in parts for output in block.outputs)]
        yield from (block for block in parts if block.kind in ("prompt", "note"))
        if self._cell.has_failed:
            yield self._note(_RAISED)
        yield Block("code", "\n".join([*queues, self._source.replace(changes)]), number, outputs)
        yield from (block for block in parts if block.kind == "answer")

    def _may_repeat(self, statement: ast.stmt) -> bool:
        around = (node for node in self._source.walk() if isinstance(node, _REPEATING))
        return any(statement in ast.walk(node) for node in around)

    def _note(self, text: str) -> Block:
        return Block("note", text, self._cell.number)


def _parse(magic: Magic) -> Arguments:
    return parse(magic.line, magic.body)


def _left_out(transcript: Transcript, turn: ExportedTurn) -> Iterator[str]:
    """A note on the steps whose effect lies outside the kernel."""
    done = [step.call for step in transcript.steps if step.result and not step.result.is_error]
    kept = {each.step.call.id for each in turn.steps if each.step}
    if count := sum(call.category in ("shell", "edit") and call.id not in kept for call in done):
        yield f"Not repeated: {plural(count, 'step')} in which the agent ran a command or changed a file."
    for call in (call for call in done if call.name == "install_packages"):
        yield f"The agent installed {call.arguments.get('packages')}, which is not repeated."
