"""The turns of one cell, as its text, its outputs and its metadata tell them together.

The text says what is asked, and in which thread. The outputs, and else the metadata, say which turn answered.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agentcell.errors import ReplayError
from agentcell.notebook.conversation.outline import CHAT, PageTurn
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.kernel.page_view import CellView, ShownTurn
from agentcell.notebook.replay.cell_metadata import (
    CellMetadata,
    SavedTurn,
    code_hashes,
    parse_metadata,
    text_hash,
)
from agentcell.notebook.syntax.calls import (
    WrittenCall,
    magic_calls,
    python_in,
    without_comments,
    written_calls,
)


@dataclass(eq=False)
class _Answer:
    """One answered turn of a cell, from its outputs, its metadata or both.

    Attributes:
        record: The one of the two that says most.
        line: The index of the written call that asks it, once that is found.
    """

    record: SavedTurn | ShownTurn
    saved: SavedTurn | None
    prompt: str
    line: int | None = None
    is_edited: bool = False

    @property
    def asked(self) -> str:
        """The hash of its prompt. That of the cell's code, if code made the prompt and no output has it."""
        return self.saved.source if self.saved and not self.prompt else text_hash(self.prompt)


def metadata_of(cell: CellView) -> CellMetadata:
    """Empty if it is damaged. That is reported when the cell itself runs."""
    with suppress(ReplayError):
        return parse_metadata(cell.metadata, "a cell")
    return CellMetadata()


def source_hash(source: str, prompt: str | None) -> str:
    """The hash of what holds a prompt in a cell: the prompt if it is written there, and else the code."""
    is_written = any(call.text == prompt for call in magic_calls(source))
    return text_hash(prompt if prompt and is_written else without_comments(source))


def turns_of(cell: CellView, stored: Sequence[ShownTurn]) -> Iterator[PageTurn]:
    """A cell's turns in its order. Those `stored` for it count where the page has kept no trace of one."""
    calls, saved = written_calls(cell.source), metadata_of(cell).turns
    if answers := _answers(cell.shown, saved):
        _pair_equal(answers, calls)
    else:
        _pair_equal(answers := _answers(list({x.call: x for x in stored}.values()), []), calls)
        answers = [each for each in answers if each.line is not None]
    code = code_hashes(cell.source)
    built = {each for each in answers if each.line is None and each.saved and each.saved.source in code}
    if not cell.pending:  # It is about to ask what was edited.
        _pair_edited([each for each in answers if each not in built], calls)
    shown, number = {turn.id for turn in cell.shown}, 0
    for each in _in_order(answers, calls):
        place = CellRef(cell.id, number)
        if isinstance(each, WrittenCall):  # Its `--new` or `--fork` holds for the cells below all the same.
            if not each.arguments.each:
                yield PageTurn.of(place, each.arguments)
        elif each.line is not None or each in built:
            turn = _answered(place, each, calls)
            yield replace(turn, is_shown=turn.id in shown, is_pending=cell.pending)
        elif cell.pending or (each.saved and each.saved.aside):
            continue
        else:
            yield _dropped(place, each, cell.source)
        number += 1
    yield from _chat_turns(cell, saved, stored)


def _answers(shown: Sequence[ShownTurn], saved: Sequence[SavedTurn]) -> list[_Answer]:
    """Each turn once, in the order of the cell's last run."""
    by_id = {turn.id: turn for turn in saved}
    answers: dict[str, _Answer] = {}
    for turn in shown:
        answers.setdefault(turn.id, _Answer(by_id.get(turn.id, turn), by_id.get(turn.id), turn.prompt))
    calls = {turn.call for turn in shown}
    for each in saved:
        if each.call not in calls:  # Else it was asked again without the extension.
            answers.setdefault(each.id, _Answer(each, each, ""))
    asked = (each for each in answers.values() if each.record.call != CHAT)
    return sorted(asked, key=lambda each: each.record.call)


