import json

import anyio
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agentcell.driver import Wire, WireError, wire

FRAMINGS = pytest.mark.parametrize("framing", ["lines", "content-length"])

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
messages = st.lists(st.dictionaries(st.text(), values, max_size=3), max_size=4)
chunkings = st.lists(st.integers(1, 40), min_size=1, max_size=8)
junk = st.binary(max_size=40).filter(lambda line: b"{" not in line) | st.sampled_from(
    [b"", b"Loaded credentials.", b"[1]", b'"text"', b'{"cut": ', b"\xff\xfe", b"[" * 100_000, b"\r\n\r"]
)


def frame(body, framing):
    return body + b"\n" if framing == "lines" else b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def encode(message):
    return json.dumps(message, ensure_ascii=False).encode()


class Chunks:
    """A stream that delivers its bytes in pieces of the given sizes, over and over."""

    def __init__(self, data, sizes):
        self.data, self.sizes = data, list(sizes)

    async def receive(self, _max_bytes=None):
        if not self.data:
            raise anyio.EndOfStream
        self.sizes.append(size := self.sizes.pop(0))
        size = max(size, len(self.data) // 200)
        chunk, self.data = self.data[:size], self.data[size:]
        return chunk

    async def send(self, data):
        self.data += data


def read_all(data, framing, sizes=(4096,), **options):
    """Every message in the bytes, and the error that ended them."""

    async def read():
        stream, received = Chunks(data, sizes), []
        reader = Wire(stream, stream, framing, **options)
        try:
            while True:
                received.append(await reader.receive())
        except WireError as error:
            return received, str(error)

    return anyio.run(read)


@FRAMINGS
@given(messages, chunkings)
def test_what_is_sent_is_received_however_it_is_cut(framing, sent, sizes):
    stream = Chunks(b"", sizes)

    async def send():
        for message in sent:
            await Wire(stream, stream, framing).send(message)

    anyio.run(send)
    assert read_all(stream.data, framing, sizes) == (sent, "it closed its output")


@FRAMINGS
@given(messages, st.lists(junk, min_size=5, max_size=5), chunkings)
def test_junk_lines_are_passed_over(framing, sent, lines, sizes):
    frames = [frame(encode(message), framing) for message in sent]
    data = b"".join(line + b"\n" + framed for line, framed in zip(lines, [*frames, b""], strict=False))
    assert read_all(data, framing, sizes)[0] == sent


@FRAMINGS
@given(st.lists(st.integers(0x80, 0xFF), max_size=12).map(bytes), chunkings)
def test_invalid_utf8_is_replaced(framing, raw, sizes):
    data = frame(b'{"text": "<%b>"}' % raw, framing) + frame(b'{"next": 1}', framing)
    expected = [{"text": f"<{raw.decode(errors='replace')}>"}, {"next": 1}]
    assert read_all(data, framing, sizes)[0] == expected


@FRAMINGS
@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\udbff", "\U0001f600", "é", "\\", "ud800"])), chunkings)
@example(["\ud83d"], [1])
def test_lone_surrogates_are_replaced_both_ways_and_pairs_are_kept(framing, pieces, sizes):
    text = "".join(pieces)
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    data = frame(json.dumps({text: [text]}).encode(), framing)
    assert read_all(data, framing, sizes)[0] == [{expected: [expected]}]
    sent = Chunks(b"", sizes)
    anyio.run(Wire(sent, sent, framing).send, {text: [text]})
    assert sent.data == frame(json.dumps({expected: [expected]}).encode(), framing)


@FRAMINGS
@given(st.binary(), chunkings)
def test_any_bytes_give_only_objects_and_then_a_wire_error(framing, noise, sizes):
    received, ending = read_all(noise + frame(noise, framing), framing, sizes)
    assert all(isinstance(message, dict) for message in received)
    assert ending == "it closed its output"


def test_the_last_line_needs_no_newline_and_windows_line_ends_do():
    assert read_all(b'{"a": 1}\r\n{"b": 2}', "lines")[0] == [{"a": 1}, {"b": 2}]


def test_headers_may_come_in_any_case_and_order():
    data = b'Content-Type: application/json\r\ncontent-length:8\r\nX: y\r\n\r\n{"a": 1}'
    assert read_all(data, "content-length")[0] == [{"a": 1}]


@FRAMINGS
def test_an_oversized_message_ends_the_wire(framing, monkeypatch):
    monkeypatch.setattr(wire, "_MAX_MESSAGE", 2**20)
    data = frame(encode({"text": "x" * 2**21}), framing)
    assert read_all(data, framing) == ([], "it sent a message of more than 1 MiB")


@FRAMINGS
def test_the_observer_chooses_what_is_parsed(framing):
    data = frame(b'{"key": "secret"}', framing)
    assert read_all(data, framing, observe=lambda text: text.replace("secret", "*"))[0] == [{"key": "*"}]


@FRAMINGS
@given(st.integers(1, 17))
def test_a_cancelled_read_loses_nothing(framing, missing):
    async def main():
        data = frame(b'{"whole": "message"}', framing)
        sink, source = anyio.create_memory_object_stream[bytes](2)
        with sink, source:
            reader = Wire(source, sink, framing)
            sink.send_nowait(data[:-missing])
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(reader.receive)
                while not source.statistics().tasks_waiting_receive:
                    await anyio.lowlevel.checkpoint()
                tasks.cancel_scope.cancel()
            sink.send_nowait(data[-missing:])
            return await reader.receive()

    assert anyio.run(main) == {"whole": "message"}


def test_sending_to_a_provider_that_has_gone_is_a_wire_error():
    sink, source = anyio.create_memory_object_stream[bytes]()
    source.close()
    with sink, pytest.raises(WireError, match="stopped reading"):
        anyio.run(Wire(source, sink).send, {})
