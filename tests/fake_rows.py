"""A provider whose answers come from a function in this process, for batches of any size and any fault."""

import inspect
import json
import re
import sys
import uuid
from contextlib import nullcontext

from agentcell.driver import Driver, InProcessDriver, Launch, ProviderSpec, TextDelta, Usage, UsageReported


def row_of(text):
    """The one row in a prompt, or in a whole request to a model."""
    (row,) = re.findall(r"<row>\n(.*)\n</row>", text)
    return json.loads(row)


def rows_of(text):
    """The rows of a shared request by id, as a reader who goes by lines finds them. Empty for a lone row."""
    lines = "".join(re.findall(r"(?s)<rows>\n(.*?)\n</rows>", text)).splitlines()
    return {id: json.loads(row) for id, _, row in (line.partition(" ") for line in lines)}


def reply_to(text, answer):
    """The faultless reply to a lone row or a shared request, as a JSON value."""
    if rows := rows_of(text):
        return {"answers": [{"id": id, "answer": answer(row)} for id, row in rows.items()]}
    return answer(row_of(text))


def replying(reply, usage=None):
    """A driver with no process, which replies with `reply(prompt, host)`. That may be async, or raise."""

    class Connection:
        async def turn(self, prompt, host):
            host.emit(UsageReported(usage or Usage(7, 3)))
            text = reply(prompt, host)
            text = await text if inspect.isawaitable(text) else text
            host.emit(TextDelta(text if isinstance(text, str) else json.dumps(text), uuid.uuid4().hex))

        async def reset(self):
            pass

    class Replies(InProcessDriver):
        spec = ProviderSpec(
            name="replies", title="Replies", command="", install="-", credentials=(), codec="-"
        )

        def open(self, setup):
            return nullcontext(Connection())

    return Replies()


def answering(answer):
    """A driver that replies with `answer(row)`, which may be async and may raise `ProviderError`."""

    class Connection:
        async def turn(self, prompt, host):
            if "<row>" in prompt.text:  # Otherwise it is asked for a correction.
                self.row = row_of(prompt.text)
            host.emit(UsageReported(Usage(7, 3)))
            reply = answer(self.row)
            reply = await reply if inspect.isawaitable(reply) else reply
            host.emit(TextDelta(reply if isinstance(reply, str) else json.dumps(reply), uuid.uuid4().hex))

        async def reset(self):
            del self.row

    class Rows(Driver):
        spec = ProviderSpec(
            name="rows", title="Rows", command=sys.executable, install="true", credentials=(), codec="none"
        )

        def launch(self, setup):
            return Launch(args=["-I", "-S", "-c", "input()"])

        async def connect(self, wire, setup):
            return Connection()

    return Rows()
