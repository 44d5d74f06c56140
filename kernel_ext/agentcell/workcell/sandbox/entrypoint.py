"""The first process inside a boundary: a script that is the only way from there to the outside.

Usage: python -I -S entrypoint.py COMMAND...

It starts the provider, listens on loopback ports, and carries the provider's standard streams and every
connection over its own stdin and stdout, as numbered channels. Those two pipes also cross the VM of a
container engine, which no socket does. When they close, it exits, and takes everything inside with it.

It runs on whichever Python an image has, so it needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import itertools
import marshal
import os
import queue
import signal
import socket
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

HEADER = struct.Struct(">IBI")
"""A frame's channel, kind and length."""
OPEN, DATA, ACK, CLOSE = range(4)
"""`OPEN` names the port. `DATA` with no bytes ends one direction. Only the host's `CLOSE` ends a channel."""
STDIO = 0
"""The provider's own channel. The host opens it with the environment and ports, and `OPEN` answers."""
CHUNK = 2**16
WINDOW, BATCH = 64, 16
"""So many `DATA` frames may be under way, and so many does an `ACK` confirm. So no reader stalls another."""

_writing = threading.Lock()
_channels: dict[int, SocketRelay] = {}
_numbers = itertools.count(STDIO + 1)


def start_thread(work: Callable[..., None], *arguments: object) -> None:
    """Run `work` on a thread. If it fails, the whole process ends, so that the host does not wait for it."""

    def run() -> None:
        try:
            work(*arguments)
        except Exception as error:
            print(f"The boundary's entry point failed: {error!r}", file=sys.stderr, flush=True)
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()


def post(channel: int, kind: int, data: bytes = b"") -> None:
    with _writing:
        sys.stdout.buffer.write(HEADER.pack(channel, kind, len(data)) + data)
        sys.stdout.buffer.flush()


def read_frame() -> tuple[int, int, bytes]:
    header = sys.stdin.buffer.read(HEADER.size)
    if len(header) < HEADER.size:
        os._exit(0)
    channel, kind, length = HEADER.unpack(header)
    return channel, kind, sys.stdin.buffer.read(length)


class SocketRelay:
    """A relay copies bytes between one channel and sockets in here, with a thread for each direction."""

    def __init__(self, number: int, port: int, source: socket.socket, sink: socket.socket) -> None:
        self.inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.sent = threading.Event()
        """Set once all of the source has gone to the host."""
        self._number, self._source, self._sink = number, source, sink
        self._credit: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.grant(WINDOW)
        _channels[number] = self
        post(number, OPEN, b"%d" % port)
        start_thread(self._send)
        start_thread(self._deliver)

    def grant(self, frames: int) -> None:
        for _ in range(frames):
            self._credit.put(True)

    def _send(self) -> None:
        while self._credit.get():
            try:
                data = self._source.recv(CHUNK)
            except OSError:
                data = b""
            post(self._number, DATA, data)
            if not data:
                break
        self.sent.set()

    def _deliver(self) -> None:
        for count, data in enumerate(iter(self.inbox.get, None), 1):
            try:
                self._sink.sendall(data) if data else self._sink.shutdown(socket.SHUT_WR)
            except OSError:
                post(self._number, CLOSE)
            if count % BATCH == 0:
                post(self._number, ACK)
        del _channels[self._number]
        self._credit.put(False)
        stop_reading(self._source)
        self.sent.wait()
        self._source.close()


def stop_reading(connection: socket.socket) -> None:
    """End a socket's input, whoever holds the other side. What has already arrived is still read."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RD)


def dispatch() -> None:
    while True:
        number, kind, data = read_frame()
        channel = _channels.get(number)
        if channel and kind == ACK:
            channel.grant(BATCH)
        elif channel:
            channel.inbox.put(data if kind == DATA else None)


def listen(port: int) -> socket.socket:
    listener = socket.socket()
    try:
        listener.bind(("127.0.0.1", port))
    except OSError as error:
        sys.exit(f"Cannot listen on port {port}: {error.strerror}")
    listener.listen(128)
    return listener


def accept(listener: socket.socket, port: int) -> None:
    while True:
        try:
            connection = listener.accept()[0]
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError:
            continue
        SocketRelay(next(_numbers), port, connection, connection)


def main(*command: str) -> int:
    """Run the command, and return its exit code, or 128 plus the signal that ended it."""
    given, ports = marshal.loads(read_frame()[2])
    listeners = {port: listen(port) for port in ports}
    env = {"PATH": os.environ.get("PATH", os.defpath), **given}  # An image knows its own PATH.
    (stdin, its_stdin), (stdout, its_stdout) = socket.socketpair(), socket.socketpair()
    streams = [(os.POSIX_SPAWN_DUP2, its_stdin.fileno(), 0), (os.POSIX_SPAWN_DUP2, its_stdout.fileno(), 1)]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    stdio = SocketRelay(STDIO, 0, stdout, stdin)
    try:
        child = os.posix_spawnp(command[0], command, env, file_actions=streams, setsigdef=ignored_by_python)
    except OSError as error:
        print(f"Cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        return 127
    its_stdin.close()
    its_stdout.close()
    start_thread(dispatch)
    for port, listener in listeners.items():
        start_thread(accept, listener, port)
    ended, status = os.wait()
    while ended != child:  # An orphan: they fall to the first process.
        ended, status = os.wait()
    stop_reading(stdout)
    stdio.sent.wait()
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
