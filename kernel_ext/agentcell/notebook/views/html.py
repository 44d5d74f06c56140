"""A transcript's entries as HTML. The live view and the saved output are made of the same pieces."""

import json
from collections.abc import Iterable, Iterator
from html import escape

import nh3

from agentcell._text import cut_middle
from agentcell.agents.grants import Grant
from agentcell.agents.inputs.images import IMAGE_TYPES
from agentcell.agents.plain_text import (
    TASK_MARKS,
    consumption,
    describe_decision,
    describe_seconds,
    granted_span,
    short_name,
)
from agentcell.agents.transcript import Entry, Message, Step, Transcript
from agentcell.driver import (
    ApprovalResolved,
    Notice,
    Part,
    PlanUpdated,
    Retrying,
    RunStarted,
    ToolAction,
    ToolProgress,
    UserMessage,
)
from agentcell.notebook.views import markdown, style
from agentcell.notebook.views.code import code_block, language, printable, reveal
from agentcell.notebook.views.marks import Mark, labels
from agentcell.notebook.views.style import badge, span, tag
from agentcell.workcell.sandbox.boundary import NO_PROCESS

MAX_SHOWN_CHARACTERS = 20_000
MAX_MESSAGE_CHARACTERS = 200_000
CODE_TOOLS = ("run_python", "try_python")
CHANGES = "changes"
"""The action by which a step reports what it did to the variables."""
CHANGE_REPORT = "text/x-changes"
"""The type of the part of a result that tells the model the same."""
PROPOSAL = "proposal"
"""The action by which a step offers code to copy."""

_PREVIEW_CHARACTERS = 2000
_SECTION = f"border-top:{style.LINE}"
_SMALL = f"{_SECTION};padding:4px 12px;font-size:12px"
_TABLES = nh3.Cleaner(
    tags={*("table", "thead", "tbody", "tr", "th", "td", "caption"), *("p", "div", "br", "b", "i", "small")},
    attributes={"th": {"colspan", "rowspan"}, "td": {"colspan", "rowspan"}},
    set_tag_attribute_values={
        "table": {"style": "margin:0;border-collapse:collapse;font-size:12px;table-layout:auto"},
        **{cell: {"style": "padding:3px 10px;text-align:right;white-space:nowrap"} for cell in ("th", "td")},
    },
)


def without_report(parts: Iterable[Part]) -> tuple[Part, ...]:
    """The parts of a result, but for its change report."""
    return tuple(part for part in parts if part.mime != CHANGE_REPORT)


def facts(transcript: Transcript, *more: str) -> str:
    """The header's left side: who runs, in which thread, and under what terms."""
    run = transcript.started
    if run is None:
        return ""
    thread = run.thread and f"thread {short_name(run.thread)}"
    plain = [thread] if run.scripted else [transcript.model, thread, run.credential]
    marks = (badge(label, style.AMBER) for label in labels(transcript))
    words = [span(run.provider, "font-weight:600"), span(" · ".join(filter(None, plain)), style.MUTED)]
    row = "display:flex;flex-wrap:wrap;gap:3px 8px;align-items:center;flex-grow:1"
    return tag("div", row, " ".join([*words, *_terms(run), *marks, *more]))


def _terms(run: RunStarted) -> Iterator[str]:
    if not run.has_shell:
        yield badge("no shell", style.GREY)
    if run.replayed:
        yield badge("replayed", style.BLUE)
    elif run.boundary == "host":
        yield badge("no isolation", style.GREY)
    elif run.boundary != NO_PROCESS.name:
        yield badge(run.boundary, style.GREEN)
    if run.breakglass:
        yield badge("breakglass", style.RED)
    if run.scratch:
        yield badge("scratch workspace", style.AMBER)
    if run.approve == "all":
        yield badge("approves all, kernel code too", style.AMBER)
    if run.scripted:
        yield badge("scripted model", style.PURPLE)
        yield span(f"For a real one: %agentcell login {run.provider}", style.MUTED)


def grant_badge(grant: Grant) -> str:
    return badge(f"always allows {reveal(grant.tool[:60])} {grant.scope.span}", style.AMBER)


