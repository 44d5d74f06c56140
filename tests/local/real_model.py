"""The provider `api` on a real, small model in llama.cpp. Only `make test-local` runs this.

The model is weak, so the tests ask only what it can do. They print what happened.
"""

import os
import socket
import subprocess
import time
from contextlib import closing, suppress
from typing import Literal

import httpx2
import pandas as pd
import pytest
from pydantic import BaseModel

from agentcell import Agent
from agentcell_api import API
from kernels import Kernel
from support import eventually

LLAMA_SERVER, GGUF = os.environ["LLAMA_SERVER"], os.environ["GGUF"]
WINDOW = 8192
REVIEWS = {  # Written and labelled by a model.
    "positive": [
        "I love this kettle. It boils fast and looks great.",
        "Excellent headphones, with wonderful sound.",
        "The best purchase I have made this year.",
        "Works perfectly, and it arrived early.",
        "A beautiful lamp. I am very happy with it.",
        "Great value. I would buy it again.",
        "The shoes are comfortable and well made.",
        "Fantastic service and a superb product.",
        "My children adore this game.",
        "Easy to set up, and it runs like a dream.",
    ],
    "negative": [
        "It broke after two days. Terrible.",
        "Awful smell, and the lid leaks.",
        "The worst charger I have ever owned.",
        "It never worked, and nobody answered my emails.",
        "Cheap plastic. I regret buying it.",
        "A waste of money. Do not buy.",
        "The shirt shrank and the colour ran.",
        "Very disappointed: half of the parts were missing.",
        "The battery dies within an hour. Useless.",
        "Noisy, slow and ugly. I sent it back.",
    ],
}


class Review(BaseModel):
    sentiment: Literal["positive", "negative"]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    def is_ready():
        assert server.poll() is None, log.read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health").is_success

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "log"
    command = [LLAMA_SERVER, "--model", GGUF, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    command += ["--ctx-size", str(WINDOW), "--parallel", "1", "--temp", "0", "--predict", "200", "--jinja"]
    with log.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink) as server:
        try:
            eventually(is_ready, 120)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_question_from_python(url, workspace):
    with Agent(API(model="openai:smollm2", base_url=url), workspace=workspace) as agent:
        result = agent.run("What is the capital of France?")
    print(f"\n{result.text}\n{result.summary}")
    assert "Paris" in result.text


def test_a_question_in_a_cell(url, workspace):
    with closing(Kernel(workspace)) as kernel:
        kernel.run("%load_ext agentcell\nfrom agentcell_api import API")
        kernel.run(f"local = API(model='openai:smollm2', base_url={url!r}, context_window={WINDOW})")
        cell = kernel.start("%%agent local\nWhat is the capital of France?")
        kernel.wait_for(lambda: cell.reply and cell.idle, seconds=500)
    print(f"\n{cell.text}")
    assert cell.status == "ok", cell.error
    assert "Paris" in cell.text
    assert "no shell" in cell.text


def test_twenty_rows_are_labelled_into_a_type(url, workspace):
    table = pd.DataFrame(
        [(text, truth) for truth in REVIEWS for text in REVIEWS[truth]], columns=["text", "truth"]
    )
    began = time.monotonic()
    with Agent(API(model="openai:smollm2", base_url=url), workspace=workspace) as agent:
        result = agent.map("Is this review positive or negative?", table.text, output=Review, concurrency=1)
    seconds, usage = time.monotonic() - began, result.progress.usage
    assert [type(value) for value in result.values] == [Review] * 20
    right = sum(value.sentiment == truth for value, truth in zip(result.values, table.truth, strict=True))
    print(f"\n{right} of 20 agree, in {seconds:.1f} s, with {usage}")
