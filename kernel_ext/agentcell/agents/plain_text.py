"""A transcript in words: for terminals, for plain-text outputs, and for an agent that takes a thread over."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import PureWindowsPath

from agentcell._text import dollars
from agentcell.agents.transcript import Entry, Message, Step, Transcript
from agentcell.driver import ApprovalResolved, Notice, PlanUpdated, Retrying, ToolResult, Usage, UserMessage
from agentcell.threads.store import Turn
from agentcell.toolsy import truncate
from agentcell.workcell.sandbox.boundary import NO_PROCESS

MAX_PRIMER_CHARACTERS = 100_000
_STEP_CHARACTERS = 2000
TASK_MARKS = {"pending": "○", "in_progress": "◐", "completed": "●"}


def describe_usage(usage: Usage) -> str:
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    cost = f" · {dollars(usage.cost)}" if usage.cost is not None else ""
    return f"{usage.input_tokens:,} tokens in{cached} · {usage.output_tokens:,} out{cost}"


def consumption(transcript: Transcript) -> str:
    """A run's usage and how full its context is, as far as they are known."""
    usage, context = transcript.usage, transcript.context
    facts = [usage and describe_usage(usage), context is not None and f"context {context:.0%} full"]
    return " · ".join(fact for fact in facts if fact)


def describe_seconds(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))


def granted_span(decision: ApprovalResolved) -> str:
    """The span of the standing grant that a decision made or rests on, if there is one."""
    answer, is_fresh = decision.answer, decision.by != "record"
    return answer.text if answer and answer.allowed and decision.ask.type == "permission" and is_fresh else ""


def describe_decision(decision: ApprovalResolved) -> str:
    answer = decision.answer
    if answer is None:
        return "Not answered"
    if answer.allowed and decision.ask.type == "question":
        return f"Answered: {answer.text}"
    if span := granted_span(decision):
        return f"Always allowed {span}" if decision.by == "user" else f"Not asked: always allowed {span}"
    who = {"user": "", "callback": " by callback", "policy": " by policy", "record": " before"}[decision.by]
    yes, no = ("Shared", "Not shared") if decision.ask.type == "share" else ("Allowed", "Denied")
    reason = f": {answer.text}" if answer.text and not answer.allowed and decision.by != "policy" else ""
    return f"{yes if answer.allowed else no}{who}{reason}"


def short_name(thread: str) -> str:
    """A thread's name without the notebook's folder, which does not belong in a file that gets shared."""
    return PureWindowsPath(thread).name if ".ipynb" in thread else thread  # That class takes either slash.


def headline(transcript: Transcript) -> list[str]:
    """The facts of a run's header: who runs, in which thread and under what terms."""
    run = transcript.started
    if run is None:
        return []
    facts = [
        run.provider,
        run.replayed and "replayed",
        "scripted model" if run.scripted else transcript.model,
        run.thread and f"thread {short_name(run.thread)}",
        not run.scripted and run.credential,
        not run.has_shell and "no shell",
        {"host": "no isolation", NO_PROCESS.name: ""}.get(run.boundary, run.boundary),
        run.breakglass and "breakglass",
        run.scratch and "scratch folder",
        run.approve == "all" and "approves everything, kernel code too",
    ]
    return [fact for fact in facts if fact]


def summary(transcript: Transcript) -> str:
    """The run in one line: its tools, its usage, its context and its time."""
    counts = Counter(step.call.name for step in transcript.steps)
    facts = [
        ", ".join(name if count == 1 else f"{name} ({count})" for name, count in counts.items()),
        consumption(transcript),
        transcript.finished and describe_seconds(transcript.finished.seconds),
    ]
    return " · ".join(fact for fact in facts if fact)


def result_text(result: ToolResult) -> str:
    return "\n".join(f"[{part.mime}]" if part.data else part.text.rstrip("\n") for part in result.parts)


def narrate_entry(entry: Entry) -> str:
    """One entry as plain text, with long inputs and results cut. Reasoning is left out."""
    match entry:
        case Message():
            return entry.text.strip() if entry.kind == "text" else ""
        case Step(call=call):
            outcome = result_text(entry.result) if entry.result else "(did not finish)"
            details = [
                call.preview.text,
                *map(describe_decision, entry.decisions),
                outcome and f"→ {outcome}",
            ]
            body = "\n".join(truncate(detail, _STEP_CHARACTERS) for detail in details if detail)
            title = "" if call.title in call.preview.text else call.title
            return "\n    ".join([f"[{call.name}] {title}".rstrip(), *body.splitlines()])
        case ApprovalResolved():
            return f"[{entry.ask.title}] {describe_decision(entry)}"
        case PlanUpdated():
            return "\n".join(f"{TASK_MARKS[task.status]} {task.text}" for task in entry.tasks)
        case Retrying():
            return f"[Retry {entry.attempt}] {entry.message}"
        case Notice():
            return f"[Note] {entry.text}"
        case UserMessage():
            return f"[User] {entry.text}"


def narrate(entries: Sequence[Entry]) -> str:
    return "\n\n".join(filter(None, map(narrate_entry, entries)))


def _dialogue(turn: Turn) -> str:
    """One turn, with the speaker named at each change."""
    entries = (entry for entry in Transcript(turn.events) if isinstance(entry, Message | Step | UserMessage))
    lines = [f"User: {turn.prompt}"]
    for _, group in groupby(entries, lambda entry: isinstance(entry, UserMessage)):
        stretch = list(group)
        if messages := [f"User: {entry.text}" for entry in stretch if isinstance(entry, UserMessage)]:
            lines += messages
        else:
            lines.append("Assistant: " + "\n\n".join(map(narrate_entry, stretch)))
    return "\n\n".join(lines)


def primer(turns: Sequence[Turn]) -> str:
    """The conversation so far, for a provider that cannot resume it. A long one loses its oldest turns."""
    told: list[str] = []
    room = MAX_PRIMER_CHARACTERS
    for turn in reversed(turns):
        text = truncate(_dialogue(turn), MAX_PRIMER_CHARACTERS // 4)
        if (room := room - len(text)) < 0:
            told.append("(Earlier turns are left out.)")
            break
        told.append(text)
    history = "\n\n".join(reversed(told))
    return f"This continues an earlier conversation. Its record:\n<history>\n{history}\n</history>"
