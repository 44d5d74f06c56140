"""The identity of the process that holds a lease, and the check of whether it has died.

On its own machine a dead holder can be seen, so nobody waits for its lease to lapse.
"""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import psutil


class Holder(TypedDict):
    """The identity of a process. Its start time tells it from a later one that got the same id."""

    host: str
    namespace: str
    pid: int
    started: float


def this_process() -> Holder:
    return Holder(
        host=socket.gethostname(),
        namespace=_pid_namespace(),
        pid=os.getpid(),
        started=psutil.Process().create_time(),
    )


def is_dead(holder: Holder) -> bool:
    """Return whether the holder has certainly ended. Of a process elsewhere nothing is certain."""
    if (holder["host"], holder["namespace"]) != (socket.gethostname(), _pid_namespace()):
        return False
    try:
        process = psutil.Process(holder["pid"])
        # Start times derive from the boot time, which moves a little when the clock is adjusted.
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - holder["started"]) > 2
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def _pid_namespace() -> str:
    """Return the name of this process's PID namespace, if it has one.

    Containers may share a host name and a home, and still not see each other's processes.
    """
    with suppress(OSError):
        return str(Path("/proc/self/ns/pid").readlink())
    return ""
