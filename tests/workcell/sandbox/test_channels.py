"""The host's end of the channels, against an entry point that breaks the rules."""

import anyio
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream

from agentcell.workcell.sandbox.channels import MAX_CONNECTIONS, Multiplexer
from agentcell.workcell.sandbox.entrypoint import CHUNK, CLOSE, DATA, HEADER, OPEN, STDIO, WINDOW

PORT = 5000


def frame(channel, kind, data=b""):
    return HEADER.pack(channel, kind, len(data)) + data


def exchange(*frames):
    """Returns how many connections were served, the channels that were closed, and the provider's output."""
    served = []

    async def handler(stream):
        served.append(stream)
        await anyio.sleep_forever()

    async def main():
        multiplexer = Multiplexer({}, {PORT: handler})
        entrypoint, source = anyio.create_memory_object_stream(1)
        sink, posted = anyio.create_memory_object_stream(1000)
        with source, sink, posted:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(multiplexer.serve, BufferedByteReceiveStream(source), sink)
                with entrypoint:
                    entrypoint.send_nowait(b"".join(frames))
                    await anyio.wait_all_tasks_blocked()
            written = b"".join(
                posted.receive_nowait() for _ in range(posted.statistics().current_buffer_used)
            )
        closed = [number for number in range(MAX_CONNECTIONS * 2) if frame(number, CLOSE) in written]
        return len(served), closed, b"".join([data async for data in multiplexer.stdio])

    return anyio.run(main)


@pytest.mark.parametrize("port", [b"5001", b"", b"\xff"])
def test_a_port_that_was_not_offered_is_not_served(port):
    assert exchange(frame(1, OPEN, port), frame(1, DATA, b"Hello")) == (0, [1], b"")


def test_connections_are_limited():
    frames = [frame(number, OPEN, b"%d" % PORT) for number in range(1, MAX_CONNECTIONS + 2)]
    served, closed, _ = exchange(*frames)
    assert (served, closed[0]) == (MAX_CONNECTIONS, MAX_CONNECTIONS + 1)


def test_no_more_is_buffered_than_the_window_allows():
    assert exchange(*[frame(STDIO, DATA, b"x")] * WINDOW * 3)[2] == b"x" * (WINDOW + 1)


def test_a_frame_that_is_too_long_ends_everything():
    assert exchange(frame(STDIO, DATA, b"One"), frame(STDIO, DATA, bytes(CHUNK + 1)))[2] == b"One"
