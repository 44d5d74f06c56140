import math
from contextlib import contextmanager

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcell.driver import Peer, RPCError, Wire, WireError

pytestmark = pytest.mark.anyio

values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["code", "message"]), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


class Drip:
    """A sink that passes its bytes on a few at a time."""

    def __init__(self, sink, size):
        self.sink, self.size = sink, size

    async def send(self, data):
        for start in range(0, len(data), self.size):
            await self.sink.send(data[start : start + self.size])


@contextmanager
def connected(framing="lines", chunk=4096):
    """A peer, the wire of its other side, and the raw stream into the peer."""
    to_peer, from_other = anyio.create_memory_object_stream[bytes](math.inf)
    to_other, from_peer = anyio.create_memory_object_stream[bytes](math.inf)
    with to_peer, from_other, to_other, from_peer:
        peer = Peer(Wire(from_other, Drip(to_other, chunk), framing))
        yield peer, Wire(from_peer, Drip(to_peer, chunk), framing), to_peer


async def echo(_method, params):
    return params


async def answered(response):
    """The outcome of a request that gets this response."""
    with connected() as (peer, other, _):
        await other.send({"id": 1, **response})

        async with peer.listening():
            return await peer.request("ask", {})


@pytest.mark.parametrize("framing", ["lines", "content-length"])
@given(st.permutations(range(4)), st.integers(1, 60), st.text())
async def test_responses_find_their_requests_in_any_order(framing, order, chunk, text):
    results = {}

    async def ask(n):
        results[n] = await peer.request("echo", {"n": n, "text": text})

    with connected(framing, chunk) as (peer, other, raw):
        async with peer.listening(), anyio.create_task_group() as tasks:
            for n in range(4):
                tasks.start_soon(ask, n)
            requests = [await other.receive() for _ in order]
            for index in order:
                await raw.send(b"a log line \xff\n")
                await other.send({"id": requests[index]["id"], "result": requests[index]["params"]})
    assert results == {n: {"n": n, "text": text} for n in range(4)}


@given(st.lists(st.dictionaries(st.sampled_from(["id", "method", "params", "result", "error"]), values)))
async def test_no_malformed_message_ends_the_conversation(messages):
    seen, last = [], anyio.Event()

    def note(method, params):
        seen.append(params)
        if method == "the last":
            last.set()

    async def serve(_method, params):
        seen.append(params)

    with connected() as (peer, other, _):
        for message in [*messages, {"method": "the last"}]:
            await other.send(message)
        async with peer.listening(note, serve):
            await last.wait()
    assert all(isinstance(params, dict) for params in seen)


@given(values.filter(lambda error: error is not None))
async def test_an_error_of_any_shape_is_an_rpc_error(error):
    with pytest.raises(RPCError) as failure:
        await answered({"error": error})
    assert isinstance(failure.value.code, int)


async def test_a_null_error_is_none():
    assert await answered({"result": 5, "error": None}) == 5


async def test_an_error_without_an_id_ends_the_wait():
    with pytest.raises(RPCError, match="Parse error"):
        await answered({"id": None, "error": {"code": -32700, "message": "Parse error"}})


async def test_an_error_travels_with_its_code_and_data():
    async def fail(_method, _params):
        raise RPCError("Too many.", 429, {"wait": 3})

    with connected() as (peer, other, _):
        async with peer.listening(), Peer(other).listening(on_request=fail):
            with pytest.raises(RPCError, match="Too many") as failure:
                await peer.request("ask", {})
    assert (failure.value.code, failure.value.data) == (429, {"wait": 3})


@pytest.mark.parametrize(("id", "method"), [(0, "fs/read"), ("a", 7)])
async def test_requests_are_refused_by_default(id, method):
    with connected() as (peer, other, _):
        await other.send({"id": id, "method": method})
        async with peer.listening():
            reply = await other.receive()
    error = {"code": -32601, "message": f"{method} is not supported."}
    assert reply == {"jsonrpc": "2.0", "id": id, "error": error}


async def test_notifications_sent_before_a_response_are_handled_before_it_returns():
    seen = []
    with connected() as (peer, other, _):
        async with peer.listening(lambda _, params: seen.append(params["n"])):
            for n in range(3):
                await Peer(other).notify("tick", {"n": n})
            async with Peer(other).listening(on_request=echo):
                await peer.request("ask", {})
                assert seen == [0, 1, 2]


async def test_a_waiting_request_holds_up_no_other_and_is_not_answered_once_withdrawn():
    ended = anyio.Event()

    async def serve(method, _params):
        if method == "slow":
            try:
                await anyio.sleep_forever()
            finally:
                ended.set()

    with connected() as (peer, other, _):
        async with peer.listening(on_request=serve):
            await other.send({"id": 1, "method": "slow"})
            await other.send({"id": 2, "method": "fast"})
            assert (await other.receive())["id"] == 2
            peer.withdraw(1)
            peer.withdraw("unknown")
            await ended.wait()
            await peer.notify("next", {})
            assert (await other.receive())["method"] == "next"


async def test_a_handlers_error_ends_the_block_as_itself():
    with connected() as (peer, other, _):
        await other.send({"method": "tick"})
        with pytest.raises(KeyError, match="missing"):
            async with peer.listening(lambda _, params: params["missing"]):
                await anyio.sleep_forever()


async def test_a_hang_up_ends_a_waiting_request():
    with connected() as (peer, _, raw):
        raw.close()
        with pytest.raises(WireError, match="closed its output"):
            async with peer.listening():
                await peer.request("ask", {})