def grant_button(grant: Grant) -> str:
    """A grant's badge in a live header, with the button that withdraws it."""
    button = f'<button type="button" name="withdraw" value="{escape(str(grant))}">Withdraw</button>'
    return f'<span class="ac-grant">{grant_badge(grant)}{button}</span>'


def state(
    transcript: Transcript, *, waiting: bool = False, queued: bool = False, stopping: bool = False
) -> str:
    """The header's right side: how the run stands, and how long it took."""
    end = transcript.finished
    if queued:
        label, colour = "Queued", style.GREY
    elif end is None and stopping:
        label, colour = "Stopping", style.AMBER
    elif end is None:
        label, colour = ("Waiting for you", style.AMBER) if waiting else ("Working", style.BLUE)
    elif end.reason == "cancelled":
        label, colour = "Stopped", style.AMBER
    else:
        label, colour = ("Failed", style.RED) if end.error else ("Done", style.GREEN)
    return status(label, colour, describe_seconds(end.seconds) if end else "")


def status(label: str, colour: str, seconds: str = "") -> str:
    time = seconds and span(f" {seconds}", style.MUTED)
    return tag("span", "white-space:nowrap", span(f"● {label}", f"color:{colour};font-weight:600"), time)


def footer(transcript: Transcript) -> str:
    facts = consumption(transcript)
    return tag("div", style.FOOTER, escape(facts)) if facts else ""


def entry_html(entry: Entry, *, running: bool = False) -> str:
    match entry:
        case Message(kind="text"):
            return markdown.render(cut_middle(entry.text, MAX_MESSAGE_CHARACTERS))
        case Message():
            thoughts = escape(cut_middle(entry.text.strip(), MAX_SHOWN_CHARACTERS))
            body = tag("div", f"white-space:pre-wrap;padding:4px 0 4px 14px;{style.SCROLL}", thoughts)
            summary = tag("summary", "cursor:pointer", "Thinking")
            return tag("details", f"margin:6px 0;font-size:12.5px;{style.MUTED}", summary, body)
        case Step():
            return _step(entry, running)
        case ApprovalResolved():
            return note(f"{entry.ask.title} — {describe_decision(entry)}", style.GREY)
        case PlanUpdated():
            lines = (
                tag(
                    "div",
                    style.MUTED if t.status == "completed" else "",
                    escape(f"{TASK_MARKS[t.status]} {t.text}"),
                )
                for t in entry.tasks
            )
            return tag("div", f"{style.CARD};padding:6px 12px;font-size:13px", *lines)
        case Retrying():
            return note(f"{entry.message.rstrip('.')}. Trying again (attempt {entry.attempt}).", style.AMBER)
        case Mark():
            text, _, diff = entry.text.partition("\n")
            return note(text, style.AMBER) + (diff and code_block(diff, "diff", style.SCROLL))
        case Notice():
            return note(entry.text, style.BLUE)
        case UserMessage():
            return tag("div", style.PROMPT, escape(cut_middle(entry.text, MAX_SHOWN_CHARACTERS)))


def note(text: str, colour: str) -> str:
    look = f"margin:8px 0;padding:3px 10px;border-left:3px solid {colour};font-size:12.5px"
    return tag(
        "div", f"{look};background-color:{style.SURFACE}", escape(cut_middle(text, MAX_SHOWN_CHARACTERS))
    )


def image(part: Part) -> str:
    if part.mime not in IMAGE_TYPES:
        return ""
    source = f"data:{part.mime};base64,{part.base64}"
    look = "max-width:100%;height:auto;margin:0;border-radius:4px;background-color:white"
    return tag(
        "div",
        f"{_SECTION};padding:8px 12px",
        f'<img src="{source}" alt="Image from this step" style="{look}">',
    )


def running_step(step: Step, printed: str) -> str:
    """A step's card with the last lines that it has printed so far."""
    return _step(step, True, _output(Part("\n".join(printed[-_PREVIEW_CHARACTERS:].split("\n")[-15:]))))


