"""A thread with its branches: forks, asides, failed turns and what a rewind has set aside."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from agentcell._text import cut_middle, plural
from agentcell.agents.plain_text import short_name
from agentcell.agents.transcript import Transcript
from agentcell.notebook.views import markdown, style
from agentcell.notebook.views.code import printable
from agentcell.notebook.views.saved import frame
from agentcell.notebook.views.style import badge, span, tag
from agentcell.threads.store import ThreadStore, Turn

_PROMPT_CHARACTERS = 200
_ANSWER_CHARACTERS = 4000


class _Row(NamedTuple):
    depth: int
    turn: Turn
    labels: dict[str, str]
    """Each with its colour."""

    @property
    def prompt(self) -> str:
        return " ".join(self.turn.prompt.split())[:_PROMPT_CHARACTERS]


def bundle(store: ThreadStore, thread: str) -> dict[str, str]:
    rows = list(_rows(store, thread))
    count = sum(row.depth == 0 for row in rows)
    title, size = f"Thread {short_name(thread)}", plural(count, "turn")
    lines = (f"{'    ' * row.depth}● {row.prompt} {' '.join(f'[{x}]' for x in row.labels)}" for row in rows)
    header = span(title, "font-weight:600") + span(size, style.MUTED)
    return {
        "text/html": frame(header, "".join(map(_html, rows))),
        "text/plain": printable("\n".join([f"{title} · {size}", *map(str.rstrip, lines)])),
    }


def _rows(store: ThreadStore, thread: str) -> Iterator[_Row]:
    """The thread's own line at depth 0. A branch stands below the turn that it leaves from."""
    head = store.head(thread)
    line = [turn.id for turn in store.lineage(head)] if head else []
    names = defaultdict(list)
    for info in store.threads():
        names[info.head].append(short_name(info.name))
    children: defaultdict[str | None, list[Turn]] = defaultdict(list)
    for turn in reversed(store.descendants(line[0])) if line else ():
        if (
            turn.fingerprint or turn.error or children[turn.id] or turn.id in names
        ):  # Else it is a spare copy.
            children[turn.parent].insert(0, turn)
    own = set(line)
    waiting = [(0, turn) for turn in children[None]]
    while waiting:
        depth, turn = waiting.pop()
        followers = sorted(children[turn.id], key=lambda child: child.id in own)
        labels = dict.fromkeys(names[turn.id], style.BLUE)
        if not (labels or followers):
            labels = {"failed": style.RED} if turn.error else {"set aside": style.GREY}
        yield _Row(depth, turn, labels)
        goes_on = followers[-1] if followers and turn.id != head else None
        waiting += [(depth + (child is not goes_on), child) for child in reversed(followers)]


def _html(row: _Row) -> str:
    transcript = Transcript(row.turn.events)
    scripted = transcript.started and transcript.started.scripted
    facts = span(
        f"{row.turn.provider}{' · scripted model' if scripted else ''}", f"font-size:12px;{style.MUTED}"
    )
    labels = (badge(label, colour) for label, colour in row.labels.items())
    summary = tag("summary", "cursor:pointer", " ".join([escape(row.prompt), facts, *labels]))
    answer = markdown.render(cut_middle(row.turn.error or transcript.text, _ANSWER_CHARACTERS))
    rail = f"border-left:3px solid {style.GREY if row.depth else style.BLUE};padding:3px 10px"
    return tag("details", f"margin:2px 0 2px {22 * row.depth}px;{rail}", summary, answer)
