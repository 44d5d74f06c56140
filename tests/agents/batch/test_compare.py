"""`MapResult.compare`, whose figures are checked against scikit-learn and statsmodels."""

import datetime as dt
import enum
import math
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel
from sklearn.metrics import accuracy_score, confusion_matrix
from statsmodels.stats.proportion import proportion_confint

from agentcell import MapError, UsageError
from agentcell.driver import ProviderError
from support import cases


class Topic(enum.Enum):
    BILLING = "billing"
    BUG = "bug"
    OTHER = "other"


class Label(BaseModel):
    topic: Topic
    urgent: bool


def as_told(row):
    if row["say"] == "fail":
        raise ProviderError("It failed.")
    return {"topic": row["say"], "urgent": row["n"] % 2 == 0}


@pytest.fixture
def echo(quick):
    """Gives the result of a batch whose answers are its rows."""
    agent = quick()
    return lambda rows, output=int, **options: agent.map(
        "Echo.", rows, output=output, rows_per_request=50, **options
    )


@pytest.mark.parametrize("seed", range(cases(5)))
def test_the_figures_are_those_of_scikit_learn_and_statsmodels(quick, seed):
    draw, topics = random.Random(seed), [topic.value for topic in Topic]
    table = pd.DataFrame({"n": range(60)}, index=draw.sample(range(1000), 60))
    table["say"] = draw.choices([*topics, "fail"], [9, 5, 2, 1], k=60)
    table["topic"] = [
        draw.choice([say, say, None, *topics]) if say != "fail" else "bug" for say in table["say"]
    ]
    table["urgent"] = pd.array(draw.choices([True, False, None], k=60), "boolean")
    size = draw.choice([None, 25])
    result = quick(as_told).map("Go.", table[["n", "say"]], output=Label, sample=size, rows_per_request=4)
    truth = table.sample(50, random_state=seed)
    comparison = result.compare(truth)

    asked = table.loc[result.to_frame().index]
    for field, answers in (("topic", asked["say"]), ("urgent", asked["n"] % 2 == 0)):
        labels = truth[field].reindex(asked.index)
        both = labels.notna() & (asked["say"] != "fail")
        known, given = labels[both].tolist(), answers[both].tolist()
        figures, hits = comparison[field], accuracy_score(known, given, normalize=False)
        assert (figures.compared, figures.agreed) == (both.sum(), hits)
        assert (figures.unlabelled, figures.unanswered) == (
            labels.isna().sum(),
            (labels.notna() & ~both).sum(),
        )
        assert figures.accuracy == pytest.approx(accuracy_score(known, given))
        assert figures.interval == pytest.approx(proportion_confint(hits, len(known), method="wilson"))
        assert figures.confusion.to_numpy().tolist() == confusion_matrix(known, given).tolist()
        assert list(figures.confusion.index) == list(figures.confusion.columns) == sorted({*known, *given})
        differing = comparison.differences.query("field == @field")
        assert list(differing.index) == list(labels[both].index[np.not_equal(known, given)])
        assert differing["truth"].tolist() == labels[differing.index].tolist()
        assert differing["position"].tolist() == table["n"][differing.index].tolist()
        assert comparison.to_frame().loc[field, ["low", "high"]].tolist() == list(figures.interval)


@pytest.mark.parametrize("agreed", [0, 1, 7])
def test_the_interval_holds_at_the_ends(echo, agreed):
    figures = echo(range(7)).compare([n if n < agreed else -1 for n in range(7)])["answer"]
    assert figures.interval == pytest.approx(proportion_confint(agreed, 7, method="wilson"))


NUMBERS = list(range(100, 120))
SHUFFLED = pd.Series(NUMBERS).sample(frac=1, random_state=0)
REPEATING = pd.Series(NUMBERS, ["a", "b"] * 10)
LEVELS = pd.Series(NUMBERS, pd.MultiIndex.from_product([range(4), list("vwxyz")]))


