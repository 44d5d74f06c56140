"""Concurrency, back-off, giving up, the budget and progress."""

import itertools
from collections import Counter

import anyio
import pytest

from agentcell import CredentialError, MapError, MapProgress, Usage
from agentcell.agents.batch import retries
from agentcell.driver import ProviderError
from fake_rows import replying, row_of


def failing(reason, when=lambda row: True):
    def answer(row):
        if when(row):
            raise ProviderError("It failed.", reason)
        return str(row)

    return answer


def test_concurrency_is_reached_and_never_passed(fake):
    inside, counts, full = set(), [], anyio.Event()

    async def answer(row):
        inside.add(row)
        counts.append(len(inside))
        if len(inside) == 3:
            full.set()
        await full.wait()
        await anyio.sleep(0.001 * (row % 3))
        inside.remove(row)
        return row

    assert fake(answer).map("Go.", range(40), output=int, concurrency=3).values == list(range(40))
    assert max(counts) == 3


def test_a_model_that_bears_one_row_at_a_time_answers_them_all(fake, sent):
    inside = set()

    async def answer(row):
        if inside:
            raise ProviderError("Too many.", "rate_limited")
        inside.add(row)
        await anyio.sleep(0.01)
        inside.remove(row)
        return row

    answers = fake(answer, store=None).map("Go.", range(20), output=int, concurrency=4)
    assert answers.values == list(range(20))
    assert answers.usage.output_tokens == 3 * len(sent)


@pytest.mark.parametrize(
    ("reason", "tries"), [("rate_limited", 7), ("provider_crash", 2), ("agent_error", 1)]
)
def test_a_row_is_tried_again_only_where_that_can_help(fake, sent, reason, tries):
    answers = fake(failing(reason, lambda row: row == 1)).map("Go.", range(3), concurrency=1)
    assert Counter(sent) == {0: 1, 1: tries, 2: 1}
    assert (answers.values, answers.errors[1].reason) == (["0", None, "2"], reason)


@pytest.mark.parametrize("reason", ["rate_limited", "agent_error"])
def test_rows_that_all_fail_alike_end_the_batch(fake, reason):
    with pytest.raises(MapError, match="It failed") as caught:
        fake(failing(reason)).map("Go.", range(1000), concurrency=1)
    assert caught.value.reason == caught.value.__cause__.reason == reason
    assert list(caught.value.result.errors) == [0, 1, 2, 3, 4]
    assert caught.value.result.to_frame()["error"].iloc[-1] == "Not run."


def test_a_key_that_is_revoked_midway_ends_the_batch(fake):
    with pytest.raises(MapError, match=r"3 of 1,000 rows have an answer\. Run it again"):
        fake(failing("unauthorized", lambda row: row > 2)).map("Go.", range(1000), concurrency=1)


def test_a_bad_key_is_raised_even_for_one_row(fake):
    with pytest.raises(MapError, match="was refused"):
        fake(failing("unauthorized")).map("Go.", [1])


def test_quick_failures_do_not_outrun_a_slow_answer(fake, sent):
    refused = anyio.Event()

    async def answer(row):
        if row == 0:
            await refused.wait()
            await anyio.sleep(0.1)
        elif row < 8:
            if row == 5:
                refused.set()
            raise ProviderError("Too long.")
        return row

    answers = fake(answer).map("Go.", range(10), concurrency=2)
    assert list(answers.errors) == list(range(1, 8))


def test_rows_that_failed_before_do_not_hold_up_an_added_one(fake):
    agent = fake(failing("agent_error", lambda row: 0 < row < 7))
    agent.map("Go.", range(7), concurrency=1)
    assert agent.map("Go.", range(8), concurrency=1).values[-1] == "7"


def test_120_scattered_rows_that_always_fail_do_not_hold_up_20_added_ones(quick):
    agent = quick(failing("agent_error", lambda row: row % 4 == 0 and row < 480))
    agent.map("Go.", [row for row in range(480) if row % 4], rows_per_request=360)
    answers = agent.map("Go.", range(500))
    assert answers.values[480:] == list(map(str, range(480, 500)))
    assert (answers.progress.reused, answers.progress.failed) == (360, 120)


@pytest.fixture
def impatient(monkeypatch):
    """Ten failures in succession count as a hundred."""
    monkeypatch.setattr(retries, "_MANY", 10)


@pytest.mark.parametrize(
    ("bad", "reason", "options"),
    [
        (range(1, 48, 2), "agent_error", {"tools": True, "rows_per_request": 7}),
        (range(1, 48, 4), "provider_crash", {}),
        (range(10, 34), "timeout", {}),
        (range(24), "agent_error", {}),
        (range(24), "agent_error", {"tools": True}),
    ],
    ids=[
        "scattered, with tools",
        "crashing the provider",
        "in a block",
        "at the top",
        "at the top, with tools",
    ],
)
def test_rows_that_always_fail_keep_no_other_row_from_its_answer(quick, impatient, bad, reason, options):
    agent = quick(failing(reason, bad.__contains__))
    assert list(agent.map("Go.", range(48), concurrency=2, **options).errors) == list(bad)
    longer = [*range(40), 100, 101, *range(40, 48)]
    answers = agent.map("Go.", longer, concurrency=2, **options)
    assert answers.values == [None if row in bad else str(row) for row in longer]


