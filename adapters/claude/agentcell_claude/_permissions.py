"""Claude Code's `can_use_tool` requests: permissions, plan reviews and questions."""

from typing import Any

from agentcell.driver import Ask, Host, Message, Part, ToolCall

_TITLES = {"shell": "Run this command", "edit": "Change {title}", "read": "Read {title}"}


async def decide(call: ToolCall, host: Host) -> Message:
    """Ask the host, and put its answer in the CLI's terms."""
    arguments = dict(call.arguments)
    if call.name == "AskUserQuestion":
        arguments["answers"] = answers = {}
        for question in call.arguments["questions"]:
            answer = await host.ask(_question(call, question))
            if not answer.allowed:
                return _denial(answer.text)
            answers[question["question"]] = answer.text
    else:
        answer = await host.ask(_permission(call))
        if not answer.allowed:
            return _denial(answer.text)
    return {"behavior": "allow", "updatedInput": arguments}


def _permission(call: ToolCall) -> Ask:
    if call.name == "ExitPlanMode":
        return Ask("plan", "Carry out this plan", call.preview, call.name, call_id=call.id)
    title = _TITLES.get(call.category, "Use {name}").format(title=call.title, name=call.name)
    return Ask("permission", title, call.preview, call.name, call.category, call.arguments, call.id)


def _question(call: ToolCall, question: dict[str, Any]) -> Ask:
    options = question.get("options", [])
    notes = (
        f"- **{option['label']}**: {option['description']}" for option in options if option.get("description")
    )
    choices = tuple(option["label"] for option in options)
    preview = Part("\n".join(notes), "text/markdown")
    return Ask("question", question["question"], preview, call.name, call_id=call.id, choices=choices)


def _denial(reason: str) -> Message:
    return {"behavior": "deny", "message": f"The user denied this. {reason}".strip()}
