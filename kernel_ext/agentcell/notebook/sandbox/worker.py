"""The program inside the sandbox. It runs steps as the kernel does, in an IPython shell of its own.

It reads requests from its input and writes messages to its output, each a line of JSON. The code of a step
can change all of this, so the kernel trusts none of it.
"""

import importlib
import io
import json
import os
import queue
import resource
import sys
import threading
import warnings
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import psutil
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.kernel.main_thread import MainThreadExecutor, MainThreadQueue
from agentcell.notebook.sandbox.copies import read_copy
from agentcell.notebook.sandbox.worker_output import ForwardedCapture, Outbox
from agentcell.notebook.tools.execution import execute
from agentcell.notebook.tracing.tracer import Tracer
from agentcell.notebook.tracing.traces import Trace


class _Shell(InteractiveShell):
    """A shell that libraries take for a notebook's, and so give their rich outputs."""

    kernel = None

    def enable_gui(self, gui: object = None) -> None:
        pass

    def ask_exit(self) -> None:
        pass


class _Stream(io.TextIOBase):
    """A standard stream that only a step's capture listens to."""

    encoding = "utf-8"
    watch_fd_thread = True
    """The mark of ipykernel's streams, by which a step also hears the descriptor."""

    def __init__(self, number: int) -> None:
        self._number = number

    def write(self, text: str) -> int:
        return len(text)

    def fileno(self) -> int:
        return self._number


class _File(NamedTuple):
    name: str
    file: BinaryIO
    sizes: list[int]


class _Copies:
    """The copies of the kernel's variables. Their files stay open, so that each can be made afresh."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._files: dict[str, _File] = {}
        self._in_use: dict[str, _File] = {}
        self._spare: dict[str, Any] = {}

    def take(self, loans: Mapping[str, Any]) -> tuple[list[str], dict[str, str]]:
        """Give their names these values, unless the code has its own there.

        Returns the names that have got a fresh copy, and the errors by name.
        """
        before = dict(self._in_use)
        errors = {name: attempt(partial(self._take, name, loan), repr) for name, loan in loans.items()}
        loaded = [name for name, file in self._in_use.items() if before.get(name) is not file]
        return loaded, {name: error for name, error in errors.items() if error}

    def renew(self, drop: list[str], keep: list[str]) -> None:
        """Unbind the kernel's names, and make those copies again that the code has had."""
        for name in drop:
            self._namespace.pop(name, None)
        used, self._in_use = self._in_use, {}
        self._files = {name: each for name, each in self._files.items() if name in keep}
        self._spare = {name: value for name, value in self._spare.items() if name in keep}
        for name in used.keys() & self._files.keys():
            with suppress(Exception):  # The step that needs it tries again, and reports that.
                self._spare[name] = read_copy(*self._files[name][1:])

    def _take(self, name: str, loan: Mapping[str, Any]) -> str:
        if loan["is_new"]:
            self._spare.pop(name, None)
            self._files[name] = _File(loan["file"], Path(loan["file"]).open("rb"), loan["sizes"])  # noqa: SIM115
        file, is_own = self._files[name], name in self._namespace and name not in self._in_use
        if not is_own and self._in_use.get(name) is not file:
            self._namespace.pop(name, None)  # So an old copy never stands in for one that fails.
            self._in_use.pop(name, None)
            self._namespace[name] = self._spare.pop(name) if name in self._spare else read_copy(*file[1:])
            self._in_use[name] = file
        return ""


class _Worker:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
        self._shell = _Shell.instance(config=config)
        self._copies = _Copies(self._shell.user_ns)
        self._main_thread = MainThreadQueue(None, nullcontext)
        self._executor = MainThreadExecutor(self._main_thread)
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()

    def listen(self, source: BinaryIO) -> None:
        for request in map(json.loads, source):
            if "interrupt" in request:
                self._executor.interrupt()
            else:
                self._requests.put(request)
        os._exit(0)

    def serve(self) -> None:
        while True:
            with self._main_thread.uninterrupted():
                request = self._requests.get()
                if "drop" in request:
                    self._copies.renew(**request)
                else:
                    self._step(**request)

    def _step(self, step: str, code: str, folder: str, loans: Mapping[str, Any], random: Any) -> None:
        with suppress(OSError):
            os.chdir(folder)
        capture, tracer = ForwardedCapture(self._shell, self._outbox, step), Tracer(self._shell, None)
        tracer.recorded = {step: Trace(random=random)}
        loaded, errors = self._copies.take(loans)

        def run() -> None:
            with tracer.tracing(step, code, capture):
                execute(self._shell, code, capture, self._executor)

        self._outbox.put({"step": step, "kind": "begun", "loaded": loaded})
        with suppress(InterruptedError):
            self._main_thread.call_now(run, self._executor)
        self._outbox.put(
            {"step": step, "kind": "done", "trace": tracer.traces.get(step, {}), "errors": errors}
        )


def main(memory: int, imports: list[str]) -> None:
    """Serve until the input ends. `memory` is the limit in bytes, beyond what the `imports` take."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.environ.update(
        MPLBACKEND="module://matplotlib_inline.backend_inline", PLOTLY_RENDERER="plotly_mimetype"
    )
    with suppress(OSError):  # If the machine runs out of memory, this goes before the kernel does.
        Path("/proc/self/oom_score_adj").write_text("1000")
    for number in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), number)
    sys.stdout, sys.stderr = _Stream(1), _Stream(2)
    warnings.simplefilter("ignore", ResourceWarning)
    worker = _Worker(Outbox(sink))
    threading.Thread(target=worker.listen, args=(source,), daemon=True).start()
    for name in imports:
        attempt(partial(importlib.import_module, name), lambda _: None)
    limit = psutil.Process().memory_info().data + memory
    with suppress(ValueError, OverflowError):  # A lower limit is in force already.
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    worker.serve()
