"""The verdict on a recording, which grows as its steps run: it holds, it is stale, or it does not hold."""

from collections.abc import Iterator, Mapping

from agentcell.errors import ReplayError
from agentcell.notebook.data import compare_versions
from agentcell.notebook.data.text import listing
from agentcell.notebook.tracing.tracer import Likeness
from agentcell.notebook.tracing.traces import Trace
from agentcell.notebook.views.marks import Label, Mark

_NAMED_CHARACTERS = 200


class DifferenceError(ReplayError):
    """The error of a recording that no longer holds. `why` names the input or shows the difference."""

    def __init__(self, why: str, lines: str = "") -> None:
        advice = "`--replay auto` asks again, and `--replay code` runs the recorded code with no model."
        super().__init__(f"The recording does not hold: {why}. {advice}\n{lines}".strip())
        self.why = why
        self.lines = lines

    def without_provider(self, problem: str) -> ReplayError:
        """The error to raise where it cannot be asked again. The page offers a button by its last words."""
        cause = f"The recording does not hold: {self.why}. It cannot be asked again: {problem}"
        advice = "`--replay code` runs the recorded code with no model."
        return ReplayError("\n".join(filter(None, [cause, self.lines, advice])))


class Verdict:
    """The verdict under one replay mode. Its methods give the marks to show, or raise `DifferenceError`.

    Attributes:
        stale: Why the answer no longer fits the results, if it does not.
        unknown: The inputs so far that cannot be compared.
    """

    def __init__(self, mode: str) -> None:
        self.stale: list[str] = []
        self.unknown: list[str] = []
        self.has_differed = False
        self._mode = mode

    def on_inputs(self, inputs: Mapping[str, Likeness]) -> Iterator[Mark]:
        self.unknown += (name for name, likeness in inputs.items() if likeness == "unknown")
        if changed := [name for name, likeness in inputs.items() if likeness == "changed"]:
            yield from self.overtaken(f"{_names(changed)} changed since it was recorded")

    def on_products(self, old: Trace, new: Trace, lines: str) -> Iterator[Mark]:
        """Judge what a step has made. `lines` are those in which its text differs."""
        pairs = ((name, old.made[name], version) for name, version in new.made.items() if name in old.made)
        names = [name for name, before, after in pairs if compare_versions(before, after) == "changed"]
        charts = map(compare_versions, old.charts, new.charts)
        what = [*["another result"] * bool(lines), *["another chart"] * ("changed" in charts)]
        what += [f"another value for {_names(names)}"] * bool(names)
        if not what:
            return
        why, self.has_differed = f"the step above gave {' and '.join(what)}", True
        if self.stale:
            yield _mark("stale", f"{why}.", lines)
        elif self.unknown:
            yield from self.overtaken(f"{why}, and {_names(self.unknown)} may have changed", lines)
        elif self._mode == "only":
            raise DifferenceError(f"{why}, though its inputs are the same", lines)
        else:
            text = f"{why}, though its inputs are the same. The answer was written for the earlier one."
            yield _mark("differs", text, lines)

    def overtaken(self, why: str, lines: str = "") -> Iterator[Mark]:
        """Judge a recording whose answer rests on something that is no more."""
        if self._mode != "code":
            raise DifferenceError(why, lines)
        if why not in self.stale:
            self.stale.append(why)
            yield _mark("stale", f"The answer is stale: {why}.", lines)


def _mark(label: Label, text: str, lines: str) -> Mark:
    return Mark(f"{text[0].upper()}{text[1:]}\n{lines}".strip(), label=label)


def _names(names: list[str]) -> str:
    return listing(list(dict.fromkeys(names)), _NAMED_CHARACTERS)
