"""The `threads`, `usage`, `show` and `forget` commands."""

import difflib
import os
import textwrap
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agentcell._text import dollars
from agentcell.agents.plain_text import narrate, summary
from agentcell.agents.providers import default_store
from agentcell.agents.transcript import Transcript
from agentcell.cli.terminal import say, say_table
from agentcell.driver import Usage
from agentcell.errors import StoreError, ThreadBusyError, UsageError
from agentcell.threads.store import ThreadInfo, ThreadStore, Turn

_PROMPT_CHARACTERS = 60


def threads(own: str | None) -> None:
    store = default_store()
    rows = [
        ("*" if info.name == own else "", info.name, _time(info.updated), *_last_turn(store, info))
        for info in store.threads()
    ]
    if rows:
        table = [("", "THREAD", "LAST USED", "PROVIDER", "LAST PROMPT"), *rows]
        say_table(table if own else [row[1:] for row in table])
    else:
        say("There are no threads yet.")


def usage(own: str | None) -> None:
    """Total all that was asked in each thread, failed turns and asides too. A replay costs nothing."""
    store = default_store()
    spent = {
        info.name: [each for turn in store.turns(info.name) if (each := Transcript(turn.events).usage)]
        for info in store.threads()
    }
    if not spent:
        return say("There are no threads yet.")
    rows = [("*" if name == own else "", name, *_totals(turns)) for name, turns in spent.items()]
    everything = ("", "Total", *_totals([each for turns in spent.values() for each in turns]))
    table = [("", "THREAD", "TURNS", "TOKENS IN", "CACHED", "OUT", "COST"), *rows, everything]
    return say_table(table if own else [row[1:] for row in table])


def _totals(turns: list[Usage]) -> list[str]:
    total, priced = sum(turns, Usage()), sum(each.cost is not None for each in turns)
    counts = (len(turns), total.input_tokens, total.cached_tokens, total.output_tokens)
    cost = "unknown" if total.cost is None else dollars(total.cost)
    return [*(f"{count:,}" for count in counts), f"at least {cost}" if 0 < priced < len(turns) else cost]


def show(name: str | None, everything: bool) -> None:
    if name is None:
        raise UsageError("Name a thread to show. `agentcell threads` lists them.")
    store = default_store()
    name = _resolve(name, [info.name for info in store.threads()])
    line = {turn.id: turn for turn in store.lineage(head)} if (head := store.head(name)) else {}
    asked = (turn for turn in store.turns(name) if turn.fingerprint or turn.error)  # The rest are copies.
    others = [turn for turn in asked if turn.id not in line]
    say(f"Thread {name}")
    for turn in sorted([*line.values(), *others], key=lambda t: t.created) if everything else line.values():
        say(f"\n{_told(turn, on_line=turn.id in line)}")
    if others and not everything:
        say(f"\n{len(others)} more with --all: failed turns, asides and left branches.")


def forget(names: list[str], older_than: timedelta | None) -> None:
    if bool(names) == (older_than is not None):
        raise UsageError("Give either the threads to forget, or an age: `agentcell forget --older-than 30d`.")
    store = default_store()
    ages = {info.name: datetime.now(UTC) - info.updated for info in store.threads()}
    if older_than is None:
        chosen = list(dict.fromkeys(_resolve(name, ages) for name in names))  # A typo erases nothing.
    else:
        chosen = [name for name, age in ages.items() if age > older_than]
    for name in chosen:
        try:
            store.forget(name)
        except ThreadBusyError:
            if names:
                raise
            say(f"Kept {name}, which is in use.")
        else:
            say(f"Forgot {name}.")
    if older_than is not None and (answers := store.forget_answers(datetime.now(UTC) - older_than)):
        say(f"Forgot the stored answers of {answers:,} row{'s' * (answers > 1)}.")
    if not chosen:
        say("No thread is that old.")


def _resolve(name: str, known: Collection[str]) -> str:
    """Return the thread that a typed name means.

    A notebook's thread bears its absolute path, for which a relative one or the file name will do.
    """
    path = os.path.expanduser(name)  # noqa: PTH111 - Path's own raises for an unknown ~user.
    for spelling in (name, os.path.abspath(path), os.path.realpath(path)):  # noqa: PTH100
        if spelling in known:
            return spelling
    match [thread for thread in known if Path(thread).is_absolute() and Path(thread).name == name]:
        case [thread]:
            return thread
        case []:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else "`agentcell threads` lists them."
            raise UsageError(f"There is no thread {name!r}. {hint}")
        case several:
            raise UsageError(f"Several notebooks are called {name}. Give one path: {', '.join(several)}")


def _last_turn(store: ThreadStore, info: ThreadInfo) -> tuple[str, str]:
    if info.head is None:
        return "", "(no finished turn)"
    try:
        turn = store.turn(info.head)
    except StoreError:  # The list is how one finds the thread to forget.
        return "", "(damaged)"
    prompt = " ".join(turn.prompt.split())
    return turn.provider, prompt[:_PROMPT_CHARACTERS] + "…" * (len(prompt) > _PROMPT_CHARACTERS)


def _told(turn: Turn, *, on_line: bool) -> str:
    transcript = Transcript(turn.events)
    scripted = transcript.started and transcript.started.scripted
    facts = [
        f"── turn {turn.id}",
        _time(turn.created),
        turn.provider,
        "scripted model" if scripted else transcript.model,
        not on_line and f"{'failed' if turn.error else 'set aside'}, after {turn.parent or 'the start'}",
    ]
    body = [
        textwrap.indent(turn.prompt.strip(), "> ", lambda _: True),
        narrate(transcript),
        turn.error and f"[Failed] {turn.error}",
        summary(transcript),
    ]
    return "\n\n".join([" · ".join(fact for fact in facts if fact), *filter(None, body)])


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
