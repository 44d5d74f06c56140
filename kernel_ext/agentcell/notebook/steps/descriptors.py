"""The kernel's threads that pass on what a subprocess or C code prints to its file descriptors."""

import select
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ROUNDS, _SECONDS = 100, 0.003


def descriptor_readers() -> list[threading.Thread]:
    return [each for stream in (sys.stdout, sys.stderr) if (each := getattr(stream, "watch_fd_thread", None))]


@contextmanager
def descriptors_drained() -> Iterator[None]:
    """Wait after the block until they have passed on all of it."""
    pipes = [pipe for stream in (sys.stdout, sys.stderr) if (pipe := getattr(stream, "_fid", None))]
    readers = descriptor_readers()
    try:
        yield
    finally:
        for _ in range(_ROUNDS if pipes else 0):
            is_empty = not select.select(pipes, [], [], 0)[0]
            time.sleep(_SECONDS)  # Even then a reader may hold what it has just read.
            if is_empty and not any(map(_is_runnable, readers)):
                break


def _is_runnable(thread: threading.Thread) -> bool:
    """Whether it has work, for which a busy machine may keep it waiting. Only Linux tells."""
    try:
        return "State:\tR" in Path(f"/proc/self/task/{thread.native_id}/status").read_text()
    except OSError:
        return False