def _step(step: Step, running: bool, preview: str = "") -> str:
    """A step as a card. Its code folds, and so does the text of a tool that only looks."""
    call = step.call
    parts = without_report(step.result.parts) if step.result else ()
    is_diff = call.preview.mime == "text/x-diff"
    if is_diff and step.result and not step.result.is_error:
        parts = ()  # They would only say that it worked.
    if call.name == "read_cells":  # Its images are on the page already.
        parts = tuple(part for part in parts if not part.data)
    in_sight = [part for part in parts if call.name in CODE_TOOLS or part.data or "<table" in part.html]
    inside = [
        call.preview.text
        and code_block(
            cut_middle(call.preview.text, MAX_SHOWN_CHARACTERS),
            language(call.preview),
            f"{_SECTION};{style.SCROLL}",
        ),
        *(_output(part) for part in parts if part not in in_sight),
    ]
    is_open = is_diff and len(call.preview.text) < 3000
    folded = tag(
        "details", "margin:0", _summary(step, running), *inside, attributes="open" if is_open else ""
    )
    shown = [
        _progress(step.progress) if step.progress and running and not step.result else "",
        preview,
        *map(_output, in_sight),
        *map(_action, step.actions),
        *(
            tag("div", _SMALL, escape(f"{d.ask.title} — {describe_decision(d)}"))
            for d in step.decisions
            if d.ask.type == "question"
        ),
    ]
    return tag("div", style.CARD, folded, *shown)


def _summary(step: Step, running: bool) -> str:
    decisions = [decision for decision in step.decisions if decision.ask.type != "question"]
    if any(decision.answer and not decision.answer.allowed for decision in decisions):
        mark, colour = "⊘", style.AMBER
    elif step.result:
        mark, colour = ("✕", style.RED) if step.result.is_error else ("✓", style.GREEN)
    else:
        mark, colour = ("◌", style.BLUE) if running else ("■", style.GREY)
    verdict = ", ".join(map(describe_decision, decisions)) or (
        "" if step.result or running else "Did not finish"
    )
    unasked = any(decision.by == "policy" and granted_span(decision) for decision in decisions)
    emphasis = f"color:{style.AMBER}" if unasked else style.MUTED
    words = [
        span(mark, f"color:{colour};font-weight:600"),
        span(step.call.name, "font-weight:600;margin:0 6px 0 2px"),
        span("on a copy", f"margin-right:6px;color:{style.GREEN}") * (step.call.name == "try_python"),
        verdict and span(verdict[:200], f"margin-right:6px;{emphasis}"),
        span(reveal(step.call.title[:200]), f"{style.MONO};{style.MUTED}"),
    ]
    return tag("summary", style.SUMMARY, " ".join(filter(None, words)))


def _output(part: Part) -> str:
    if part.data:
        return image(part)
    if "<table" in part.html:
        return tag("div", f"{_SECTION};padding:6px 12px;{style.SCROLL}", _TABLES.clean(part.html))
    if not part.text.strip():
        return ""
    text = escape(printable(cut_middle(part.text, MAX_SHOWN_CHARACTERS)).strip("\n"))
    colour = f";color:{style.RED}" if part.mime in ("text/x-traceback", "text/x-ended") else ""
    return tag("pre", f"{style.PRE};{_SECTION};{style.SCROLL};background-color:transparent{colour}", text)


def _progress(progress: ToolProgress) -> str:
    values, label = "", [str(progress.message)]
    if isinstance(progress.done, int | float) and isinstance(progress.total, int | float) and progress.total:
        values = f' value="{progress.done}" max="{progress.total}"'
        label.insert(0, f"{round(progress.done, 2):,} of {round(progress.total, 2):,}")
    look = "width:220px;margin-right:10px;vertical-align:middle"
    bar = tag("progress", look, attributes=f'aria-label="Progress"{values}')
    return tag("div", _SMALL, bar, escape(" · ".join(filter(None, label))))


def _action(action: ToolAction) -> str:
    if action.action == CHANGES:
        return tag("div", _SMALL, span(str(action.payload), style.MUTED))
    if action.action == PROPOSAL:
        return code_block(str(action.payload), "python", f"{_SECTION};user-select:all")
    payload = "" if action.payload is None else json.dumps(action.payload, ensure_ascii=False, default=repr)
    return tag(
        "div",
        _SMALL,
        span(f"{action.action} ", "font-weight:600"),
        span(cut_middle(payload, 2000), style.MONO),
    )
