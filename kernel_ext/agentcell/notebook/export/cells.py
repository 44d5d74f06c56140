"""The cells of a saved notebook, each with the turns that it shows or whose code its metadata holds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentcell.agents.transcript import Step, Transcript
from agentcell.errors import UsageError
from agentcell.notebook.export.source import without_timing
from agentcell.notebook.export.steps import functions_in
from agentcell.notebook.replay.cell_metadata import (
    CellMetadata,
    SavedStep,
    SavedTurn,
    parse_metadata,
    undone_in,
)
from agentcell.notebook.replay.recordings import METADATA_KEY, REPLAY_KEY, Recording, parse_recording
from agentcell.notebook.steps.capture import TRACEBACK
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.syntax.calls import magic_calls
from agentcell.notebook.tools.kernel_tools import acts
from agentcell.notebook.views.cell_output import WIDGET_MARK
from agentcell.notebook.views.html import CODE_TOOLS, without_report

Output = dict[str, Any]

NO_RECORDING = "This prompt has no recording: it has not been run, or its turn did not end well."
EDITED = "The cell was edited after it was answered. What follows belongs to the earlier prompt."
STALE = "The answer is stale: the code has since run on other data, or gave other results."
CODE_ONLY = "The answer is not in the notebook, which holds only the code."
OUTDATED = "The conversation above has changed since this was answered."
UNCHECKED = "The last run stopped before this cell. The answer is from an earlier one, and may be stale."
UNDONE = "This turn was undone, so its steps are left out."
FAILED = "This cell failed when it last ran. The answer is from an earlier run, and may be stale."

_KEPT_KEY = "agentcell_kept"
"""The mark of an output that only holds on to a recording, after a run that did not show it."""
_PICTURE = re.compile(r'<img src="data:(image/\w+);base64,([\w+/=]+)"')


@dataclass
class ExportedStep:
    """A step that ran. `step` is its record, which a cell with cleared outputs lacks."""

    saved: SavedStep
    step: Step | None = None
    outputs: list[Output] = field(default_factory=list)


@dataclass
class ExportedTurn:
    """A prompt with what is left of its turn.

    Attributes:
        prompt: The prompt that was answered, or else the one in the cell.
        transcript: All of the turn, if an output has its recording.
        caveats: What a reader must be told about it.
        outputs: Those that cannot be given to one step.
    """

    prompt: str = ""
    steps: list[ExportedStep] = field(default_factory=list)
    transcript: Transcript | None = None
    caveats: list[str] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    is_chat: bool = False

    @property
    def answer(self) -> str:
        return self.transcript.text if self.transcript else ""

    @property
    def has_answer_to_bind(self) -> bool:
        return self.transcript is not None and not {EDITED, STALE, FAILED} & {*self.caveats}


@dataclass
class SavedCell:
    """A cell of the notebook. `outputs` are its own, without those of its turns."""

    number: int
    node: Mapping[str, Any]
    turns: list[ExportedTurn]
    outputs: list[Output]

    @property
    def kind(self) -> str:
        return str(self.node["cell_type"])

    @property
    def source(self) -> str:
        return "".join(self.node["source"])

    @property
    def has_failed(self) -> bool:
        return _has_error(self.outputs)

    def turns_of(self, calls: Sequence[tuple[Arguments, bool]]) -> list[list[ExportedTurn]]:
        """The turns of each call of the magic in it. With each goes whether it may run more than once."""
        left = [turn for turn in self.turns if not turn.is_chat]
        matched: list[list[ExportedTurn]] = []
        for call, repeats in calls:
            same = [turn for turn in left if turn.transcript and _asks(call, turn.prompt)]
            matched.append(same if repeats else same[:1])
            left = [turn for turn in left if not any(turn is taken for taken in matched[-1])]
        unmatched = [at for at, turns in enumerate(matched) if not turns]
        if len(unmatched) == len(left):
            for at, turn in zip(unmatched, left, strict=True):
                matched[at] = [_as_answer_to(calls[at][0], turn)]
        elif len(unmatched) == 1 and calls[at := unmatched[0]][1]:
            matched[at] = [_as_answer_to(calls[at][0], turn) for turn in left]
        return matched


def _has_error(outputs: Sequence[Output]) -> bool:
    return any(output["output_type"] == "error" for output in outputs)


def _asks(call: Arguments, prompt: str) -> bool:
    return call.prompt.split() == prompt.split() or not call.prompt.strip()  # `--fix` has one of its own.


def _as_answer_to(call: Arguments, turn: ExportedTurn) -> ExportedTurn:
    if turn.transcript and EDITED not in turn.caveats:
        turn.caveats.insert(0, EDITED)
    turn.prompt = turn.prompt or call.prompt
    return turn


def read_cells(notebook: Mapping[str, Any], name: str) -> list[SavedCell]:
    """The cells of a valid notebook. `name` names it in an error."""
    language = notebook["metadata"].get("kernelspec", {}).get("language") or "python"
    if str(language).lower() != "python":
        raise UsageError(f"{name} is a notebook in {language}. Only one in Python can be exported.")
    return [
        _read_cell(number, cell, f"cell {number} of {name}")
        for number, cell in enumerate(notebook["cells"], 1)
    ]


def move_turns_to_their_calls(cells: Sequence[SavedCell]) -> None:
    """A `%agent` line in a function shows its turn under the cell that calls it. Give it to the line's."""
    homes: dict[tuple[str, ...], SavedCell] = {}
    for cell in (each for each in cells if each.kind == "code"):
        prompts = [tuple(call.prompt.split()) for call in magic_calls(cell.source) if call.prompt]
        here = dict.fromkeys(prompts, cell)
        turns, cell.turns = cell.turns, []
        for turn in turns:
            words = tuple(turn.prompt.split())
            here.get(words, homes.get(words, cell)).turns.append(turn)
        if functions_in(without_timing(cell.source)):
            homes |= here


