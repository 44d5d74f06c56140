"""The saved output: one bundle that reads with no kernel, no trust and no agentcell."""

import re
from html import escape

from agentcell._text import cut_middle
from agentcell.agents.plain_text import headline, narrate, narrate_entry, summary
from agentcell.agents.transcript import Entry, Message, Transcript
from agentcell.notebook.views import html, markdown, style
from agentcell.notebook.views.code import printable
from agentcell.notebook.views.style import tag

_IGNORE_MATH = "mathjax_ignore tex2jax_ignore"


def bundle(transcript: Transcript, error: str = "") -> dict[str, str]:
    """Pass an `error` that is not shown elsewhere."""
    ending = f"\n\n{printable(error)}" if error else ""
    return {
        "text/html": page(transcript, error),
        "text/markdown": _markdown(transcript) + markdown.defuse(ending),
        "text/plain": _plain(transcript) + ending,
    }


def page(transcript: Transcript, error: str = "") -> str:
    body = "".join(map(html.entry_html, transcript)) + (error and html.note(error, style.RED))
    return frame(html.facts(transcript) + html.state(transcript), body, html.footer(transcript))


def frame(header: str, body: str, footer: str = "") -> str:
    parts = tag("div", style.HEADER, header), body and tag("div", style.BODY, body), footer
    return tag("div", style.FRAME, *parts, attributes=f'class="agentcell {_IGNORE_MATH}"')


def prompt(text: str) -> str:
    """What the person said, above its answer in a chat."""
    shown = escape(cut_middle(text, html.MAX_SHOWN_CHARACTERS))
    return tag("div", style.PROMPT, shown, attributes=f'class="{_IGNORE_MATH}"')


def _markdown(transcript: Transcript) -> str:
    blocks = [
        markdown.defuse(f"**{_heading(transcript)}**"),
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


def _plain(transcript: Transcript) -> str:
    body = cut_middle(narrate(transcript), html.MAX_MESSAGE_CHARACTERS)
    return printable("\n\n".join(filter(None, (_heading(transcript), body, summary(transcript)))))


def _heading(transcript: Transcript) -> str:
    end = transcript.finished
    outcome = ["stopped" if end.reason == "cancelled" else "failed"] if end and end.error else []
    return " · ".join([*headline(transcript), *outcome])
