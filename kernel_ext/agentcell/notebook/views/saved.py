"""The saved output: one bundle that reads with no kernel, no trust and no agentcell."""

import re
from collections.abc import Sequence
from html import escape

from agentcell._text import cut_middle, encodable
from agentcell.agents.grants import Grant
from agentcell.agents.plain_text import headline, narrate, narrate_entry, summary
from agentcell.agents.transcript import Entry, Message, Transcript
from agentcell.notebook.views import html, markdown, style
from agentcell.notebook.views.code import printable
from agentcell.notebook.views.style import tag

_IGNORE_MATH = "mathjax_ignore tex2jax_ignore"


def bundle(transcript: Transcript, error: str = "", grants: Sequence[Grant] = ()) -> dict[str, str]:
    """A run in three MIME types. Pass an `error` that is not shown elsewhere, and the grants in force."""
    ending = f"\n\n{printable(error)}" if error else ""
    heading = _heading(transcript, grants)
    forms = {
        "text/html": page(transcript, error, grants),
        "text/markdown": _markdown(transcript, heading) + markdown.defuse(ending),
        "text/plain": _plain(transcript, heading) + ending,
    }
    return {mime: encodable(text) for mime, text in forms.items()}


def page(transcript: Transcript, error: str = "", grants: Sequence[Grant] = ()) -> str:
    body = "".join(map(html.entry_html, transcript)) + (error and html.note(error, style.RED))
    header = html.facts(transcript, *_standing(grants)) + html.state(transcript)
    return frame(header, body, html.footer(transcript))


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
    parts = tag("div", style.HEADER, header), body and tag("div", style.BODY, body), footer
    return tag("div", style.FRAME, *parts, attributes=f'class="agentcell {_IGNORE_MATH}"')


def prompt(text: str) -> str:
    """What the person said, above its answer in a chat."""
    shown = escape(cut_middle(text, html.MAX_SHOWN_CHARACTERS))
    return tag("div", style.PROMPT, shown, attributes=f'class="{_IGNORE_MATH}"')


def _markdown(transcript: Transcript, heading: str) -> str:
    blocks = [
        markdown.defuse(f"**{heading}**"),
        *map(_markdown_entry, transcript),
        markdown.defuse(summary(transcript)),
    ]
    return "\n\n".join(filter(None, blocks))


def _markdown_entry(entry: Entry) -> str:
    text = cut_middle(narrate_entry(entry), html.MAX_MESSAGE_CHARACTERS)
    if isinstance(entry, Message) or not text:
        return markdown.defuse(text)
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}\n{printable(text)}\n{fence}"


def _plain(transcript: Transcript, heading: str) -> str:
    body = cut_middle(narrate(transcript), html.MAX_MESSAGE_CHARACTERS)
    return printable("\n\n".join(filter(None, (heading, body, summary(transcript)))))


def _heading(transcript: Transcript, grants: Sequence[Grant]) -> str:
    end = transcript.finished
    outcome = ["stopped" if end.reason == "cancelled" else "failed"] if end and end.error else []
    standing = (f"always allows {grant.tool} {grant.scope.span}" for grant in grants)
    return " · ".join([*headline(transcript), *standing, *outcome])
