"""The targets of `Agent.map` on the `api` provider, beside a hand-written client and LOTUS's `sem_map`.

Usage: bench_map_api.py [bytes] [speed] [processor] [memory] [full-memory]. With no arguments it leaves out
only full-memory, which takes half an hour. It exits with 1 on a miss.
"""

import asyncio
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from subprocess import PIPE
from typing import Literal

import httpx2
import pandas as pd
import psutil
from measure import Row, milliseconds, race, report
from openai import AsyncOpenAI
from pydantic import BaseModel

from agentcell import Agent, SQLStore
from agentcell.testing import Hold, ScriptedModel
from agentcell_api import API
from fake_rows import reply_to

CONCURRENCY = 64
ROUNDS = 3
ROWS = 12 * CONCURRENCY
MODEL = "gpt-4o-mini"
PROMPT = "Classify this ticket."
URGENT_PROMPT = "Is it pressing?"
"""Its answers take no memory of their own."""
RELEASED_BYTES = 8124
"""What the release 7dd01a0 sent for such a row, through Claude Code."""
LOTUS = Path(sys.prefix, "peer-lotus", "bin", "python")
TICKET = "my card was charged twice and the export to CSV fails with an error since we changed our plan"


class Label(BaseModel):
    topic: Literal["billing", "bug", "other"]
    urgent: bool


def tickets(number, serial=count()):  # noqa: B008 - No ticket may come twice, or its answer would be reused.
    """Made-up texts of 130 characters."""
    return [f"{next(serial)} {' '.join(random.choices(TICKET.split(), k=60))}"[:130] for _ in range(number)]


def serve(pipe, seconds, sent):
    def reply(request):
        model.requests.clear()
        with sent.get_lock():
            sent.value += int(request.headers["content-length"])
        text = request.text
        label = True if URGENT_PROMPT in text else {"topic": "bug", "urgent": False}
        answer = reply_to(text, lambda _: label) if "<rows>" in text else label
        return [*[Hold(seconds)] * bool(seconds), json.dumps(answer)]

    with ScriptedModel(*[reply] * 10**6) as model:
        pipe.send(model.url)
        pipe.recv()


@contextmanager
def scripted_model(seconds):
    """One in a process of its own, so that it shares no interpreter. Gives its URL and its count of bytes."""
    context = multiprocessing.get_context("spawn")
    (ours, theirs), sent = context.Pipe(), context.Value("q")
    (process := context.Process(target=serve, args=(theirs, seconds, sent))).start()
    try:
        yield ours.recv(), sent
    finally:
        ours.send(None)
        process.join()


