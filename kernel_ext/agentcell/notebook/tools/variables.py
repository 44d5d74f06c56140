"""The user's variables as one turn meets them: which it may see, and what they were when it first did."""

import difflib
import inspect
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from numbers import Number
from typing import Any

from agentcell.driver import Part
from agentcell.notebook import data
from agentcell.notebook.data.digests.code import is_code
from agentcell.notebook.data.paths import PathError, ValuePath, leads_anywhere, parse_path, prefixes, value_at
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.values.containers import Container
from agentcell.notebook.syntax.mentions import Mention, find_mentions
from agentcell.notebook.tracing.tracer import Likeness, Tracer, compare, is_ipythons
from agentcell.notebook.tracing.versions import Versions
from agentcell.toolsy import ToolError

ERROR = "the error"
"""The name under which the error of a `--fix` is among the digests."""
_MAX_UNKNOWN = 20
"""How many mentions of no variable are looked into."""
_MAX_READINGS = 12
_NEAR = 0.75
_NO_VARIABLE = "There is no variable {}, so nothing is attached for it."
_WHOLE = (str, bytes, Number, date, timedelta)


class Variables:
    """One turn's view of the namespace."""

    def __init__(self, shell: Any, prompt: str, versions: Versions) -> None:
        self._shell = shell
        self.namespace: dict[str, Any] = shell.user_ns
        self._dead_ends: dict[Mention, str] = {}
        meant = {mention: self._meaning(mention) for mention in find_mentions(prompt)}
        self.mentioned = list(dict.fromkeys(filter(None, meant.values())))
        """Their names, or their paths such as `tables['sales']`."""
        self._plain = {name for mention, name in meant.items() if mention.is_plain and name == mention.word}
        self._unknown = [mention for mention, name in meant.items() if not name][:_MAX_UNKNOWN]
        self.digests: dict[str, str] = {}
        """The version of each input that goes with the prompt. Those of the steps are in their traces.

        Under `@word` is the name that a mention meant, if that was not simply its word.
        """
        for mention, name in meant.items():
            if name not in self._plain and (name or mention in self._unknown):
                steps = mention.steps[0] if mention in self._dead_ends or not name.isidentifier() else ()
                self.digests[f"@{ValuePath(mention.word, steps)}"] = name
        self.tracer = Tracer(shell, versions)

    def _meaning(self, mention: Mention) -> str:
        """The name or the path that a mention means, if any."""
        name = next((name for name in mention.names if name in self.namespace), "")
        if not name or len(name) < len(mention.word) or not (mention.steps[0] or mention.goes_on):
            return name
        for path in (ValuePath(name, steps) for steps in mention.steps if not mention.goes_on):
            if leads_anywhere(str(path), self.namespace):
                return str(path)
        ways = map(str, prefixes(ValuePath(name, mention.steps[0])))
        nearest = next(path for path in ways if leads_anywhere(path, self.namespace))
        if not _has_private_parts(self.value(nearest)):  # As in `@sales.head()`.
            return nearest
        self._dead_ends[mention] = nearest
        return ""

    def value(self, path: str) -> Any:
        """The value of a name or a path. Raises `PathError` if there is none."""
        return value_at(path, self.namespace)

    def find(self, text: str) -> tuple[str, Any]:
        """The path that a tool was given, in its usual form, and its value. Raises `ToolError`."""
        try:
            path = ValuePath(text) if text in self.namespace else parse_path(text)
            is_mentioned = any(str(each) in self.mentioned for each in prefixes(path))
            return str(path), path.follow(self.namespace if is_mentioned else self.listed())
        except PathError as error:
            raise ToolError(f"{error} list_variables has all the names.") from None

    def listed(self) -> dict[str, Any]:
        """The user's own, without modules and what IPython adds."""
        return {
            name: value
            for name, value in list(self.namespace.items())
            if not name.startswith("_")
            and not is_ipythons(self._shell, name, value)
            and not inspect.ismodule(value)
        }

    def describe(self, path: str) -> tuple[Part, ...]:
        return data.description(path, self.value(path), is_mentioned=path in self.mentioned)

    def version(self, path: str) -> str:
        """The version of what a mention of it sends."""
        is_there = leads_anywhere(path, self.namespace)
        return (is_there and data.source_of(self.value(path)).version()) or self.tracer.version(path)

    def note_inputs(self, names: Iterable[str]) -> None:
        """Take the versions of variables that go with the prompt, as the turn first finds them."""
        self.digests |= {name: self.version(name) for name in names if name not in self.digests}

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
        return compare(old, self.version(name))

    def _compare_digest(self, name: str, old: str) -> Likeness:
        """Compare with a recording of format 1 or 2."""
        if name not in self.namespace:
            return "changed"
        if old.startswith("unrepeatable"):
            return "unknown"
        return "same" if data.digest(self.namespace[name]) == old else "changed"

    def notices(self) -> list[str]:
        """A notice for each path that ends early, and for each mention of no variable."""
        names = {name.casefold(): name for name in self.listed()} if self._unknown else {}
        unknown = (_not_found(mention, names) for mention in self._unknown if mention not in self._dead_ends)
        return [
            f"Nothing is attached for the path after @{path}, since it leads to no literal key or plain "
            f"attribute. To send all of {path}, mention it alone."
            for path in dict.fromkeys(self._dead_ends.values())
        ] + list(dict.fromkeys(filter(None, unknown)))


def _has_private_parts(value: object) -> bool:
    """Whether a value may hold more than the part that the user meant to send, such as a password."""
    is_whole = issubclass(type(value), _WHOLE) or is_code(value)
    return not is_whole and type(source := data.source_of(value)) in (Source, Container) and source.is_private


def _not_found(mention: Mention, names: dict[str, str]) -> str:
    """The notice for a mention of no variable. It is empty if words run together and no name is near."""
    if near := _nearest(mention, names):
        return f"{_NO_VARIABLE.format(near[0])} Did you mean @{near[1]}?"
    return f"{_NO_VARIABLE.format(mention.word)} If you mean one, first run its cell." * mention.is_plain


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
