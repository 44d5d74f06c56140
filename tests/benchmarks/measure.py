"""Timing, and the table that every benchmark prints. It is Markdown, as docs/performance.md has it."""

import statistics
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One figure, and what it stands beside. With none of the methods below it has no target."""

    measure: str
    ours: float
    unit: str
    beside: str = ""
    other: float | None = None

    def ratio(self, *, most=None, least=None):
        ratio = self.ours / self.other
        if least:
            return self.cells(f"{_number(ratio)} times", f"at least {least:g}", ratio >= least)
        return self.cells(f"{_number(ratio)} times", f"at most {most:g}", ratio <= most)

    def faster(self, *, least):
        factor = self.other / self.ours
        return self.cells(f"{_number(factor)} times faster", f"at least {least:g}", factor >= least)

    def adds(self, *, most):
        added = self.ours - self.other
        return self.cells(f"{self._amount(added)} more", f"at most {most:g}", added <= most)

    def limit(self, *, most):
        return self.cells("", f"at most {most:,g} {self.unit}".strip(), self.ours <= most)

    def cells(self, result="", target="", met=None):
        beside = "" if self.other is None else f"{self._amount(self.other)}, {self.beside}"
        verdict = "" if met is None else "met" if met else MISS
        return self.measure, self._amount(self.ours), beside, result, target, verdict

    def _amount(self, value):
        return f"{_number(value)} {self.unit}".strip()


MISS = "**MISS**"


def report(rows):
    """Print each row as it comes. Returns the exit code: 1 if a target was missed."""
    print("| Measure | agentcell | Beside | Result | Target | |\n|---|---|---|---|---|---|", flush=True)
    missed = False
    for row in rows:
        cells = row.cells() if isinstance(row, Row) else row
        print(f"| {' | '.join(cells)} |", flush=True)
        missed |= MISS in cells
    return int(missed)


def milliseconds(action, *arguments, clock=time.perf_counter):
    started = clock()
    action(*arguments)
    return (clock() - started) * 1e3


def timed(action):
    """A contender for `race` whose figure is the milliseconds that the action takes."""
    return lambda number: milliseconds(action, number)


def take_turns(rounds, *contenders):
    """What each gives for every round's number. They alternate, so that a busy machine slows all alike."""
    samples = [[] for _ in contenders]
    for number in range(rounds):
        for contender, own in list(zip(contenders, samples, strict=True))[:: -1 if number % 2 else 1]:
            own.append(contender(number))
    return samples


def race(rounds, *contenders):
    """The median of each one's figures."""
    return [statistics.median(samples) for samples in take_turns(rounds, *contenders)]


def _number(value):
    """Three digits, or all before the point."""
    return f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:#.3g}"
