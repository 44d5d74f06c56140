"""The turns of one cell, as its text, its outputs and its metadata tell them together.

The text says what is asked, and in which thread. The outputs, and else the metadata, say which turn answered.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from agentcell.notebook.conversation.outline import CHAT, PageTurn
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.kernel.page_view import CellView, ShownTurn
from agentcell.notebook.replay.cell_metadata import CellMetadata, SavedTurn, parse_metadata, text_hash
from agentcell.notebook.replay.recordings import ReplayError
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.syntax.calls import is_agent_cell, magic_calls


def metadata_of(cell: CellView) -> CellMetadata:
    """Empty if it is damaged. That is reported when the cell itself runs."""
    with suppress(ReplayError):
        return parse_metadata(cell.metadata, "a cell")
    return CellMetadata()


def turns_of(cell: CellView, stored: Sequence[ShownTurn]) -> Iterator[PageTurn]:
    """A cell's turns. Those that are `stored` for it count where the page has kept no trace of one."""
    calls = [call for call in magic_calls(cell.source) if not call.each]
    turns = metadata_of(cell).turns
    saved = {turn.call: turn for turn in turns if turn.call != CHAT}
    shown = {turn.call: turn for turn in cell.shown}
    known = shown or ({} if saved else {turn.call: turn for turn in stored if turn.call != CHAT})
    unanswered = dict(enumerate(calls))
    for number in sorted({*saved, *known}):
        if turn := _turn(cell, number, calls, saved.get(number), known.get(number)):
            unanswered.pop(number, None)
            yield replace(turn, is_shown=number in shown, is_pending=cell.pending)
    if is_agent_cell(cell.source):  # Its `--new` or `--fork` holds for the cells below all the same.
        yield from (PageTurn.of(CellRef(cell.id, number), call) for number, call in unanswered.items())
    yield from _chat_turns(cell, turns, stored)


def _chat_turns(
    cell: CellView, saved: Sequence[SavedTurn], stored: Sequence[ShownTurn]
) -> Iterator[PageTurn]:
    """Those of the cell's chat, if it still has one. A turn that ended with no page open is only stored."""
    if "chat" in cell.source.lower() or any(turn.source == text_hash(cell.source) for turn in saved):
        on_page, in_store = ({x.id: x.key for x in turns if x.call == CHAT} for turns in (saved, stored))
        for id, key in (in_store if on_page.keys() <= in_store.keys() else on_page | in_store).items():
            yield PageTurn(cell=CellRef(cell.id, CHAT), id=id, key=key)


def _turn(
    cell: CellView, number: int, calls: list[Arguments], saved: SavedTurn | None, shown: ShownTurn | None
) -> PageTurn | None:
    """The turn of one call, unless its prompt has left the page."""
    if saved and shown and saved.id != shown.id:  # It was asked again without the extension.
        saved = None
    record, place = saved or shown, CellRef(cell.id, number)
    assert record is not None
    asked = text_hash(shown.prompt) if shown else saved and saved.source
    same = [call for call in calls if text_hash(call.text) == asked]
    if is_agent_cell(cell.source):
        if number or not calls or not (same or (shown and shown.visible)):
            return None
        turn = replace(PageTurn.of(place, calls[0]), is_edited=not same)
    elif same:
        turn = PageTurn.of(place, calls[number] if number < len(calls) and calls[number] in same else same[0])
    elif saved and saved.source == text_hash(cell.source):  # Code has put the prompt together.
        turn = PageTurn(
            cell=place,
            prompt=shown.prompt if shown else "",
            thread=saved.thread,
            fork=saved.fork,
            new=saved.new,
            aside=saved.aside,
        )
    else:
        return None
    return replace(turn, id=record.id, key=record.key, context=record.context)
