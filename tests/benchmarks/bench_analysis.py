"""One ten-turn analysis, beside `%cc` and beside its code in plain cells. Exits with 1 on a miss.

Usage: bench_analysis.py [ROUNDS]
"""

import site
import statistics
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

from flights import FIRST_OUTPUT, LOAD, PLOTS, TURNS
from measure import Row, milliseconds, report, take_turns
from rig import CC_PAUSE_SECONDS, peer_python, peer_settings, rigged

from agentcell.testing import Call, Hold
from pages import Page

ROUNDS = 5
LATENCY_SECONDS = 1
"""How long the model takes over each reply. The clock leaves that time out."""
CC_TOOL = "mcp__jupyter__create_python_cell"


@dataclass
class Session:
    """The figures of one new kernel. Times are in milliseconds."""

    first_result: float = 0
    first_output: float = 0
    turns: list[float] = field(default_factory=list)
    approvals: int = 0
    megabytes: float = 0
    replay: float = 0


class Clock:
    """A stopwatch that scripts the model, and stands still while the model or the person is taking time."""

    def __init__(self, model, latency):
        self._model, self._latency = model, latency
        self._zero = time.perf_counter()
        self.requests = []
        """The time and the size of each."""

    def now(self):
        return 1e3 * (time.perf_counter() - self._zero)

    def script(self, *replies):
        self._model.script(*(partial(self._reply, each) for each in replies))

    def pause(self, seconds):
        time.sleep(seconds)
        self._zero += seconds

    def _reply(self, reply, request):
        self.requests.append((self.now(), int(request.headers["content-length"])))
        self._zero += self._latency
        return [Hold(self._latency), reply]


@contextmanager
def timing(rig, latency):
    session, clock = Session(), Clock(rig.model, latency)
    yield session, clock
    session.first_result = clock.requests[1][0]
    session.megabytes = sum(size for _, size in clock.requests) / 1e6


def plots_in(cells):
    return sum("image/png" in output["data"] for cell in cells for output in cell.outputs)


def with_agentcell(rig, latency, turns, _number):
    sources = [LOAD, "%load_ext agentcell", *(f"%%agent\n{turn.prompt}" for turn in turns)]
    with closing(Page(rig.workspace() / "flights.ipynb", *sources, python=sys.executable)) as page:
        page.run(0)
        with timing(rig, latency) as (session, clock):
            page.run(1)
            cells = [ask(page, index, turn, session, clock) for index, turn in enumerate(turns, 2)]
        if turns is TURNS:
            assert plots_in(cells) == PLOTS
            session.replay = replay(page)
    return session


def ask(page, index, turn, session, clock):
    """Run one agent cell, and allow at once whatever it asks for."""
    clock.script(*turn.steps, "Done.")
    began, (cell,) = clock.now(), page.start(index)
    if not session.turns:
        page.kernel.wait_for(lambda: FIRST_OUTPUT in cell.text or cell.reply)
        # The model may already have the result, and the clock would then have left out its next reply.
        session.first_output = max(clock.now(), *(at for at, _ in clock.requests))
    while page.kernel.wait_for(lambda: cell.reply or cell.card) and not cell.reply:
        cell.click("allow")
        session.approvals += 1
    cell.wait()
    session.turns.append(clock.now() - began)
    page.finish([cell])
    assert cell.status == "ok", cell.error
    assert "Traceback" not in cell.text, cell.text
    return cell


def replay(page):
    page.restart()
    page.run(0)
    began = time.perf_counter()
    _, *cells = page.finish(page.start(*range(1, len(page.cells))))
    took = 1e3 * (time.perf_counter() - began)
    assert all(cell.replayed for cell in cells), [cell.text for cell in cells]
    assert plots_in(cells) == PLOTS
    return took


def with_cc(rig, latency, turns, _number):
    """`%cc` proposes a cell and ends. The person runs that, and prompts again to send on its output."""

    def run(source):
        clock.pause(CC_PAUSE_SECONDS)
        return kernel.run(source)

    def prompt(source, *replies):
        clock.script(*replies)
        cell = run(source)
        assert replies[-1] in f"{cell.stdout}{cell.outputs}", cell.text
        return cell

    options = {"python": peer_python("cc"), "HOME": str(rig.workspace()), **peer_settings(rig.model.url)}
    with rig.kernel(**options) as kernel:
        # Its environment has no data libraries. It gets ours, behind its own packages.
        kernel.run(f"import sys\nsys.path += {site.getsitepackages()}\n{LOAD}")
        with timing(rig, latency) as (session, clock):
            kernel.run("%load_ext cc_jupyter")
            cells = []
            for turn in turns:
                began, source = clock.now(), f"%%cc\n{turn.prompt}"
                for code in turn.code:
                    cell = prompt(source, Call(CC_TOOL, {"code": code}), "Run that cell.")
                    cells.append(run(cell.reply["payload"][0]["text"]))
                    session.first_output = session.first_output or clock.now()
                    session.approvals += 1
                    source = "%cc Go on"
                prompt(source, "Done.")
                session.turns.append(clock.now() - began)
    assert FIRST_OUTPUT in cells[0].text
    assert turns is not TURNS or plots_in(cells) == PLOTS
    return session


def in_plain_cells(rig, _number):
    with rig.kernel() as kernel:
        kernel.run(LOAD)
        return Session(turns=[sum(milliseconds(kernel.run, code) for code in turn.code) for turn in TURNS])


def rows(rig, rounds):
    def contenders(latency, turns):
        return [partial(each, rig, latency, turns) for each in (with_agentcell, with_cc)]

    def beside_cc(measure, unit, figure, samples):
        mine, theirs = (statistics.median(map(figure, sessions)) for sessions in samples)
        return Row(measure, mine, unit, "`%cc`", theirs)

    def overheads(session):
        return [whole - own for whole, own in zip(session.turns, code, strict=True)]

    take_turns(1, *contenders(0, TURNS[:1]))  # Fills the caches of byte code and of the disk.
    *both, plain = take_turns(rounds, *contenders(LATENCY_SECONDS, TURNS), partial(in_plain_cells, rig))
    instant = take_turns(rounds, *contenders(0, TURNS[:1]))
    code = [statistics.median(times) for times in zip(*(each.turns for each in plain), strict=True)]

    yield beside_cc("To the first tool result", "ms", lambda each: each.first_result, both).ratio(most=0.8)
    yield beside_cc("The same, if the model takes no time", "ms", lambda each: each.first_result, instant)
    yield beside_cc("To the first step's output", "ms", lambda each: each.first_output, both).ratio(most=0.8)
    yield beside_cc("Overhead a turn", "ms", lambda each: statistics.median(overheads(each)), both)
    yield beside_cc("Overhead of all ten turns", "ms", lambda each: sum(overheads(each)), both)
    yield beside_cc("Approvals", "", lambda each: each.approvals, both).limit(most=3)
    yield beside_cc("Sent to the model", "MB", lambda each: each.megabytes, both)
    replayed = statistics.median(each.replay for each in both[0])
    row = Row("Replay in a new kernel, with its steps", replayed, "ms", "plain cells", sum(code))
    yield row.limit(most=round(1.25 * sum(code) + 1500))


if __name__ == "__main__":
    with rigged() as rig:
        sys.exit(report(rows(rig, int(sys.argv[1]) if sys.argv[1:] else ROUNDS)))
