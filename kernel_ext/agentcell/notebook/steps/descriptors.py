"""The file descriptors of a step, to which its subprocesses and its C code print.

A step gets pipes of its own. A process that the user started earlier keeps the kernel's, and is not heard.
"""

import codecs
import os
import selectors
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TextIO

_READ_BYTES = 1 << 16
_MOST_READS = 16
"""At one time. That empties a pipe of the largest size, and ends though a process prints for ever."""


@contextmanager
def own_descriptors() -> Iterator[None]:
    """Pass on what is written to them during a block, if the kernel does so for a plain cell."""
    with ExitStack() as undo:
        for number, stream in ((1, sys.stdout), (2, sys.stderr)):
            if getattr(stream, "watch_fd_thread", None):
                undo.enter_context(closing(_Pipe(number, stream)))
        yield


class _Pipe:
    """A pipe in the place of a descriptor. It is read until the last process that has it ends."""

    def __init__(self, number: int, stream: TextIO) -> None:
        self._number, self._stream = number, stream
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._lock = threading.Lock()
        self._has_ended = False
        self._source, sink = os.pipe()
        os.set_blocking(self._source, False)
        threading.Thread(target=self._follow, name="agentcell descriptor", daemon=True).start()
        self._kernels = os.dup(number)
        os.dup2(sink, number)
        os.close(sink)

    def close(self) -> None:
        """Give the descriptor back, and pass on all that has been written so far."""
        os.dup2(self._kernels, self._number)
        os.close(self._kernels)
        self._pass_on()

    def _follow(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._source, selectors.EVENT_READ)
            while not self._has_ended:
                selector.select()
                self._pass_on()
        os.close(self._source)

    def _pass_on(self) -> None:
        with self._lock, suppress(BlockingIOError):
            for _ in range(_MOST_READS):
                if self._has_ended or not (data := os.read(self._source, _READ_BYTES)):
                    self._has_ended = True
                    return
                self._stream.write(self._decode(data))
