"""The answers to Claude Code's `can_use_tool` requests: permissions, plan reviews and questions."""

from agentcell.driver import Ask, Host, Message, ToolCall, permission_ask, question_ask


async def decide(call: ToolCall, host: Host) -> Message:
    """Ask the host, and put its answer in the CLI's terms."""
    arguments = dict(call.arguments)
    if call.name == "AskUserQuestion":
        arguments["answers"] = answers = {}
        for question in call.arguments["questions"]:
            options, multiple = question.get("options"), question.get("multiSelect") is True
            ask = question_ask(question["question"], options, call.name, call.id, multiple=multiple)
            answer = await host.ask(ask)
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
    return permission_ask(call)


def _denial(reason: str) -> Message:
    return {"behavior": "deny", "message": f"The user denied this. {reason}".strip()}