@pytest.mark.parametrize("options", [{}, {"sample": 6}, {"limit": 6}, {"limit": 12, "sample": 6}], ids=str)
@pytest.mark.parametrize(
    ("rows", "truth"),
    [
        (NUMBERS, NUMBERS),
        (NUMBERS, np.array(NUMBERS, float)),
        (NUMBERS, pd.DataFrame({"gold": NUMBERS}, range(50, 70))),
        (pl.Series(NUMBERS), pl.DataFrame({"answer": NUMBERS, "other": 0})),
        (SHUFFLED, SHUFFLED.sort_index()),
        (SHUFFLED, SHUFFLED.tolist()),
        (REPEATING, REPEATING),
        (LEVELS, LEVELS[::-1]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_label_meets_its_own_row(echo, rows, truth, options):
    result = echo(rows, **options)
    for labels in (truth, result.values, result.to_series(), echo(rows)):
        figures = result.compare(labels)["answer"]
        assert (figures.compared, figures.agreed) == (len(result), len(result))


@pytest.mark.parametrize(
    ("rows", "options", "truth", "message"),
    [
        (NUMBERS, {}, NUMBERS[1:], "19 labels for 20 rows"),
        (NUMBERS, {}, SHUFFLED, "is shuffled"),
        (NUMBERS, {}, dict(enumerate(NUMBERS)), "not a dict"),
        (NUMBERS, {}, list(map(str, NUMBERS)), "are like '100', and its answers like 100"),
        (NUMBERS, {}, [object()] * 20, "no value that an answer could have"),
        (NUMBERS, {}, pd.DataFrame({"a": NUMBERS, "b": NUMBERS}), "none of the answers' fields"),
        (REPEATING, {}, REPEATING.sort_index(), "repeat values"),
        (SHUFFLED, {}, pd.Series([1], ["x"]), "No row has a label"),
        (SHUFFLED[:10], {}, SHUFFLED[:10].reset_index(drop=True), "numbered from 0"),
        (pd.Series(NUMBERS), {"sample": 9}, pd.Series(NUMBERS[:9]), "numbered from 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_match_that_is_in_doubt_is_refused(echo, rows, options, truth, message):
    with pytest.raises(UsageError, match=message):
        echo(rows, **options).compare(truth)


def test_two_results_are_compared_where_both_have_an_answer(echo):
    figures = echo(SHUFFLED).compare(echo(SHUFFLED.sort_index(), sample=5))["answer"]
    assert (figures.compared, figures.agreed, figures.unlabelled) == (5, 5, 15)
    figures = echo([None, 1], int | None).compare(echo([None, 2], int | None))["answer"]
    assert (figures.compared, figures.agreed) == (2, 1)
    with pytest.raises(UsageError, match="stands elsewhere"):
        echo(NUMBERS).compare(echo(NUMBERS[::-1]))
    with pytest.raises(UsageError, match="same table"):
        echo(NUMBERS).compare(echo(NUMBERS[1:]))


@pytest.mark.parametrize(
    ("output", "answer", "same", "other"),
    [
        (Topic, "bug", "bug", Topic.OTHER),
        (bool, True, np.int8(1), False),
        (None, "Yes\n", "Yes", "yes"),
        (Decimal, "0.10", 0.1, 0.11),
        (dt.date, "2024-05-01", pd.Timestamp("2024-05-01"), pd.Timestamp("2024-05-01 12:00")),
        (list[int], [1, 2], np.array([1.0, 2.0]), (2, 1)),
        (set[str], ["b", "a"], {"a", "b"}, {"a"}),
    ],
)
def test_values_agree_whichever_library_holds_them(quick, output, answer, same, other):
    result = quick(lambda _: answer).map("Go.", range(4), output=output, rows_per_request=4)
    comparison = result.compare([same, other, math.nan, pd.NaT])
    assert (comparison["answer"].agreed, comparison["answer"].unlabelled) == (1, 2)
    assert list(comparison.differences.index) == [1]


def test_labels_may_be_records_or_one_named_column_and_polars_gets_polars(quick):
    table = pl.DataFrame({"n": [0, 1, 2], "say": ["bug", "other", "fail"]})
    result = quick(as_told).map("Go.", table, output=Label)
    comparison = result.compare([Label(topic="bug", urgent=False), {"topic": "bug"}, {"urgent": True}])
    assert repr(comparison).splitlines() == [
        "topic: 50.0% agree (95% interval 9.5% to 90.5%), 1 of 2 rows, 1 with no label",
        "urgent: 0.0% agree (95% interval 0.0% to 79.3%), 0 of 1 rows, 1 with no answer, 1 with no label",
    ]
    assert comparison["topic"].confusion.rows() == [("bug", 1, 1), ("other", 0, 0)]
    assert comparison.differences.select("position", "field", "truth").rows() == [
        (0, "urgent", "false"),
        (1, "topic", "bug"),
    ]
    assert comparison.to_frame()["compared"].to_list() == [2, 1]
    assert list(result.compare(pl.Series("urgent", [True] * 3))) == ["urgent"]
    assert result.compare(result).differences.is_empty()
    with pytest.raises(UsageError, match=r"fields \(topic, urgent\)"):
        result.compare(["bug"] * 3)


def test_rows_that_never_ran_count_for_nothing(quick):
    with pytest.raises(MapError) as caught:
        quick().map("Go.", [1, 2], output=int, token_budget=0)
    comparison = caught.value.result.compare([1, 2])
    assert repr(comparison) == "answer: 0 of 0 rows, 2 with no answer"
    assert math.isnan(comparison["answer"].accuracy)
    assert comparison["answer"].confusion.empty


def test_lists_or_records_against_texts_are_no_accuracy_of_zero(echo):
    record = {"topic": "bug", "urgent": True}
    for answers in (echo([["bug"]], list[str]), echo([record], Label | None)):
        with pytest.raises(UsageError, match="are like 'bug'"):
            answers.compare(["bug"])
    differences = echo([["a"], ["b"]], list[str]).compare(['["a"]', '["c"]']).differences
    assert list(differences["answer"]) == ['["b"]']
    assert echo(pl.DataFrame({"a": [1]}), dict).compare([{"a": 2}]).differences["truth"].to_list() == [
        '{"a": 2}'
    ]


def test_a_moment_is_the_same_in_any_time_zone(echo):
    moments = ["2024-01-01T10:00:00+01:00", "2024-07-01T10:00:00+02:00"]
    assert echo(moments, dt.datetime).compare(pd.to_datetime(moments, utc=True))["answer"].agreed == 2
