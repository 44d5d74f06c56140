"""The journal of one turn: what its steps have changed, with all that it takes to put that back."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agentcell.notebook import data
from agentcell.notebook.data.digests.code import is_code
from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.data.text import listing, one_line
from agentcell.notebook.tracing.versions import ANY_ORDER, Versions
from agentcell.notebook.undo.backup import ABSENT, RELEASED, TOO_LARGE, Backup, Reach
from agentcell.notebook.undo.states import State
from agentcell.notebook.undo.table_states import size_beside

_NEVER = "Files, databases and the settings of libraries stay as they are."
_RAW = "its memory was written to directly"
_UNSEEN = "it was changed by a way that Undo does not follow"


@dataclass
class _Object:
    """One object that the turn has changed in place: its first state, with its size, and its last mark."""

    state: State
    size: int = 0
    after: object = None


@dataclass
class _Entry:
    """One variable that the turn has changed.

    Attributes:
        old: Its binding before the turn.
        before: Its version then, if that was taken.
        after: Its mark after the turn's latest step that changed it. `None` if that is not known.
        objects: The ids of its objects that were changed in place.
        size: The bytes that its old binding keeps alive.
        gap: Why it may not come back whole.
        is_edited: Whether something else has changed it between two steps.
    """

    old: Any
    before: str | None
    after: str | None = None
    objects: set[int] = field(default_factory=set)
    size: int = 0
    gap: str = ""
    is_edited: bool = False


class Journal:
    """The journal of a turn. Its methods are for the main thread.

    Attributes:
        id: What a page knows it by.
        files: The names of those that its steps were seen to write.
        on_undone: Called with what Undo has done, to keep that with the turn. It returns any warning.
    """

    def __init__(self, namespace: dict[str, Any], versions: Versions) -> None:
        self.id = uuid.uuid4().hex
        self.files: set[str] = set()
        self.on_undone: Callable[[str], str] = lambda _: ""
        self._namespace = namespace
        self._versions = versions
        self._era = versions.era
        self._entries: dict[str, _Entry] = {}
        self._objects: dict[int, _Object] = {}
        self._lost: set[str] = set()
        self._handles: set[str] = set()
        """The variables through which a step may have changed what no version shows."""

    def __bool__(self) -> bool:
        return bool(self._entries or self._handles or self.files)

    @property
    def size(self) -> int:
        sizes = [each.size for each in self._entries.values()]
        return sum(sizes) + sum(each.size for each in self._objects.values())

    def before_step(self, backup: Backup) -> dict[str, str]:
        """Note what has changed since the last step. Returns the versions that `after_step` needs."""
        for name, entry in self._entries.items() if self._era != self._versions.era else ():
            entry.is_edited |= self._is_changed(name, entry)
        doubtful = (name for name, reach in backup.reached.items() if reach.gap or reach.is_shared)
        return self._versions.known() | {name: self._versions.of(name) for name in doubtful}

    def after_step(
        self, backup: Backup, before: dict[str, str], reshaped: Iterable[str], *, compares: bool = True
    ) -> list[str]:
        """Take in a step, and return the names that it has changed.

        Args:
            backup: From before the step.
            before: What `before_step` gave.
            reshaped: Names that are known to have changed.
            compares: If not, it reads no data, and all that the step could reach counts as changed.
        """
        self._versions.forget()
        states, reached = backup.changed_states() if compares else backup.all_states(), backup.reached
        in_place = [name for name, reach in reached.items() if not states.keys().isdisjoint(reach.states)]
        gaps = {
            name: reach.gap or _RAW * (reach.is_shared and name not in in_place)
            for name, reach in reached.items()
        }
        likeness = {
            name: self._compare(name, backup.bindings[name], before[name]) if compares else "changed"
            for name in filter(gaps.get, gaps)
        }
        self._handles |= {name for name in likeness if likeness[name] == "unknown" and reached[name].gap}
        gaps = {name: gaps[name] for name in likeness if likeness[name] == "changed"}
        aliases = (name for name, value in backup.bindings.items() if id(value) in states)
        seen = dict.fromkeys([*backup.rebound(), *in_place, *aliases, *gaps])
        gaps |= {name: _UNSEEN for name in reshaped if name not in seen}
        first_versions = {} if self._objects else before  # Later ones may count the turn's own changes.
        for number, state in states.items():
            kept = self._objects.setdefault(number, _Object(state))
            kept.size, kept.after = attempt(kept.state.size, lambda _: 0) if compares else 0, None
        for name in (names := list(seen | gaps)):
            old, reach = backup.bindings.get(name, ABSENT), reached.get(name, Reach())
            entry = self._entries.setdefault(name, _Entry(old, first_versions.get(name)))
            entry.objects |= states.keys() & {id(old), *reach.states}
            entry.gap, entry.after = entry.gap or gaps.get(name, ""), None
            now = self._namespace.get(name, ABSENT)
            entry.size = 0 if entry.old is now else size_beside(entry.old, now if compares else None)
        for kept in self._objects.values() if states and compares else ():
            kept.after = attempt(kept.state.mark, lambda _: None)
        for name in (self._entries if states else names) if compares else ():
            self._entries[name].after = self._mark(name)
        self._era = self._versions.era
        return names

    def shrink(self, budget: int) -> list[str]:
        """Give up its largest variables until it fits. Returns those that are newly too large to restore."""

        def size(entry: _Entry) -> int:
            return entry.size + sum(self._objects[id].size for id in entry.objects)

        for entry in sorted(self._entries.values(), key=size, reverse=True) if self.size > budget else ():
            if self.size > budget:
                entry.old = ABSENT if entry.old is ABSENT else RELEASED
                entry.objects, entry.size = set(), 0
                needed = {id for each in self._entries.values() for id in each.objects}
                self._objects = {id: kept for id, kept in self._objects.items() if id in needed}
        lost = (name for name, each in self._entries.items() if each.old is RELEASED or each.gap == TOO_LARGE)
        fresh = [name for name in lost if self._entries[name].old is not ABSENT and name not in self._lost]
        self._lost.update(fresh)
        return fresh

    def conflicts(self) -> list[str]:
        """The variables that Undo would overwrite, though they are no longer as the turn left them."""
        kept = ((name, each) for name, each in self._entries.items() if each.old is not RELEASED)
        there = ((name, each) for name, each in kept if name in self._namespace or each.old is not ABSENT)
        return [name for name, each in there if each.is_edited or self._is_changed(name, each)]

    def connections(self) -> list[str]:
        """The connections that Undo would drop. One may hold a whole database that the person has filled."""
        made = (name for name, each in self._entries.items() if each.old is not self._namespace.get(name))
        return [name for name in made if hasattr(type(self._namespace.get(name)), "cursor")]

    def undo(self) -> str:
        """Put the variables back, and say how that went. The journal is empty afterwards."""
        entries, failed = self._entries, set()
        for number, kept in reversed(self._objects.items()):  # The earliest last, since views may overlap.
            attempt(kept.state.restore, lambda _: None)
            if not attempt(kept.state.matches, lambda _: False):
                failed.add(number)
        for name, entry in entries.items():
            if entry.old is ABSENT:
                self._namespace.pop(name, None)
            elif entry.old is not RELEASED:
                self._namespace[name] = entry.old
        self._versions.forget()
        problems = {name: self._problem(name, entry, failed) for name, entry in entries.items()}
        text = " ".join([*self._sentences(problems), _NEVER])
        self._entries, self._objects, self._handles, self.files = {}, {}, set(), set()
        return text

    def _problem(self, name: str, entry: _Entry, failed: set[int]) -> str:
        """Why a variable is not as it was, if it is not."""
        if entry.old is ABSENT:
            return ""
        if entry.old is RELEASED:
            return TOO_LARGE
        if not entry.before or is_code(entry.old):
            if entry.gap:
                return entry.gap
        elif self._compare(name, entry.old, entry.before) == "changed":
            return entry.gap or "it still differs from what it was"
        return "its old values do not fit into it" if entry.objects & failed else ""

    def _sentences(self, problems: dict[str, str]) -> Iterator[str]:
        new = [name for name, entry in self._entries.items() if entry.old is ABSENT]
        restored = [name for name, problem in problems.items() if not problem and name not in new]
        groups = {
            "Restored": [name for name in restored if not name.startswith("_")],
            "Removed": [name for name in new if not name.startswith("_")],
            "Not restored": [f"{name} ({problem})" for name, problem in problems.items() if problem],
            "Not undone: whatever was done through": sorted(self._handles - {*new}),
            "Still written": sorted(self.files),
        }
        if not self._entries:
            yield "No variable was seen to change."
        for label, items in groups.items():
            if items:
                yield f"{label}{':' * (':' not in label)} {listing([one_line(x, 120) for x in items], 600)}."

    def _compare(self, name: str, value: object, before: str) -> str:
        """How a value stands beside its earlier version, whether or not that name still has it."""
        now = (
            self._versions.of(name) if self._namespace.get(name, ABSENT) is value else data.version_of(value)
        )
        return data.compare_versions(before.partition(ANY_ORDER)[0], now.partition(ANY_ORDER)[0])

    def _is_changed(self, name: str, entry: _Entry) -> bool:
        objects = (self._objects[id] for id in entry.objects)  # The name may no longer lead to them.
        return entry.after != self._mark(name) or any(x.after != attempt(x.state.mark, repr) for x in objects)

    def _mark(self, name: str) -> str:
        """What changes when the variable does. A function's version would follow its globals."""
        value = self._namespace.get(name, ABSENT)
        version = data.UNKNOWN if is_code(value) else self._versions.of(name)
        return f"{version} {id(value)}" if version.startswith(data.UNKNOWN) else version
