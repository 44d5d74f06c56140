import contextlib
import itertools
import logging

import pytest

from agentcell.errors import UsageError
from agentcell.toolsy import (
    Budget,
    CallContext,
    Chunk,
    Idempotency,
    Logging,
    Pause,
    Progress,
    Registry,
    RunEnv,
    ToolError,
    Truncation,
    Yield,
    tool,
)


@pytest.fixture
def ticket():
    numbers = itertools.count(1)

    @tool(idempotent=True)
    def ticket(a=0, b=0):
        yield Progress(0)
        yield Chunk(str(next(numbers)), mime="text/html")

    return ticket


def giving(value):
    return tool(lambda: value, name="give")


def test_the_first_is_outermost_and_sees_inner_failures_as_chunks(session_of):
    async def outer(env, proceed):
        async for chunk in proceed():
            yield f"outer saw {chunk.error.code}"

    session = session_of(giving(1), middleware=[outer, Budget(0)])
    assert session.call("give").decode(str) == "outer saw BUDGET_EXCEEDED"


def test_middleware_can_retry(session_of):
    failures = [TimeoutError()]

    def flaky():
        if failures:
            raise failures.pop()
        return "ok"

    async def retry(env, proceed):
        try:
            async for chunk in proceed():
                yield chunk
        except ToolError:
            async for chunk in proceed():
                yield chunk

    assert session_of(flaky, middleware=[retry]).call("flaky").decode(str) == "ok"


@pytest.mark.parametrize("make", [str, lambda text: [text], Yield, lambda text: ToolError(text, code="MINE")])
def test_truncation_leaves_no_full_copy(session_of, make):
    outcome = session_of(giving(make("é" * 500)), middleware=[Truncation(40)]).call("give")
    (chunk,) = outcome.chunks
    assert (chunk.mime, len(chunk.data) <= 40, chunk.text.endswith("[truncated]")) == (
        "text/plain",
        True,
        True,
    )
    assert "é" * 20 not in repr(outcome)
    assert outcome.error is None or outcome.error.code == "MINE"


@pytest.mark.parametrize("chunk", [Chunk(b"x" * 99, mime="image/png"), Chunk.of([1])])
def test_truncation_spares_binary_and_short_chunks(session_of, chunk):
    assert session_of(giving(chunk), middleware=[Truncation(9)]).call("give").chunks == (chunk,)


def test_a_budget_refuses_before_the_handler_and_can_be_topped_up(session_of, ticket):
    budget = Budget(3, cost=lambda env: env.arguments["a"])
    session = session_of(ticket, middleware=[budget])
    assert session.call("ticket", {"a": 2}).decode(int) == 1
    error = session.call("ticket", {"a": 2}).error
    assert (error.code, error.retryable, budget.remaining) == ("BUDGET_EXCEEDED", True, 1)
    budget.add(1)
    assert session.call("ticket", {"a": 2}).decode(int) == 2
    with pytest.raises(ToolError):
        session.call("ticket", {"a": -5})
    assert budget.remaining == 0


@pytest.mark.parametrize("kind", [Budget, Idempotency, Truncation])
def test_negative_limits_are_refused(kind):
    with pytest.raises(UsageError):
        kind(-1)


def test_a_repeat_in_any_key_order_is_answered_from_memory(ticket):
    registry = Registry([ticket], middleware=[Idempotency()])
    registry.session().call("ticket", {"a": 1, "b": 2})
    assert registry.session().call("ticket", '{"b": 2, "a": 1}').chunks == (Chunk("1", mime="text/html"),)


@pytest.mark.parametrize(
    "difference",
    [
        {"arguments": {"a": 1}},
        {"attachments": [Chunk("file")]},
        {"context": CallContext(subject="ada")},
        {"context": CallContext(scope={"tenant": 1})},
    ],
)
def test_different_calls_are_kept_apart(session_of, ticket, difference):
    session = session_of(ticket, middleware=[Idempotency()])
    assert [session.call("ticket", **options).decode(int) for options in [{}, difference] * 2] == [1, 2, 1, 2]


def test_a_subject_that_changes_in_place_is_another_subject(session_of, ticket):
    session, user = session_of(ticket, middleware=[Idempotency()]), {"name": "ada"}
    session.call("ticket", context=CallContext(user))
    user["name"] = "bob"
    assert session.call("ticket", context=CallContext(user)).decode(int) == 2


def test_a_remembered_answer_still_meets_the_policy(session_of, raises_code, ticket):
    verdicts = iter([True, False])
    session = session_of(ticket, middleware=[Idempotency()], policies=[lambda env: next(verdicts)])
    session.call("ticket")
    with raises_code("POLICY_DENIED"):
        session.call("ticket")


def test_a_tool_that_sees_its_session_runs_in_each():
    @tool(idempotent=True)
    def mark(env: RunEnv):
        env.state["marked"] = True

    registry = Registry([mark], middleware=[Idempotency()])
    for session in (registry.session(), registry.session()):
        session.call("mark")
        assert session.state == {"marked": True}


def test_only_successes_of_idempotent_tools_are_remembered(session_of, ticket):
    answers = iter([ToolError("Not yet."), Pause("Wait."), "done"])
    slow = tool(lambda: next(answers), name="slow", idempotent=True)
    session = session_of(slow, ticket.replace(idempotent=False), middleware=[Idempotency()])
    assert [session.call("slow").chunks[0].text for _ in range(4)] == ["Not yet.", "", "done", "done"]
    assert [session.call("ticket").decode(int) for _ in range(2)] == [1, 2]


def test_the_least_recently_used_answer_goes_first(session_of, ticket):
    session = session_of(ticket, middleware=[Idempotency(2)])
    assert [session.call("ticket", {"a": a}).decode(int) for a in "xyxzxy"] == [1, 2, 1, 3, 1, 4]


@pytest.mark.parametrize(
    ("value", "level", "ending"),
    [
        ("hunter2", logging.INFO, "ok"),
        (Pause("hunter2"), logging.INFO, "pause"),
        (ToolError("hunter2"), logging.WARNING, "TOOL_FAILED"),
        (ToolError("hunter2", code="INTERNAL"), logging.ERROR, "INTERNAL"),
    ],
)
def test_logging_gives_the_ending_and_no_content(session_of, caplog, value, level, ending):
    session = session_of(tool(lambda password: value, name="login"), middleware=[Logging()])
    with caplog.at_level(logging.INFO, "agentcell.toolsy"), contextlib.suppress(ToolError):
        session.call("login", {"password": "hunter2"}, id="c1")
    (record,) = caplog.records
    assert (record.levelno, record.message.partition(" in ")[0]) == (level, f"login (call c1): {ending}")
    assert "hunter2" not in caplog.text
