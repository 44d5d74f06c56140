"""The user's variables as one turn meets them: which it may see, and what they were when it first did."""

import difflib
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from agentcell.driver import Part
from agentcell.notebook import data
from agentcell.notebook.syntax.mentions import Mention, find_mentions
from agentcell.notebook.tracing.tracer import Likeness, Tracer, compare, is_ipythons
from agentcell.notebook.tracing.versions import Versions

ERROR = "the error"
"""The name under which the error of a `--fix` is among the digests."""
_MAX_UNKNOWN = 20
"""How many mentions of no variable are looked into."""
_MAX_READINGS = 12
_NEAR = 0.75


class Variables:
    """One turn's view of the namespace."""

    def __init__(self, shell: Any, prompt: str, versions: Versions) -> None:
        self._shell = shell
        self.namespace: dict[str, Any] = shell.user_ns
        meant = {
            mention: next((name for name in mention.names if name in self.namespace), "")
            for mention in find_mentions(prompt)
        }
        self.mentioned = list(dict.fromkeys(filter(None, meant.values())))
        self._plain = {name for mention, name in meant.items() if mention.is_plain and name == mention.word}
        self._unknown = [mention for mention, name in meant.items() if not name][:_MAX_UNKNOWN]
        self.digests: dict[str, str] = {}
        """The version of each input that goes with the prompt. Those of the steps are in their traces.

        Under `@word` is the name that a mention meant, if that was not simply its word.
        """
        for mention, name in meant.items():
            if name not in self._plain and (name or mention in self._unknown):
                self.digests[f"@{mention.word}"] = name
        self.tracer = Tracer(shell, versions)

    def listed(self) -> dict[str, Any]:
        """The user's own, without modules and what IPython adds."""
        return {
            name: value
            for name, value in list(self.namespace.items())
            if not name.startswith("_")
            and not is_ipythons(self._shell, name, value)
            and not inspect.ismodule(value)
        }

    def describe(self, name: str) -> tuple[Part, ...]:
        value = self.namespace[name]
        if data.is_visual(value):
            return Part(f"{name}: {data.summary(value)}"), *data.visual_parts(value)
        picture = [Part(mime="image/png", data=data.figure_png(value))] if data.is_figure(value) else []
        return Part(data.describe(name, value)), *picture

    def note_inputs(self, names: Iterable[str]) -> None:
        """Take the versions of variables that go with the prompt, as the turn first finds them."""
        self.digests |= {name: self.tracer.version(name) for name in names if name not in self.digests}

    def compare(self, digests: Mapping[str, str], recording: int) -> dict[str, Likeness]:
        """How each of a recording's `digests` stands now, by the name of its input."""
        likenesses: dict[str, Likeness] = {}
        for name, old in digests.items():
            if name.startswith("@") or name == ERROR:
                new = self.digests.get(name)
                if new != old:
                    likenesses[ERROR if name == ERROR else new or old or name[1:]] = "changed"
            else:
                check = self._compare_version if recording >= 3 else self._compare_digest
                likenesses.setdefault(name, check(name, old))
        # Version 0.1 knew only plain mentions, so its recordings lack the others with nothing having changed.
        unseen = (name for name in self.mentioned if name in self._plain and name not in digests)
        return likenesses | dict.fromkeys(unseen, "changed")

    def _compare_version(self, name: str, old: str) -> Likeness:
        return compare(old, self.tracer.version(name))

    def _compare_digest(self, name: str, old: str) -> Likeness:
        """Compare with a recording of format 1 or 2."""
        if name not in self.namespace:
            return "changed"
        if old.startswith("unrepeatable"):
            return "unknown"
        return "same" if data.digest(self.namespace[name]) == old else "changed"

    def misspellings(self) -> list[str]:
        """A notice for each mention that names no variable, but nearly does."""
        names = {name.casefold(): name for name in self.listed()} if self._unknown else {}
        found = (_nearest(mention, names) for mention in self._unknown)
        return [
            f"There is no variable {typed}, so nothing is attached for it. Did you mean @{name}?"
            for typed, name in dict.fromkeys(filter(None, found))
        ]


def _nearest(mention: Mention, names: dict[str, str]) -> tuple[str, str] | None:
    """The reading of a mention that is most like one of the names, and that name."""
    pairs = []
    for typed in mention.names[-_MAX_READINGS:]:
        folded = typed.casefold()
        swapped = (
            folded[:at] + folded[at + 1] + folded[at] + folded[at + 2 :] for at in range(len(folded) - 1)
        )
        nearest = [*difflib.get_close_matches(folded, names, 1, _NEAR), *(names.keys() & set(swapped))]
        pairs += [
            (difflib.SequenceMatcher(None, folded, near).ratio(), typed, names[near]) for near in nearest
        ]
    return max(pairs)[1:] if pairs else None
