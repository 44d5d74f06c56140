"""LOTUS's side of bench_map_api.py, which runs it in LOTUS's own environment.

For each line of JSON on stdin it maps the texts in it, and prints the seconds that this took.
"""

import json
import os
import sys
import time
from contextlib import redirect_stderr

import lotus
import pandas as pd
from lotus.models import LM

url, name, concurrency = sys.argv[1:]
lotus.settings.configure(
    lm=LM(f"openai/{name}", api_base=url, api_key="made-up", max_batch_size=int(concurrency))
)

for line in sys.stdin:
    table = pd.DataFrame({"body": json.loads(line)})
    started = time.perf_counter()
    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):  # noqa: PTH123 - It always draws a bar.
        answers = table.sem_map("Classify this ticket as billing, bug or other, and as urgent or not: {body}")
    seconds = time.perf_counter() - started
    assert all("topic" in answer for answer in answers["_map"])
    print(f"seconds {seconds}", flush=True)
