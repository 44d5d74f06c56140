"""The saved output: one bundle that reads with no kernel, no trust and no agentcell."""

import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from agentcell._text import cut_middle, encodable
from agentcell.agents.grants import Grant
from agentcell.agents.plain_text import headline, narrate, narrate_entry, summary
from agentcell.agents.transcript import Entry, Message, Transcript
from agentcell.notebook.views import html, markdown, style
from agentcell.notebook.views.code import printable
from agentcell.notebook.views.marks import labels
from agentcell.notebook.views.style import tag

_IGNORE_MATH = "mathjax_ignore tex2jax_ignore"


class Piece(NamedTuple):
    """Some entries of a run. The first piece has its header, and the last its footer."""

    transcript: Transcript
    entries: Sequence[Entry]
    is_first: bool = True
    is_last: bool = True


def bundle(run: Transcript | Piece, error: str = "", grants: Sequence[Grant] = ()) -> dict[str, str]:
    """A run in three MIME types. Pass an `error` that is not shown elsewhere, and the grants in force."""
    piece = run if isinstance(run, Piece) else Piece(run, run)
    heading = _heading(piece.transcript, grants) if piece.is_first else ""
    closing = summary(piece.transcript) if piece.is_last else ""
    blocks = [heading and markdown.defuse(f"**{heading}**"), *map(_markdown_entry, piece.entries)]
    forms = {
        "text/html": page(piece, error, grants),
        "text/markdown": _paragraphs(*blocks, markdown.defuse(closing), markdown.defuse(printable(error))),
        "text/plain": printable(
            _paragraphs(
                heading, cut_middle(narrate(piece.entries), html.MAX_MESSAGE_CHARACTERS), closing, error
            )
        ),
    }
    return {mime: encodable(text) for mime, text in forms.items()}


def page(run: Transcript | Piece, error: str = "", grants: Sequence[Grant] = ()) -> str:
    transcript, entries, is_first, is_last = run if isinstance(run, Piece) else Piece(run, run)
    running = not (transcript.finished or is_last)
    body = "".join(html.entry_html(entry, running=running) for entry in entries)
    # A piece cannot know that it will be drawn again, so it does not say "Working".
    state = "" if running else html.state(transcript)
    header = html.facts(transcript, *_standing(grants)) + state if is_first else ""
    if is_last and not is_first and transcript.finished and transcript.finished.error:
        body += tag("div", "margin:4px 0;font-size:12px", state)
    footer = html.footer(transcript) if is_last else ""
    return (
        frame(header, body + (error and html.note(error, style.RED)), footer)
        if header or body or footer
        else ""
    )


def farewell() -> dict[str, str]:
    """The pieces from which a page makes a run's saved output by itself, if the kernel ends first."""
    return {
        "frame": frame('<slot name="header"></slot>', '<slot name="body"></slot>'),
        "state": html.status("Stopped", style.AMBER),
        "note": html.note(
            "The kernel ended during this run. The conversation is as it was before.", style.AMBER
        ),
        "cardStyle": f"{style.CARD};padding:6px 12px;font-size:12.5px",
    }


def _standing(grants: Sequence[Grant]) -> list[str]:
    how = style.span("To withdraw: %agentcell revoke", style.MUTED)
    return [*map(html.grant_badge, grants), how] if grants else []


def frame(header: str, body: str, footer: str = "") -> str:
    parts = header and tag("div", style.HEADER, header), tag("div", style.BODY, body), footer
    return tag("div", style.FRAME, *parts, attributes=f'class="agentcell {_IGNORE_MATH}"')


def prompt(text: str) -> str:
    """What the person said, above its answer in a chat."""
    shown = escape(cut_middle(text, html.MAX_SHOWN_CHARACTERS))
    return tag("div", style.PROMPT, shown, attributes=f'class="{_IGNORE_MATH}"')


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _markdown_entry(entry: Entry) -> str:
    text = cut_middle(narrate_entry(entry), html.MAX_MESSAGE_CHARACTERS)
    if isinstance(entry, Message) or not text:
        return markdown.defuse(text)
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}\n{printable(text)}\n{fence}"


def _heading(transcript: Transcript, grants: Sequence[Grant]) -> str:
    end = transcript.finished
    outcome = ["stopped" if end.reason == "cancelled" else "failed"] if end and end.error else []
    standing = (f"always allows {grant.tool} {grant.scope.span}" for grant in grants)
    return " · ".join([*headline(transcript), *labels(transcript), *standing, *outcome])
