"""A request for a decision: as a card with buttons, and as a typed prompt."""

from collections.abc import Mapping
from html import escape

from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.grants import Scope
from agentcell.driver import Ask
from agentcell.notebook.views import markdown
from agentcell.notebook.views.code import code_block, language, reveal
from agentcell.notebook.views.html import image
from agentcell.workcell.sandbox.boundary import NO_PROCESS


def card(request: ApprovalRequest, boundary: str, scopes: Mapping[str, Scope]) -> str:
    """A request as a card. It shows all of what will run: nothing is cut, folded or left to scroll."""
    ask = request.ask
    title, where = escape(reveal(ask.title)), _where(ask, boundary)
    if ask.preview.mime == "text/markdown":
        preview = f'<div class="ac-prose">{markdown.render(ask.preview.text)}</div>'
    else:
        preview = code_block(ask.preview.text, language(ask.preview)) if ask.preview.text else ""
    controls = _controls(ask, scopes)
    return (
        f'<div class="ac-card" role="group" aria-label="{title}" data-request="{request.id}">'
        f'<div class="ac-card-title"><strong>{title}</strong><span>{where}</span></div>'
        f'{preview}{"".join(map(image, ask.images))}<div class="ac-controls">{controls}</div></div>'
    )


def typed_choices(ask: Ask) -> dict[str, str]:
    """A question's choices, by what is typed for each: its place, unless a choice reads like a place."""
    by_place = {str(place): choice for place, choice in enumerate(ask.choices, 1)}
    return by_place if by_place.keys().isdisjoint(ask.choices) else {each: each for each in ask.choices}


def typed_prompt(ask: Ask, boundary: str, span: str) -> str:
    """A request as a prompt for `input()`. `span` says what "always" covers."""
    if ask.type == "question":
        keys = typed_choices(ask).items()
        choices = [f"  - {choice}" if key == choice else f"  {key}. {choice}" for key, choice in keys]
        numbers = ", or one or more numbers with commas between" if ask.multiple else " or its number"
        how = f"Your answer{numbers if choices else ''} (empty to skip): "
        lines = [ask.title, *choices, how]
    else:
        always = f", a = always allow {ask.tool} {span}" if ask.type == "permission" else ""
        code = [f"  │ {line}" for line in ask.preview.text.removesuffix("\n").split("\n") if ask.preview.text]
        images = [f"  │ [{part.mime}]" for part in ask.images]
        lines = [
            f"{ask.title}? {_where(ask, boundary)}".rstrip(),
            *code,
            *images,
            f"y = allow{always}, n [reason] = deny: ",
        ]
    return reveal("\n".join(lines))


def _where(ask: Ask, boundary: str) -> str:
    if ask.type != "permission":
        return "Choose one or more." if ask.multiple and ask.choices else ""
    if ask.category == "host" and ask.tool in ("insert_cell", "edit_cell"):
        return "Changes the notebook, and runs nothing."
    if ask.category == "host":
        return "Runs in your kernel, outside any boundary."
    if boundary == NO_PROCESS.name:
        return "Goes to an MCP server."
    return (
        "Runs on this machine, with no isolation."
        if boundary == "host"
        else f"Runs inside the {boundary} boundary."
    )


def _controls(ask: Ask, scopes: Mapping[str, Scope]) -> str:
    if ask.type == "question" and ask.multiple and ask.choices:
        choices, answer = "".join(map(_toggle, ask.choices)), _button("several", "Answer", primary=True)
        return f"{choices}{_field('Something else', 'several')}{answer}{_button('deny', 'Skip')}"
    if ask.type == "question":
        choices = "".join(_button("choose", choice, primary=len(ask.choices) == 1) for choice in ask.choices)
        answer = _button("answer", "Answer", primary=not ask.choices)
        return f"{choices}{_field('Your answer', 'answer')}{answer}{_button('deny', 'Skip')}"
    options = "".join(f'<option value="{value}">{scope.span}</option>' for value, scope in scopes.items())
    select = f'<select name="scope" aria-label="How long to always allow">{options}</select>'
    always = (
        f'<span class="ac-always">{_button("always", "Always allow")}{select}</span>'
        if ask.type == "permission"
        else ""
    )
    reason = _field("Reason, if you deny", "deny")
    return f"{_button('allow', 'Allow', primary=True)}{always}{reason}{_button('deny', 'Deny')}"


def _button(action: str, label: str, *, primary: bool = False) -> str:
    look = ' class="ac-primary"' if primary else ""
    return f'<button type="button"{look} name="{action}" value="{escape(label)}">{escape(label)}</button>'


def _toggle(choice: str) -> str:
    """A button, since Enter would not tick an `<input>`."""
    label, box = escape(choice), 'role="checkbox" aria-checked="false"'
    return f'<button type="button" {box} name="toggle" value="{label}">{label}</button>'


def _field(label: str, enter: str) -> str:
    return f'<input aria-label="{label}" placeholder="{label}" data-enter="{enter}" autocomplete="off">'
