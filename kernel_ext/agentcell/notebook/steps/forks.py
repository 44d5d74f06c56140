"""The way back to a step for what its forked children print, as with `multiprocessing`."""

import socket
import sys
import threading
from collections.abc import Callable
from functools import partial

_DATAGRAM_CHARACTERS = 500  # At four bytes each, that is within macOS's limit.


class ChildPrints:
    """A socket on which children send what they print. `hear` gets each stream's name and text."""

    def __init__(self, hear: Callable[[str, str], object]) -> None:
        self._inbox, self._outbox = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._reader = threading.Thread(target=self._read, args=(hear,), name="agentcell-forks", daemon=True)
        self._reader.start()

    def adopt(self) -> None:
        """Send this process's prints to its parent. Call it in the child."""
        self._inbox.close()
        for name in ("stdout", "stderr"):
            stream = getattr(sys, name)
            stream.write = partial(self._send, name, stream.write)

    def close(self) -> None:
        """Hear out what has been sent. From now on children print as a plain cell's do."""
        with self._inbox, self._outbox:
            self._outbox.send(b"")
            self._reader.join()

    def _read(self, hear: Callable[[str, str], object]) -> None:
        while datagram := self._inbox.recv(4096):
            hear(*datagram.decode(errors="surrogatepass").split(" ", 1))

    def _send(self, name: str, write: Callable[[str], int], text: str) -> int:
        try:
            for start in range(0, len(text), _DATAGRAM_CHARACTERS):
                piece = name + " " + text[start : start + _DATAGRAM_CHARACTERS]
                self._outbox.send(piece.encode(errors="surrogatepass"))
        except OSError:  # The step has ended.
            return write(text)
        return len(text)