def test_a_service_that_begins_to_refuse_every_row_still_ends_the_batch(quick, impatient, sent):
    agent = quick(failing("agent_error", lambda row: len(sent) > 3))
    with pytest.raises(MapError, match=r"fail alike.*3 of 1,000 rows"):
        agent.map("Go.", range(1000), concurrency=1)
    assert sent == [[row] for row in [*range(13), 2]]


@pytest.mark.parametrize("count", [6, 30])
def test_with_tools_and_no_answer_yet_the_last_row_decides_and_is_sent_once(quick, sent, count):
    options = {"tools": True, "concurrency": 1}
    answers = quick(failing("agent_error", lambda row: row < 5)).map("Go.", range(count), **options)
    assert (answers.progress.answered, sorted(sent)) == (count - 5, [[row] for row in range(count)])
    sent.clear()
    with pytest.raises(MapError, match="fail alike"):
        quick(failing("agent_error", lambda row: True)).map("Again.", range(30), **options)
    assert sent == [[row] for row in [*range(5), 29]]


def test_the_control_row_cannot_use_a_tool_again(make, impatient):
    async def reply(prompt, host):
        if row_of(prompt.text) != 0:
            raise ProviderError("It failed.")
        return (await host.call_tool("refund", {})).parts[0].text

    def refund() -> str:
        """Pay back."""
        refunds.append(1)
        return "Paid."

    refunds = []
    answers = make(replying(reply), tools=[refund]).map("Go.", range(15), tools=True, concurrency=1)
    assert (answers.values[0], len(answers.errors), refunds) == ("Paid.", 14, [1])


@pytest.mark.parametrize(
    ("options", "advice", "then"),
    [
        ({"token_budget": 15}, "Run it again to send only the others.$", {"token_budget": 15}),
        ({"token_budget": 15, "reuse": False}, "sends every row again. Without that, it sends only", {}),
        ({"token_budget": 0}, "Run it again with a budget to send only the others.$", {"token_budget": 99}),
    ],
)
def test_following_the_advice_sends_no_answered_row_again(quick, sent, options, advice, then):
    agent = quick()
    agent.map("Go.", [0])
    with pytest.raises(MapError, match=advice) as caught:
        agent.map("Go.", range(4), concurrency=1, **options)
    sent.clear()
    agent.map("Go.", range(4), concurrency=1, **then)
    assert sent == [[row] for row in caught.value.result.missing]


def test_a_slow_row_times_out_alone(fake):
    agent = fake(lambda row: anyio.sleep_forever())
    assert agent.map("Go.", [1], timeout=0.05).errors[0].reason == "timeout"


def test_a_missing_credential_is_raised_as_itself(make):
    with pytest.raises(CredentialError):
        make("claude").map("Go.", range(20))


def test_no_row_begins_once_the_budget_is_spent(fake, sent):
    agent = fake()
    with pytest.raises(MapError, match=r"budget of 25 tokens is spent\. 3 of 5 rows") as caught:
        agent.map("Go.", range(5), token_budget=25, concurrency=1)
    assert (caught.value.reason, caught.value.result.missing) == ("halted", [3, 4])
    assert len(agent.map("Go.", range(5), token_budget=15, concurrency=1)) == 5
    assert sent == [0, 1, 2, 3, 4]


def test_limit_takes_the_first_rows_of_even_an_endless_source(fake):
    assert fake().map("Go.", itertools.count(), limit=2).values == ["0", "1"]


def test_a_bar_is_drawn_only_when_asked_for(fake, capsys):
    agent = fake(failing("agent_error", lambda row: row == 3))
    agent.map("Go.", range(1))
    assert capsys.readouterr() == ("", "")
    agent.map("Go.", range(4), progress=True)
    last = capsys.readouterr().err.rpartition("\r")[2]
    assert last.startswith(f"[{'#' * 20}] 4/4 rows · 1 reused · 1 failed · ")
    assert last.rstrip(" \n").endswith(" · 30 tokens")


def test_rate_and_time_left_count_only_the_rows_that_were_sent():
    progress = MapProgress(
        total=2000, answered=1095, reused=1000, failed=5, seconds=50, usage=Usage(9000, 500)
    )
    assert (
        str(progress) == "1,100/2,000 rows · 1,000 reused · 5 failed · 2.0 rows/s · 9,500 tokens · 8 min left"
    )
