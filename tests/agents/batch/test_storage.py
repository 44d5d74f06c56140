"""Answers are stored by content, so that a batch goes on where it stopped."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from typing import Annotated

import pandas as pd
import polars as pl
import pytest
from pydantic import AfterValidator

from agentcell import CredentialError, MapError, SQLStore, StoreError, cli
from agentcell.agents.batch.reuse import answer_cache
from agentcell.agents.providers import default_store
from agentcell.testing import Hold, ScriptedModel
from fake_provider import FakeChat
from fake_rows import answering, row_of
from support import ROOT


def test_only_what_is_missing_is_sent(fake, sent):
    agent = fake()
    agent.map("Go.", pd.DataFrame({"n": [1, 2, 3]}), limit=2)
    sent.clear()
    answers = agent.map("Go.", pd.DataFrame({"n": [None, 2, 1, 3]}, index=list("wxyz")), concurrency=1)
    assert sent == [{"n": None}, {"n": 3}]
    assert (answers.progress.reused, answers.usage.input_tokens) == (2, 14)
    assert agent.map("Go.", pl.DataFrame({"n": [None, 2, 1, 3]}), token_budget=0).values == answers.values


def test_any_change_of_the_question_asks_again(make, fake, sent):
    agent = fake()
    calls = [{}, {"output": int}, {"model": "other"}, {"instructions": "Be brief."}, {"tools": True}]
    for options in calls * 2:
        agent.map("Go.", [1], **options)
    agent.map("Go on.", [1])
    assert len(sent) == len(calls) + 1

    other = answering(lambda row: "Another provider's.")
    type(other).spec = replace(other.spec, name="other")
    assert make(other).map("Go.", [1]).values == ["Another provider's."]


def test_a_scripted_answer_never_stands_in_for_a_real_one(make, fake_model):
    fake_model.script("Scripted.")
    make().map("Go.", [1])
    with ScriptedModel() as another:
        assert make(another.driver(FakeChat())).map("Go.", [1]).values == ["Scripted."]
    with pytest.raises(CredentialError):
        make(FakeChat(credentials=None)).map("Go.", [1])


def test_without_a_store_nothing_is_kept(fake, sent, home):
    agent = fake(store=None)
    for _ in range(2):
        agent.map("Go.", [1, 1])
    assert sent == [1] * 4
    assert not list(home.rglob("*.db"))


def test_equal_rows_are_asked_about_once(fake, sent):
    answers = fake(lambda row: [row]).map("Go.", [1, 1, 2] * 400, output=list[int], concurrency=2)
    assert sorted(sent) == [1, 2]
    assert answers.values == [[1], [1], [2]] * 400
    assert answers.values[0] is not answers.values[1]


def test_reuse_false_replaces_what_is_stored(fake):
    fake(lambda row: "Old.").map("Go.", [1])
    assert fake(lambda row: "New.").map("Go.", [1], reuse=False).values == ["New."]
    assert fake().map("Go.", [1]).values == ["New."]


def test_an_answer_that_is_damaged_or_no_longer_valid_is_asked_again(fake, sent, tmp_path):
    def even(number):
        assert number % 2 == 0
        return number

    fake().map("Go.", [1, 2], output=int)
    strict = Annotated[int, AfterValidator(even)]
    assert fake(lambda row: 10).map("Go.", [1, 2], output=strict).values == [10, 2]
    with closing(sqlite3.connect(tmp_path / "state" / "threads.db")) as db, db:
        db.execute("UPDATE agentcell_answers SET body = x'00'")
    assert fake(lambda row: 20).map("Go.", [1, 2], output=int).values == [20, 20]


def test_forgotten_answers_are_asked_again(fake, sent, capsys):
    agent = fake(store=default_store())
    agent.map("Go.", [1, 2])
    cli.execute(["forget", "--older-than", "0d"])
    assert "Forgot the stored answers of 2 rows." in capsys.readouterr().out
    agent.map("Go.", [1, 2])
    assert len(sent) == 4


def test_a_killed_process_loses_no_finished_row(make, fake_model, each, tmp_path):
    hold = Hold()
    each(lambda row: hold if row == 2 else f"Row {row}.")
    program = f"""
from agentcell import Agent, SQLStore
from fake_provider import FakeChat
driver = FakeChat(base_url={fake_model.url!r})
Agent(driver, store=SQLStore("state/threads.db")).map("Go.", range(4), concurrency=1)
"""
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=env) as process:
        hold.wait_until_reached()
        process.kill()
    each(lambda row: f"Row {row}.")
    assert make().map("Go.", range(4), concurrency=1).values == [f"Row {row}." for row in range(4)]
    assert [row_of(request.text) for request in fake_model.requests] == [0, 1, 2, 2, 3]


def test_a_store_that_cannot_be_opened_costs_nothing(fake, sent, tmp_path):
    with pytest.raises(StoreError):
        fake(store=SQLStore(tmp_path)).map("Go.", [1], reuse=False)
    assert sent == []


def test_a_store_that_stays_away_ends_the_batch_with_its_answers(fake, tmp_path, monkeypatch):
    def answer(row):
        if row == 1:
            (tmp_path / "state" / "threads.db").write_bytes(b"No longer a database." * 100)
        return row

    monkeypatch.setattr(answer_cache, "PATIENCE_SECONDS", 0.1)
    with pytest.raises(MapError, match=r"2 of 4 rows have an answer\.$") as caught:
        fake(answer).map("Go.", range(4), concurrency=1)
    assert isinstance(caught.value.__cause__, StoreError)
    assert caught.value.result.values == ["0", "1", None, None]
