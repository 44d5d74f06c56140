"""A provider whose answers come from a function in this process, for batches of any size and any fault."""

import inspect
import json
import re
import sys
import uuid

from agentcell.driver import Driver, Launch, ProviderSpec, TextDelta, Usage, UsageReported


def row_of(text):
    """The one row in a prompt, or in a whole request to a model."""
    (row,) = re.findall(r"<row>\n(.*)\n</row>", text)
    return json.loads(row)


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
