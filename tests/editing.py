"""A person who edits a page at random, and their own account of what each prompt must follow.

The account knows nothing of the product. It holds which cells show an answer, and reads from the top.
"""

import random
import shutil
from dataclasses import dataclass, field, replace

from support import prompts_in

SET_UP = "%load_ext agentcell\nfrom agentcell.notebook import Chat"
FLAGS = [*[""] * 8, "--new", "--aside", "--fork alt", "-t alt"]
MAX_CELLS = 7


@dataclass
class Entry:
    """One cell: a prompt with its flag, or else a chat with what was said in it."""

    name: str = ""
    flag: str = ""
    is_answered: bool = False
    said: list = field(default_factory=list)

    @property
    def source(self):
        return f"%%agent {self.flag}\nsay-{self.name}" if self.name else "Chat()"


def conversation(entries):
    """What the last of these cells follows."""
    threads = {"own": [], "alt": []}
    for entry in entries:
        thread = "alt" if entry.flag == "-t alt" else "own"
        above = [] if entry.flag == "--new" else threads[thread]
        if entry.flag != "--aside":
            own = [entry.name] * entry.is_answered + entry.said
            threads["alt" if "alt" in entry.flag else "own"] = above + own
    return above


class Person:
    """`open_page(path, home)` opens a file in a new kernel. With a `home`, that is a colleague's."""

    def __init__(self, page, model, seed, open_page=None):
        self.page, self.model, self.random, self._open_page = page, model, random.Random(seed), open_page
        self.entries, self.log, self._count = [], [], 0
        self._open_chats = []
        page.run(0)

    def act(self):
        """Do one of the things that can be done now."""
        prompts = [at for at, entry in enumerate(self.entries) if entry.name]
        anywhere, pick = range(len(self.entries)), self.random.choice
        choices = [(self.restart,), (self.run_all,), (self.rename,)] if prompts else []
        choices += [(self.copy,), (self.hand_over,)] if prompts and self._open_page else []
        if len(self.entries) < MAX_CELLS:
            choices += [(self.insert, self.random.randint(0, len(self.entries)), pick(FLAGS))] * 5
            choices += [(self.duplicate, pick(prompts))] if prompts else []
        if prompts:
            choices += [(self.move, pick(anywhere), pick(anywhere))] * 2
            choices += [(self.delete, pick(anywhere)), (self.chat, pick(anywhere))]
            choices += [(self.edit, pick(prompts)), (self.run, pick(prompts))] * 2
        action, *arguments = pick(choices)
        self.log.append((action.__name__, *arguments))
        action(*arguments)

    def insert(self, at, flag):
        is_taken = flag == "--fork alt" and any("alt" in entry.flag for entry in self.entries)
        is_early = flag == "-t alt" and not any(entry.flag == "--fork alt" for entry in self.entries[:at])
        self.entries.insert(at, entry := Entry(self._name(), "" if is_taken or is_early else flag))
        self.page.insert(at + 1, entry.source)
        self.run(at)

    def duplicate(self, at):
        self.entries.insert(at + 1, replace(self.entries[at]))
        self.page.duplicate(at + 1)

    def move(self, at, to):
        self.entries.insert(to, self.entries.pop(at))
        self.page.move(at + 1, to + 1)

    def delete(self, at):
        del self.entries[at]
        self.page.delete(at + 1)

    def edit(self, at):
        self.entries[at].name = self._name()
        self.page.edit(at + 1, self.entries[at].source)
        assert self.run(at) == 1

    def run(self, at):
        entry, asked = self.entries[at], len(self.model.requests)
        self.page.run(at + 1)
        for request in self.model.requests[asked:]:
            self._expect(prompts_in(request), [*conversation(self.entries[: at + 1]), entry.name])
        assert entry.is_answered or self.model.requests[asked:], self.log
        entry.is_answered = True
        return len(self.model.requests) - asked

    def chat(self, at):
        """Say something in the page's chat. A page with none gets one."""
        if all(entry.name for entry in self.entries):
            self.entries.insert(at, Entry())
            self.page.insert(at + 1, "Chat()")
        at, entry = next(each for each in enumerate(self.entries) if not each[1].name)
        if not any(entry is each for each in self._open_chats):
            self.page.run(at + 1)
            self._open_chats.append(entry)
        self.page.say(at + 1, f"say-{(name := self._name())}")
        entry.said.append(name)
        self._expect(
            prompts_in(self.model.requests[-1]), [*conversation(self.entries[: at + 1]), *entry.said]
        )

    def restart(self):
        self.page.restart()
        self._begin()

    def run_all(self):
        """Restart and Run All, twice. Whatever the first asks, the second asks nothing."""
        for is_first in (True, False):
            asked = len(self.model.requests)
            self.page.restart()
            self.page.run_all()
            self._open_chats = [entry for entry in self.entries if not entry.name]
            assert is_first or not self.model.requests[asked:], self.log
            for heard in map(prompts_in, self.model.requests[asked:]):
                same = (at for at, entry in enumerate(self.entries) if entry.name == heard[-1])
                assert heard[:-1] in [conversation(self.entries[: at + 1]) for at in same], (heard, self.log)

    def rename(self):
        self.page.rename(f"renamed {self._name()}.ipynb")

    def copy(self, home=None):
        original = self.page.save()
        self.page.close()
        self.page = self._open_page(shutil.copy(original, original.with_stem(f"copy {self._name()}")), home)
        self._begin()

    def hand_over(self):
        """To a colleague with an empty home. A file has nothing of what was said in a chat."""
        self.copy(home=self._name())
        for entry in self.entries:
            entry.said = []

    def _begin(self):
        self._open_chats = []
        self.page.run(0)

    def _name(self):
        self._count += 1
        return f"n{self._count}"

    def _expect(self, heard, expected):
        assert heard == expected, (heard, expected, self.log, self.entries)