async def by_hand(url, texts):
    """What a user would write: the prompt, the row and the type's schema. It retries and stores nothing."""
    schema = Label.model_json_schema() | {"additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "Label", "schema": schema, "strict": True}}

    async def ask(text):
        messages = [{"role": "user", "content": f"{PROMPT}\n\n{json.dumps({'body': text})}"}]
        async with slots:
            body = {"model": MODEL, "messages": messages, "response_format": form}
            response = (await client.post(f"{url}/chat/completions", json=body)).raise_for_status()
        return Label.model_validate_json(response.json()["choices"][0]["message"]["content"])

    slots = asyncio.Semaphore(CONCURRENCY)
    async with httpx2.AsyncClient(timeout=60) as client:
        return await asyncio.gather(*map(ask, texts))


async def with_the_sdk(url, texts):
    """The same on OpenAI's own library, which `api` stands on too."""

    async def ask(text):
        messages = [{"role": "user", "content": f"{PROMPT}\n\n{json.dumps({'body': text})}"}]
        async with slots:
            reply = await client.chat.completions.parse(model=MODEL, messages=messages, response_format=Label)
        return reply.choices[0].message.parsed

    slots = asyncio.Semaphore(CONCURRENCY)
    async with AsyncOpenAI(base_url=url, api_key="made-up") as client:
        return await asyncio.gather(*map(ask, texts))


@contextmanager
def agent_at(url):
    with tempfile.TemporaryDirectory() as folder:
        store = SQLStore(Path(folder, "store.db"))
        with Agent(API(model=f"openai:{MODEL}", base_url=url), store=store) as agent:
            yield agent


@contextmanager
def contenders(url):
    """Functions that label texts and give the seconds: agentcell and the two clients."""

    def timed(label):
        def run(texts, **options):
            started = time.perf_counter()
            assert list(map(type, label(texts, **options))) == [Label] * len(texts)
            return time.perf_counter() - started

        return run

    def ours(texts, **options):
        table = pd.DataFrame({"body": texts})
        return agent.map(PROMPT, table, output=Label, concurrency=CONCURRENCY, **options).values

    with agent_at(url) as agent:
        plain = timed(lambda texts: asyncio.run(by_hand(url, texts)))
        everyone = timed(ours), plain, timed(lambda texts: asyncio.run(with_the_sdk(url, texts)))
        for each in everyone:
            each(tickets(2))
        yield everyone


@contextmanager
def lotus_at(url):
    """One more such function, for LOTUS in a process of its own."""

    def lotus(texts):
        print(json.dumps(texts), file=peer.stdin, flush=True)
        return next(float(line.split()[1]) for line in peer.stdout if line.startswith("seconds "))

    command = [LOTUS, Path(__file__).with_name("lotus_rows.py"), url, MODEL, str(CONCURRENCY)]
    offline = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHONPATH": ""}
    with subprocess.Popen(command, env=offline, stdin=PIPE, stdout=PIPE, text=True) as peer:
        lotus(tickets(2))
        yield lotus


def sizes():
    def bytes_a_row(contender, **options):
        before = sent.value
        contender(tickets(200), **options)
        return (sent.value - before) / 200

    with scripted_model(0) as (url, sent), contenders(url) as (ours, client, _), lotus_at(url) as lotus:
        alone, plain, peer = map(bytes_a_row, (ours, client, lotus))
        shared = bytes_a_row(ours, rows_per_request=20)
    yield Row("Sent for a row, one row a request", alone, "bytes", "the client", plain).ratio(most=1.3)
    yield Row("The same", alone, "bytes", "LOTUS, with no schema", peer)
    yield Row("Sent for a row, 20 rows a request", shared, "bytes", "the client", plain).ratio(most=0.5)
    row = Row("The same", shared, "bytes", "version 0.1", RELEASED_BYTES)
    yield row.cells(
        f"{RELEASED_BYTES / shared:.1f} times fewer", "at least 30", RELEASED_BYTES / shared >= 30
    )


def speed():
    def rate(contender, rows, **options):
        return lambda _: rows / contender(tickets(rows), **options)

    for seconds, words in ((1, "takes a second"), (0, "answers at once")):
        with scripted_model(seconds) as (url, _), contenders(url) as everyone, lotus_at(url) as peer:
            in_twenties = rate(everyone[0], 5 * ROWS, rows_per_request=20)
            ours, client, sdk, lotus, shared = race(
                ROUNDS, *(rate(each, ROWS) for each in (*everyone, peer)), in_twenties
            )
        yield Row(f"A model that {words}", ours, "rows/s", "the client", client).ratio(least=0.9)
        yield Row("The same", ours, "rows/s", "a client on OpenAI's library", sdk)
        yield Row("The same", ours, "rows/s", "LOTUS", lotus).ratio(least=1)
        yield Row("The same, 20 rows a request", shared, "rows/s", "the client", client)


def processor_time():
    def cost(contender):
        return lambda _: milliseconds(contender, tickets(256), clock=time.process_time) / 256

    with scripted_model(0) as (url, _), contenders(url) as everyone:
        ours, client, sdk = race(ROUNDS, *map(cost, everyone))
    yield Row("Processor time for a row", ours, "ms", "the client", client)
    yield Row("The same", ours, "ms", "a client on OpenAI's library", sdk)


def memory(rows_per_request):
    def peak(limit):
        """The process's largest size in megabytes, without the list of answers."""
        process, sizes = psutil.Process(), [0]

        def watch(_):
            sizes[0] = max(sizes[0], process.memory_info().rss)

        options = {"concurrency": CONCURRENCY, "rows_per_request": rows_per_request, "progress": watch}
        with agent_at(url) as agent:
            answers = agent.map(URGENT_PROMPT, table, output=bool, limit=limit, **options)
        assert answers.progress.answered == limit
        return (sizes[0] - sys.getsizeof(answers.values)) / 1e6

    table = pd.DataFrame({"body": tickets(100_000)})
    with scripted_model(0) as (url, _):
        little, much = peak(10_000), peak(100_000)
    measure = f"Memory for 100,000 rows, {rows_per_request} a request"
    yield Row(measure, much, "MB", "for 10,000", little).ratio(most=1.1)


PARTS = {
    "memory": lambda: memory(20),
    "bytes": sizes,
    "speed": speed,
    "processor": processor_time,
    "full-memory": lambda: memory(1),
}
"""Memory comes first, since a process does not shrink again."""

if __name__ == "__main__":
    sys.exit(report(row for name in sys.argv[1:] or list(PARTS)[:-1] for row in PARTS[name]()))
