"""The cursor rules, against a person who edits, runs and restarts at random."""

from dataclasses import replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from agentcell.notebook.conversation.cursor import ThreadView, TurnRef, decide
from agentcell.notebook.kernel.info import CellRef
from support import cases

CELLS = st.sampled_from("abcd")
PROMPTS = st.sampled_from("xyz")


class Notebook(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.prompts = dict.fromkeys("abcd", "x")
        self.marks = {}
        self.place = ThreadView(self.marks)

    def conversation(self):
        return [(mark.cell.id, mark.key) for mark in self.place.lineage(self.place.cursor)][::-1]

    def cells_run(self):
        """The conversation's cells, with `None` for a turn of an earlier kernel."""
        ran = self.place.asked | self.place.replayed
        return [mark.cell.id if mark.id in ran else None for mark in self.place.lineage(self.place.cursor)][
            ::-1
        ]

    def execute(self, id, key, replay="auto"):
        """Act on the rules as the magic does. Returns whether a model was asked."""
        place, cell = self.place, CellRef(id)
        move = decide(place, cell, [key], replay=replay)
        if move.recording and move.set_aside is None:
            assert replay != "never"
            assert self.marks[move.recording].key == key
            assert move.recording not in place.asked | place.replayed
            self.place = replace(place, cursor=move.recording, replayed=place.replayed | {move.recording})
            return False
        turn = str(len(self.marks))
        self.marks[turn] = TurnRef(turn, move.parent, len(self.marks), cell, key)
        self.place = replace(place, cursor=turn, head=turn, asked=place.asked | {turn})
        return True

    @rule(id=CELLS, prompt=PROMPTS)
    def edit(self, id, prompt):
        self.prompts[id] = prompt

    @rule()
    def restart(self):
        self.place = ThreadView(self.marks, self.place.head)

    @rule(id=CELLS, replay=st.sampled_from(["auto", "never"]))
    def run(self, id, replay):
        before, ids = self.conversation(), self.cells_run()
        asked = self.execute(id, self.prompts[id], replay)
        if id in ids:
            assert asked
            assert self.conversation() == [*before[: ids.index(id)], (id, self.prompts[id])]
        elif before:
            assert self.conversation()[: len(before)] == before

    @rule(prompt=PROMPTS)
    def a_call_with_no_cell_id_never_rewinds(self, prompt):
        assert decide(self.place, CellRef(None), [prompt]).set_aside is None

    @rule(order=st.permutations("abcd"), ids_known=st.booleans())
    def what_was_asked_in_order_replays_in_order(self, order, ids_known):
        for id in order:
            self.execute(id, self.prompts[id], "never")
        cells = [turn for turn, id in zip(self.conversation(), self.cells_run(), strict=True) if id]
        head, is_whole = self.place.head, None not in self.cells_run()
        self.restart()
        assert not any([self.execute(id if ids_known or not is_whole else None, key) for id, key in cells])  # noqa: C419
        assert self.place.cursor == head or not is_whole

    @invariant()
    def no_cell_is_in_the_conversation_twice_from_one_kernel(self):
        ids = [id for id in self.cells_run() if id]
        assert len(ids) == len(set(ids))


TestNotebook = Notebook.TestCase
TestNotebook.settings = settings(max_examples=cases(300), stateful_step_count=25)
