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
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import psutil
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.kernel.main_thread import MainThreadExecutor, MainThreadQueue
from agentcell.notebook.sandbox.worker_copies import Copies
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


class _Worker:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
        self._shell = _Shell.instance(config=config)
        self._copies = Copies(self._shell.user_ns)
        self._main_thread = MainThreadQueue(None, nullcontext)
        self._executor = MainThreadExecutor(self._main_thread)
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()

    def preload(self, modules: list[str]) -> None:
        """Import as a cell would. Without `get_ipython`, pandas would leave out columns to fit a terminal."""
        with self._shell.builtin_trap:
            for name in modules:
                attempt(partial(importlib.import_module, name), lambda _: None)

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

    def _step(
        self, step: str, code: str, folder: str, loans: Mapping[str, Any], withdrawn: list[str], random: Any
    ) -> None:
        with suppress(OSError):
            os.chdir(folder)
        capture, tracer = ForwardedCapture(self._shell, self._outbox, step), Tracer(self._shell, None)
        tracer.recorded = {step: Trace(random=random)}
        renewed, errors = self._copies.take(loans, withdrawn)

        def run() -> None:
            with tracer.tracing(step, code, capture):
                execute(self._shell, code, capture, self._executor)

        self._outbox.put({"step": step, "kind": "begun", "renewed": renewed})
        with suppress(InterruptedError):
            self._main_thread.call_now(run, self._executor)
        ending = {"trace": tracer.traces.get(step, {}), "written": sorted(tracer.written), "errors": errors}
        self._outbox.put({"step": step, "kind": "done", **ending})


def _import_old_widgets() -> None:
    """Import ipywidgets 7 while there is no shell. Later, as Altair would, it fails for lack of a kernel."""
    if version("ipywidgets").startswith("7."):
        importlib.import_module("ipywidgets")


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
    attempt(_import_old_widgets, lambda _: None)
    worker = _Worker(Outbox(sink))
    threading.Thread(target=worker.listen, args=(source,), daemon=True).start()
    worker.preload(imports)
    limit = psutil.Process().memory_info().data + memory
    with suppress(ValueError, OverflowError):  # A lower limit is in force already.
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    worker.serve()