def _read_cell(number: int, cell: Mapping[str, Any], where: str) -> SavedCell:
    stored = cell["metadata"].get(METADATA_KEY) if cell["cell_type"] == "code" else None
    metadata = CellMetadata() if stored is None else parse_metadata(stored, where)
    outputs = cell["outputs"] if cell["cell_type"] == "code" else []
    turns: list[ExportedTurn] = []
    own: list[Output] = []
    span: list[Output] = []
    for output in outputs:
        (span if span or _is_piece(output) else own).append(output)
        if METADATA_KEY in output.get("metadata", {}):
            recording = parse_recording(output["metadata"][METADATA_KEY], where)
            is_kept = output["metadata"].get(_KEPT_KEY)  # What stands above it then is a failed attempt's.
            recording.undone |= recording.id in undone_in(stored)
            turns.append(_shown_turn(recording, [output] if is_kept else span))
            if is_kept:
                turns[-1].caveats.append(FAILED if _has_error(outputs) else UNCHECKED)
            span = []
    own += (output for output in span if not _is_piece(output))
    turns += [_saved_turn(turn) for turn in metadata.turns if turn.is_chat or not turns]
    for turn in turns if metadata.outdated else ():
        turn.caveats.append(OUTDATED)
    return SavedCell(number, cell, turns, own)


def _is_piece(output: Output) -> bool:
    """Whether an output is a part of a run's view, and not something that code has shown."""
    data, metadata = output.get("data", {}), output.get("metadata", {})
    html = "".join(data["text/html"]) if "text/html" in data else None
    is_empty = html == "" and "text/markdown" in data
    is_marked = METADATA_KEY in metadata or WIDGET_MARK in metadata
    return is_marked or is_empty or (html or "").startswith('<div class="agentcell ')


def _saved_turn(turn: SavedTurn) -> ExportedTurn:
    steps = [] if turn.undone else [ExportedStep(step) for step in turn.steps]
    return ExportedTurn(steps=steps, caveats=[CODE_ONLY, *[UNDONE] * turn.undone], is_chat=turn.is_chat)


def _shown_turn(recording: Recording, span: Sequence[Output]) -> ExportedTurn:
    transcript = Transcript(recording.events)
    commands = {id for id, trace in recording.traces.items() if trace.command}
    ran = (step for step in transcript.steps if _has_run(step) or step.call.id in commands)
    steps = [ExportedStep(SavedStep.of(step, recording.traces.get(step.call.id)), step) for step in ran]
    turn = ExportedTurn(transcript.started.prompt if transcript.started else "", steps, transcript)
    marks = (output.get("metadata", {}).get(REPLAY_KEY) for output in span)
    if any(isinstance(mark, Mapping) and mark.get("stale") for mark in marks):
        turn.caveats.append(STALE)
    if recording.code_only:
        turn.transcript = None
        turn.caveats.append(CODE_ONLY)
    if recording.undone:
        turn.steps = []
        turn.caveats.append(UNDONE)
    else:
        _share_out(span, turn)
    return turn


def _has_run(step: Step) -> bool:
    """Code is always asked about, unless the call was too wrong to run."""
    was_refused = (
        step.call.name == "run_python" and step.result and step.result.is_error and not step.decisions
    )
    return acts(step) and not was_refused


def _share_out(span: Sequence[Output], turn: ExportedTurn) -> None:
    """Give each step the outputs that stand under its piece of the view."""
    groups: list[list[Output]] = []
    for output in span:
        if _is_piece(output):
            groups.append([])
            turn.outputs += _pictures(output)
        else:
            groups[-1].append(output)
    groups = [group for group in groups if group]
    showing = [each for each in turn.steps if each.saved.tool in CODE_TOOLS and _parts(each)]
    if not groups:  # Version 1 had the results inside the view.
        for each in showing:
            texts = (text.rstrip("\n") for mime, text in _parts(each) if text and mime != TRACEBACK)
            each.outputs = [_printed(f"{text}\n") for text in texts]
    elif len(groups) == len(showing):
        for each, group in zip(showing, groups, strict=True):
            each.outputs = _without_errors(group, [each])
    else:
        turn.outputs += _without_errors([output for group in groups for output in group], showing)


def _parts(exported: ExportedStep) -> list[tuple[str, str]]:
    result = exported.step and exported.step.result
    return [(part.mime, part.text) for part in without_report(result.parts)] if result else []


def _without_errors(outputs: Sequence[Output], steps: Sequence[ExportedStep]) -> list[Output]:
    """Outputs without stderr if one of these steps failed, since its exported code raises nothing.

    The recorded traceback cannot be looked for: after a replay on another machine, the page has another.
    """
    has_failed = any(mime == TRACEBACK for step in steps for mime, _ in _parts(step))
    return [output for output in outputs if not (has_failed and output.get("name") == "stderr")]


def _printed(text: str) -> Output:
    return {"output_type": "stream", "name": "stdout", "text": text}


def _pictures(piece: Output) -> Iterator[Output]:
    for mime, data in _PICTURE.findall("".join(piece.get("data", {}).get("text/html", ""))):
        yield {"output_type": "display_data", "data": {mime: data}, "metadata": {}}
