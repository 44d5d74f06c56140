"""A kernel in seeded random sequences of cells, chats, background runs, Stop, re-runs and reloads.

Every turn is the same: the model stops at a `Hold`, then asks to run a step, then answers. The test keeps its
own account of what must follow, and after each action waits until the kernel and the model agree with it.
"""

import random
from dataclasses import dataclass, field

import pytest

from agentcell.agents.providers import default_store
from agentcell.testing import Hold
from support import prompts_in, python

ACTIONS = 45


@dataclass(eq=False)
class Asked:
    name: str
    kind: str
    view: object
    cell: str
    stage: str = "queued"
    """Then `thinking`, `asking`, and `done` or `stopped`."""
    follows: list = None
    hold: Hold = field(default_factory=Hold)
    heard: list = None

    @property
    def is_open(self):
        return self.stage not in ("done", "stopped")


class Sitting:
    """The person at the notebook, with their account of it."""

    def __init__(self, kernel, model, seed):
        self.kernel, self.random = kernel, random.Random(seed)
        self.turns, self.conversation, self.ran, self.log = {}, [], set(), []
        model.script(*[self.reply] * 10 * ACTIONS)
        kernel.run("ran = []")
        self.chat = kernel.chat(id="chat")

    def reply(self, request):
        *_, name = heard = prompts_in(request)
        if f"-{name}-end" in request.text:
            return f"Answer {name}."
        self.turns[name].heard = heard
        return [self.turns[name].hold, python(f"ran.append({name!r})  # -{name}-end")]

    def open(self, *stages, kind=None):
        turns = (turn for turn in self.turns.values() if turn.is_open and kind in (None, turn.kind))
        return [turn for turn in turns if not stages or turn.stage in stages]

    def act(self):
        """Do one of the things that can be done now. No cell is run while an agent cell blocks."""
        thinking, asking, pick = self.open("thinking"), self.open("asking"), self.random.choice
        choices = [(self.say,), (self.reload,)] if len(self.open()) < 4 else []
        choices += [(self.go_on, pick(thinking))] * 4 if thinking else []
        choices += [(self.answer, pick(asking), pick(["allow", "allow", "deny"]))] * 4 if asking else []
        choices += [(self.stop, pick(self.open()))] if self.open() else []
        if not self.open(kind="cell") and len(self.open()) < 4:
            cells = [turn.cell for turn in self.turns.values() if turn.kind == "cell"]
            choices += [(self.cell, f"cell-{len(self.log)}")] * 2 + [(self.plain_cell,), (self.chat_again,)]
            choices += [(self.background, pick(["left", "right"]))] * 2
            choices += [(self.cell, pick(cells))] if cells else []
        action, *arguments = pick(choices)
        self.log.append((action.__name__, *(getattr(each, "name", each) for each in arguments)))
        action(*arguments)

    def add(self, kind, cell, start):
        name = f"t{len(self.turns)}"
        self.turns[name] = turn = Asked(name, kind, None, cell)
        turn.view = start(f"say-{name}")
        return turn

    def say(self):
        self.add("chat", "chat", self.chat.say)

    def cell(self, id):
        self.add("cell", id, lambda prompt: self.kernel.start(f"%agent {prompt}", id))

    def background(self, id):
        replaced = [turn for turn in self.open() if turn.cell == id]
        turn = self.add("background", id, lambda prompt: self.kernel.run(f"%agent --background {prompt}", id))
        turn.stage, turn.follows = "thinking", list(self.conversation)
        for each in replaced:
            self.end(each, "stopped")

    def chat_again(self):
        self.chat = self.kernel.chat(id="chat")
        for turn in self.open(kind="chat"):
            self.end(turn, "stopped")

    def plain_cell(self):
        assert self.kernel.value("sorted(ran)") == repr(sorted(self.ran))

    def reload(self):
        self.kernel.reload()

    def go_on(self, turn):
        turn.hold.release()
        turn.stage = "asking"

    def answer(self, turn, action):
        turn.view.click(action)
        self.ran |= {turn.name} if action == "allow" else set()
        self.end(turn, "done")
        if turn.kind != "background":
            self.conversation = [*turn.follows, turn.name]

    def stop(self, turn):
        turn.view.send(type="stop")
        self.end(turn, "stopped")

    def end(self, turn, stage):
        turn.stage = stage
        self.kernel.wait_for(lambda: turn.view.closed)
        if turn.kind == "cell":
            assert turn.view.wait().status == {"done": "ok", "stopped": "error"}[stage]
        if stage == "done" and turn.kind == "chat":
            self.kernel.wait_for(lambda: f"Answer {turn.name}." in self.chat.history)
        elif stage == "done":
            assert f"Answer {turn.name}." in turn.view.text

    def check(self):
        line = [turn for turn in self.open() if turn.kind != "background"]
        if line and line[0].stage == "queued":
            cells = [self.turns[name].cell for name in self.conversation]
            rewinds = line[0].kind == "cell" and line[0].cell in cells
            line[0].follows = self.conversation[: cells.index(line[0].cell) if rewinds else None]
            line[0].stage = "thinking"
        for turn in self.open():  # Nothing hangs, and every run and every request has a place on the page.
            turn.view.see({"queued": "Queued", "thinking": "Working", "asking": "data-request"}[turn.stage])
            if turn.stage != "queued":
                assert self.kernel.wait_for(lambda turn=turn: turn.heard) == [*turn.follows, turn.name]

        store = default_store()  # No finished turn is lost, and none has gone to a fork.
        done = [f"say-{turn.name}" for turn in self.turns.values() if turn.stage == "done"]
        for thread in store.threads() if done else ():
            assert sorted(turn.prompt for turn in store.turns(thread.name) if not turn.error) == sorted(done)
            told = [turn.prompt for turn in store.lineage(thread.head)] if thread.head else []
            assert told == [f"say-{name}" for name in self.conversation]
        assert len(store.threads()) in ((1,) if done else (0, 1))


@pytest.mark.parametrize(("seed", "ipykernel"), [(1, 7), (2, 7), (4, 6)])
def test_nothing_hangs_waits_unseen_or_is_lost(start, model, seed, ipykernel):
    sitting = Sitting(start(ipykernel=ipykernel), model, seed)
    try:
        for _ in range(ACTIONS):
            sitting.act()
            sitting.check()
    finally:
        print(*sitting.log, sep="\n")
    for turn in reversed(sitting.open()):
        sitting.stop(turn)
    sitting.plain_cell()
