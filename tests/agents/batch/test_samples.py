"""`sample=`: a random trial, and its estimate for the whole table."""

import genai_prices
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from scipy.stats import kstest

from agentcell import MapError, Usage
from agentcell.agents.batch import tally
from fake_rows import reply_to, replying

TABLE = pd.DataFrame({"n": range(1000)}, index=[f"t{n}" for n in range(1000)])


def number(row):
    return row["n"]


def test_a_sample_is_random_repeatable_and_reused_by_larger_ones(quick, sent):
    agent = quick(number)
    small, large = (
        agent.map("Go.", TABLE, output=int, sample=size, rows_per_request=50) for size in (20, 200)
    )
    assert small.values == sorted(set(small.values))
    assert small.values[:3] == [35, 40, 169]  # Other draws would make users pay for their trials again.
    assert kstest(large.values, "uniform", (0, 1000)).pvalue > 0.05
    assert large.progress.reused == 20
    assert agent.map("Go.", TABLE, output=int, rows_per_request=400).progress.reused == 200
    assert sorted(row["n"] for request in sent for row in request) == list(range(1000))


def test_a_sample_stands_on_the_index_of_its_rows(quick):
    agent, options = quick(number), {"output": int, "sample": 5, "limit": 100}
    frame = agent.map("Go.", TABLE, **options).to_frame()
    assert list(frame.index) == [f"t{n}" for n in frame["answer"]]
    assert frame["n"].max() < 100
    of_a_list = agent.map("Go.", TABLE.to_dict("records"), **options)
    assert list(of_a_list.to_frame().index) == list(of_a_list.to_series().index) == list(frame["n"])
    assert agent.map("Go.", pl.DataFrame({"n": range(1000)}), **options).to_frame()["n"].to_list() == list(
        frame["n"]
    )
    assert len(agent.map("Go.", TABLE[:3], **options)) == 3


@pytest.mark.parametrize("rows_per_request", [1, 10])
def test_the_estimate_is_what_the_whole_table_then_takes(quick, rows_per_request):
    agent = quick(number, Usage(900, 50, 400), store=None, model="openai:gpt-4o-mini")
    options = {"output": int, "limit": 200, "rows_per_request": rows_per_request}
    estimate, whole = (
        agent.map("Go.", TABLE, sample=20, **options).estimate,
        agent.map("Go.", TABLE, **options),
    )

    usage = genai_prices.Usage(input_tokens=900, output_tokens=50, cache_read_tokens=400)
    price = genai_prices.calc_price(usage, "gpt-4o-mini", provider_id="openai").total_price
    assert (estimate.rows, estimate.measured, estimate.tokens) == (200, 20, whole.progress.tokens)
    assert estimate.cost == pytest.approx(float(price) * 200 / rows_per_request)
    assert str(estimate).startswith("Estimate for all 200 rows, from 20 sent: about ")
    assert str(estimate).endswith("(at the list price of gpt-4o-mini).")
    assert whole.estimate is None


def test_the_time_leaves_out_the_providers_start(make, monkeypatch):
    class Clock:
        now = 1.0

        def monotonic(self):
            return self.now

    def reply(prompt, _host):
        clock.now += 30 if clock.now == 1 else 2
        return reply_to(prompt.text, str)

    monkeypatch.setattr(tally, "time", clock := Clock())
    agent = make(replying(reply))
    assert agent.map("Go.", TABLE, sample=4, concurrency=1).estimate.seconds == 2000
    assert agent.map("Go.", TABLE, sample=4, concurrency=10).estimate.seconds == 200
    photos = [Image.new("L", (1, 1))] * 100  # Each goes alone.
    assert (
        make(replying(reply), store=None)
        .map("Go.", photos, sample=4, concurrency=1, rows_per_request=20)
        .estimate.seconds
        == 200
    )


@pytest.mark.parametrize(
    ("name", "usage", "cost", "pricing"),
    [
        ("claude-haiku-4-5", Usage(1000, 100), 1.5, "list price of claude-haiku-4-5"),
        ("claude-haiku-4-5", Usage(1000, 100, cost=0.25), 250, "that the provider reported"),
        ("ollama:deepseek-r1", Usage(1000, 100), None, "no price is known for ollama:deepseek-r1"),
        (None, Usage(1000, 100), None, "name the model"),
        ("claude-haiku-4-5", Usage(), None, "reports no tokens"),
    ],
)
def test_a_price_says_where_it_is_from_and_is_never_made_up(quick, name, usage, cost, pricing):
    estimate = quick(number, usage).map("Go.", TABLE, sample=2, model=name).estimate
    assert estimate.cost == pytest.approx(cost)
    assert pricing in str(estimate)
    assert ("$" in str(estimate), "0 tokens" in str(estimate)) == (bool(cost), bool(usage.input_tokens))


def test_a_sample_that_is_run_again_keeps_its_estimate(quick, sent):
    first, again, larger = (quick(number).map("Go.", TABLE, sample=size) for size in (10, 10, 11))
    assert len(sent) == 11
    assert first.estimate == again.estimate == larger.estimate
    assert str(first.estimate) in repr(again)
    assert str(first.estimate) in again._repr_html_()


def test_another_table_of_the_same_length_has_its_own_estimate(quick):
    def tokens(rows, usage, sample):
        return quick(str, usage).map("Go.", rows, sample=sample).estimate.tokens

    subjects, bodies = range(50), [*range(100, 149), object()]
    assert [tokens(subjects, Usage(10), 4), tokens(bodies, Usage(900), 2)] == [500, 45_000]
    assert tokens(subjects, Usage(1), 4) == 500


def test_there_is_no_estimate_without_a_measurement(quick):
    agent = quick(number)
    agent.map("Go.", TABLE, limit=5)
    assert "There is no estimate" in repr(agent.map("Go.", TABLE, limit=5, sample=2))
    with pytest.raises(MapError) as caught:
        agent.map("Go.", TABLE, sample=9, token_budget=5, concurrency=1)
    assert caught.value.result.estimate is None
