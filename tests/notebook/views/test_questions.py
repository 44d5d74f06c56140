"""A question that allows several answers."""

import pytest

from agentcell import ApprovalRequest, UsageError
from agentcell.agents.grants import Grants
from agentcell.driver import question_ask
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.cards import typed_prompt
from agentcell.testing import Call

CITIES = ["Oslo", "Paris, Texas", "Rome"]


def question(*, multiple=True):
    return ApprovalRequest(question_ask("Where?", CITIES, "ask_user", multiple=multiple))


@pytest.mark.parametrize(
    ("line", "multiple", "expected"),
    [
        ("1, 3", True, "Oslo, Rome"),
        ("3 2 3", True, 'Rome, "Paris, Texas"'),
        ("１，３", True, "Oslo, Rome"),
        ("2", True, "Paris, Texas"),
        ("1, 4", True, "1, 4"),
        ("1 or so", True, "1 or so"),
        ("1, 3", False, "1, 3"),
    ],
)
def test_typed_numbers_choose_several(line, multiple, expected):
    request = question(multiple=multiple)
    assert ("one or more numbers" in typed_prompt(request.ask, "host", "")) == multiple
    ApprovalAnswers(Grants(), {}).answer_typed(request, line)
    assert request._decision.result(0).answer.text == expected


@pytest.mark.parametrize(("line", "multiple"), [("3", False), ("1, 3", True)])
def test_a_choice_that_is_a_number_is_typed_as_itself(line, multiple):
    request = ApprovalRequest(question_ask("Months?", ["1", "3", "6", "All"], "ask_user", multiple=multiple))
    assert "  - 3\n  - 6\n" in typed_prompt(request.ask, "host", "")
    ApprovalAnswers(Grants(), {}).answer_typed(request, line)
    assert request._decision.result(0).answer.text == line


def test_no_choice_is_no_answer_and_only_such_a_question_takes_several():
    request = question()
    for text in ('[" "]', "[1]", "{", '"Oslo"'):
        ApprovalAnswers(Grants(), {}).answer(request, "several", text)
    assert request.is_open
    with pytest.raises(UsageError, match="takes one answer"):
        question(multiple=False).answer(["Oslo", "Rome"])


def test_claudes_own_question_takes_several_and_is_stored_so(model, make):
    options = [{"label": city, "description": ""} for city in CITIES]
    asked = {"question": "Where?", "header": "City", "options": options, "multiSelect": True}
    model.script(Call("AskUserQuestion", {"questions": [asked]}), "Thanks.")
    thread = make(approve=lambda request: request.answer(["Oslo", "Rome"])).thread("main")
    thread.run("Go")
    assert "Oslo, Rome" in model.requests[-1].text
    assert [event.ask.multiple for event in thread.turns[0].events if event.kind == "approval_resolved"] == [
        True
    ]
