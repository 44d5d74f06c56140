"""A provider that does what its prompt says, for faults and for volume. See `fake_provider`.

A prompt's line that starts with `>>> ` is run as Python. Any other is answered with all prompts so far.
"""

import json
import os
import sys


def send(**message):
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def say(text):
    send(say=text)


def ask(type="permission", category="shell"):
    send(ask={"type": type, "title": f"A {type}", "category": category})
    return json.loads(sys.stdin.readline())


def hang():
    sys.stdin.readline()


def main():
    for line in iter(sys.stdin.readline, ""):
        prompt = json.loads(line)["prompt"]
        with open(os.path.expanduser("~/history"), "a+", encoding="utf-8") as history:  # noqa: PTH111, PTH123
            history.write(prompt + "\n")
            history.seek(0)
            heard = history.read()
        if programs := [line[4:] for line in prompt.split("\n") if line.startswith(">>> ")]:
            exec(programs[-1])
        else:
            say(heard.strip())
        send(done=True)


main()
