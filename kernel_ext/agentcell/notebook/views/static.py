"""The saved output: one bundle that reads with no kernel, no trust and no agentcell."""

import re

from agentcell.agents.narration import headline, narrate, narrate_entry, summary
from agentcell.agents.toolbox import cut_middle
from agentcell.agents.transcript import Entry, Message, Transcript
from agentcell.notebook.views import html, markdown, style
from agentcell.notebook.views.code import printable
from agentcell.notebook.views.style import tag

IGNORE_MATH = "mathjax_ignore tex2jax_ignore"


def bundle(transcript: Transcript) -> dict[str, str]:
    return {
        "text/html": _html(transcript),
        "text/markdown": _markdown(transcript),
        "text/plain": _plain(transcript),
    }


def _html(transcript: Transcript) -> str:
    header = tag("div", style.HEADER, html.facts(transcript), html.state(transcript))
    body = tag("div", style.BODY, *map(html.entry_html, transcript)) if transcript else ""
    return tag(
        "div",
        style.FRAME,
        header,
        body,
        html.footer(transcript),
        attributes=f'class="agentcell {IGNORE_MATH}"',
    )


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
