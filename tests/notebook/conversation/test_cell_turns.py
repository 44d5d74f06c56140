"""The turns that a cell has after an edit which has not been run."""

import pytest

from agentcell.notebook.conversation.cell_turns import source_hash, turns_of
from agentcell.notebook.conversation.outline import CHAT, Outline, PageTurn, line_of, while_running
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.kernel.page_view import CellView, ShownTurn

LOOP = "for _ in range(2):\n    %agent a\n    %agent b"
BUILT = "for x in 'ab':  # Both.\n    get_ipython().run_cell_magic('agent', '--new', x)"


def edited(before, asked, after, *, is_cleared=False, new=False):
    """A cell that has asked these prompts, and has then been edited. A turn's id is its prompt and number."""
    turns = [{"id": f"{prompt}{call}", "key": prompt, "call": call} for call, prompt in enumerate(asked)]
    saved = [turn | {"source": source_hash(before, turn["key"]), "new": new} for turn in turns]
    shown = [] if is_cleared else [ShownTurn(**turn, prompt=turn["key"], visible=True) for turn in turns]
    return CellView(id="cell", source=after, metadata={"turns": saved}, shown=shown)


def told(cell):
    """Each answered turn, with its prompt if that was edited, and each dropped one in brackets."""
    turns = (turn for turn in turns_of(cell, []) if turn.id or turn.dropped)
    return " ".join(f"{x.id}:{x.prompt}" if x.is_edited else x.id or f"({x.dropped})" for x in turns)


@pytest.mark.parametrize("is_cleared", [False, True])
@pytest.mark.parametrize(
    ("before", "asked", "after", "expected"),
    [
        ("%agent a\n%agent b", "ab", "%agent b\n%agent a", "b1 a0"),
        ("%agent a\n%agent b", "ab", "%agent x\n%agent a\n%agent b", "a0 b1"),
        ("%agent a\n%agent b", "ab", "%agent b", "(a0) b1"),
        ("%agent a\n%agent b", "ab", "# %agent a\n%agent b", "(a0) b1"),
        ("%agent a\n%agent b", "ab", "'''\n%agent a\n'''\n%agent b", "(a0) b1"),
        ("%agent a\n%agent b", "ab", "%agent a's\n%agent b", "a0:a's b1"),
        ("%agent a\n%agent b", "ab", "%agent b\n%agent x", "(a0) b1"),
        ("%agent a\n%agent b", "ab", "%agent x", "(a0) (b1)"),
        ("%agent a\n%agent a", "aa", "%agent a", "a0 (a1)"),
        ("%%agent\na", "a", "%%agent\nx", "a0:x"),
        ("%%agent\na", "a", "x = 1", "(a0)"),
        (LOOP, "abab", LOOP, "a0 b1 a2 b3"),
        (LOOP, "abab", LOOP + "c", "a0 b1:bc a2 b3:bc"),
        ("def f():\n    %agent a\n%agent b\nf()", "ba", "def f():\n    %agent a\n%agent b\nf()", "b0 a1"),
        (BUILT, "ab", "# Two questions.\n" + BUILT.replace("Both", "Each"), "a0 b1"),
        (BUILT, "ab", BUILT.replace("'ab'", "'a'"), "(a0) (b1)"),
    ],
)
def test_the_text_says_which_turns_stand_and_in_what_order(before, asked, after, expected, is_cleared):
    assert told(edited(before, asked, after, is_cleared=is_cleared)) == expected


def test_a_turn_that_the_page_has_under_two_calls_counts_once():
    cell = edited("%agent a\n%agent b", "ab", "%agent b")
    cell.shown[0] = cell.shown[1].model_copy(update={"call": 0})
    assert told(cell) == "b1"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (CellView(id="cell", source="%agent --new stopped"), []),
        (CellView(id="cell", source="if False:\n    %agent --new never"), ["above"]),
        (CellView(id="cell", source="%%writefile notes.txt\n%agent --new never"), ["above"]),
        (edited("%agent --new n", "n", "%agent --new n please", new=True), ["n0"]),
        (edited(BUILT, "ab", BUILT.replace("'ab'", "'a'"), new=True), []),
        (edited("%agent --new n", "n", "# %agent --new n", new=True), ["above"]),
    ],
)
def test_a_fresh_start_holds_while_the_cell_has_it(cell, expected):
    above, below = PageTurn(cell=CellRef("top"), id="above"), PageTurn(cell=CellRef("foot"))
    outline = Outline(["top", "cell", "foot"], [above, *turns_of(cell, []), below])
    assert [turn.id for turn in line_of(outline.above(below))] == expected


def test_a_running_cell_follows_only_what_it_has_just_done():
    old = turns_of(edited(LOOP, "abab", LOOP), [])
    done = [PageTurn(cell=CellRef("cell", 0), id="a2")]
    assert [turn.id for turn in while_running(old, done, 1)] == ["a2", "b1", "b3"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [("Chat()  # Mine.", "said"), ("# Chat()", ""), ("print('chat')", ""), ("%%agent\nLet us chat", "")],
)
def test_a_chats_turns_go_with_its_code(source, expected):
    turn = {"id": "said", "key": "", "call": CHAT, "source": source_hash("Chat()", None)}
    assert told(CellView(id="cell", source=source, metadata={"turns": [turn]})) == expected
