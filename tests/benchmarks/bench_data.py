"""Describing and digesting 10 million rows, beside pandas' hash in the same run. Exits with 1 on a miss."""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd

from agentcell.notebook.data import describe, digest

ROWS = 10_000_000
ROUNDS = 3
TARGET = 1.5
MOST_MEMORY = 0.25  # Of the frame's own size.


def frames():
    random = np.random.default_rng(0)
    prices = random.random(ROWS)
    prices[::1000] = np.nan
    numbers = {"id": np.arange(ROWS), "price": prices, "units": random.integers(0, 100, ROWS)}
    yield "numbers", pd.DataFrame(numbers)

    regions = np.array(["north", "south", "east", "west"], object)[random.integers(0, 4, ROWS)]
    day = pd.date_range("2020-01-01", periods=ROWS, freq="s")
    yield "mixed", pd.DataFrame(numbers | {"day": day, "region": regions, "shop": pd.Categorical(regions)})

    regions[::1000] = None
    yield "text with nulls", pd.DataFrame({"id": numbers["id"], "region": regions})


def ours(frame):
    assert "10,000,000 rows" in describe("frame", frame)
    assert not digest(frame).startswith("unrepeatable")


def seconds(action, frame):
    """Processor time, of all threads: on a shared machine the clock also counts other people's work."""
    started = time.process_time()
    action(frame)
    return time.process_time() - started


def peak_megabytes(action, frame):
    tracemalloc.start()
    action(frame)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main():
    contenders = ours, pd.util.hash_pandas_object
    missed = False
    print(f"{'':16}{'seconds':>8}{'peer':>7}{'ratio':>7}{'target':>7}{'extra MB':>10}{'peer':>7}{'frame':>7}")
    for label, frame in frames():
        rounds = [[seconds(action, frame) for action in contenders] for _ in range(ROUNDS)]
        mine, peer = map(min, zip(*rounds, strict=True))
        extra, peer_extra = (peak_megabytes(action, frame) for action in contenders)
        size = frame.memory_usage().sum() / 1e6
        miss = mine > peer * TARGET or extra > size * MOST_MEMORY
        missed |= miss
        print(
            f"{label:16}{mine:8.2f}{peer:7.2f}{mine / peer:7.2f}{TARGET:7.2f}"
            f"{extra:10.0f}{peer_extra:7.0f}{size:7.0f}  {'MISS' if miss else 'ok'}"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
