import pytest

from agentcell.agents.batch import retries
from fake_rows import answering, reply_to, replying, row_of, rows_of


@pytest.fixture
def each(request):
    """Has the test's `model` or `fake_model` reply to every request with a function of its row."""
    model = request.getfixturevalue("model" if "model" in request.fixturenames else "fake_model")
    return lambda reply: model.script(*[lambda asked: reply(row_of(asked.text))] * 200)


@pytest.fixture
def sent():
    """The rows that reached a `fake` agent's provider, in order."""
    return []


@pytest.fixture
def fake(make, sent, monkeypatch):
    """Makes Agents whose answers are a function of the row, and which hardly pause after a refusal."""
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.001)

    def fake(answer=lambda row: row, **options):
        def noting(row):
            sent.append(row)
            return answer(row)

        return make(answering(noting), boundary="host", **options)

    return fake


@pytest.fixture
def quick(make, sent, monkeypatch):
    """Like `fake`, but with no process, and for shared requests too. `sent` gets each request's rows."""
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.001)

    def quick(answer=lambda row: row, usage=None, **options):
        def reply(prompt, _host):
            sent.append([*rows_of(prompt.text).values()] or [row_of(prompt.text)])
            return reply_to(prompt.text, answer)

        return make(replying(reply, usage), **options)

    return quick