def _pair_equal(answers: Sequence[_Answer], calls: Sequence[WrittenCall]) -> None:
    """Give each answer a call that has its prompt. Only one in a loop or a function takes several."""
    lines = defaultdict(list)
    for line, call in enumerate(calls):
        if not call.arguments.each:
            lines[text_hash(call.arguments.text)].append(line)
    taken: set[int | None] = set()
    for answer in answers:
        same = lines[answer.asked]
        fitting = [x for x in same if x not in taken] or [x for x in same if not calls[x].runs_once]
        answer.line = next(iter(fitting), None)
        taken.add(answer.line)


def _pair_edited(answers: Sequence[_Answer], calls: Sequence[WrittenCall]) -> None:
    """Pair the answers and the calls that are left below the same call, if they are equally many."""
    free = _free_lines({answer.line for answer in answers}, calls)
    left: defaultdict[int, dict[str, list[_Answer]]] = defaultdict(dict)
    above = -1
    for answer in answers:
        if answer.line is not None:
            above = answer.line
        elif not answer.saved or answer.saved.source == answer.asked:  # No code has made its prompt.
            left[above].setdefault(answer.asked, []).append(answer)
    for above, by_prompt in left.items():
        if len(by_prompt) == len(free[above]):
            for line, same in zip(free[above], by_prompt.values(), strict=True):
                for answer in same[: 1 if calls[line].runs_once else None]:
                    answer.line, answer.is_edited = line, True


def _free_lines(taken: set[int | None], calls: Sequence[WrittenCall]) -> defaultdict[int, list[int]]:
    """The calls with no answer, by the nearest one above them that has one."""
    free: defaultdict[int, list[int]] = defaultdict(list)
    above = -1
    for line, call in enumerate(calls):
        if line in taken:
            above = line
        elif not call.arguments.each:
            free[above].append(line)
    return free


def _in_order(answers: Sequence[_Answer], calls: Sequence[WrittenCall]) -> list[_Answer | WrittenCall]:
    """The answers, and the calls that run once and have none.

    The text gives the order of the calls that run once. Only a run shows that of the others.
    """
    once = {each.line: each for each in answers if each.line is not None and calls[each.line].runs_once}
    written = iter(sorted(once))
    ordered = [once[next(written)] if each.line in once else each for each in answers]
    waiting = [line for line, call in enumerate(calls) if call.runs_once and line not in once]
    result: list[_Answer | WrittenCall] = []
    for answer in ordered:
        while waiting and answer.line is not None and waiting[0] < answer.line:
            result.append(calls[waiting.pop(0)])
        result.append(answer)
    return [*result, *(calls[line] for line in waiting)]


def _answered(place: CellRef, answer: _Answer, calls: Sequence[WrittenCall]) -> PageTurn:
    record, saved = answer.record, answer.saved
    if answer.line is not None:
        turn = PageTurn.of(place, calls[answer.line].arguments)
    else:
        assert saved is not None
        turn = PageTurn(
            cell=place,
            prompt=answer.prompt,
            thread=saved.thread,
            fork=saved.fork,
            new=saved.new,
            aside=saved.aside,
        )
    return replace(turn, id=record.id, key=record.key, context=record.context, is_edited=answer.is_edited)


def _dropped(place: CellRef, answer: _Answer, source: str) -> PageTurn:
    """What is left of a turn whose prompt is gone: its `--new`, while the cell's code still has that."""
    saved = answer.saved
    is_new = saved is not None and saved.new and "--new" in python_in(source, strings=True)
    return PageTurn(cell=place, thread=saved.thread if saved else None, new=is_new, dropped=answer.record.id)


def _chat_turns(
    cell: CellView, saved: Sequence[SavedTurn], stored: Sequence[ShownTurn]
) -> Iterator[PageTurn]:
    """Those of the cell's chat, if it still has one. A turn that ended with no page open is only stored."""
    code = code_hashes(cell.source)
    if "chat" in python_in(cell.source, strings=False).lower() or any(x.source in code for x in saved):
        on_page, in_store = ({x.id: x.key for x in turns if x.call == CHAT} for turns in (saved, stored))
        for id, key in (in_store if on_page.keys() <= in_store.keys() else on_page | in_store).items():
            yield PageTurn(cell=CellRef(cell.id, CHAT), id=id, key=key)
