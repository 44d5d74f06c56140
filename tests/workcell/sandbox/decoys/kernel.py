"""The kernel of `test_decoys`. It reads its orders, runs its turns, and is killed during the last."""

import json
import os
import sys
from dataclasses import replace

from agentcell import Agent, SQLStore
from agentcell.agents.providers import load_driver
from fake_provider import Fake


def add(a: int, b: int) -> str:
    return f"SUM-{a + b}"


orders = json.loads(sys.stdin.readline())
print(os.getpid(), flush=True)
driver = Fake() if orders["provider"] == "fake" else load_driver(orders["provider"])
driver = replace(driver, base_url=orders["url"], credentials=orders["credentials"])
tools = [add] if len(orders["prompts"]) > 1 else []
agent = Agent(driver, store=SQLStore("threads.db"), tools=tools, boundary=orders["boundary"], approve="all")
for prompt in orders["prompts"]:
    agent.thread("main").run(prompt, spawn=True)
