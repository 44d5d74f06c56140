"""The process of a test's kernel: started as Jupyter starts one, or forked from one that has its imports."""

import gc
import json
import multiprocessing
import os
import signal
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait

# These take three seconds. A kernel that is started with a `python` tests agentcell's late imports.
_IMPORTS = """
    ipykernel.kernelapp ipykernel.debugger pandas narwhals markdown_it filelock psutil jedi
    sqlalchemy.dialects.sqlite uvicorn.protocols.http.h11_impl httpcore2
    nbformat jsonschema bs4 PIL.Image nh3 markdownify pygments.lexers.python
    agentcell.notebook.turns.agent_cell agentcell_claude
"""
_STAND_IN = """
import json, os, signal, socket, sys
(line := socket.socket(socket.AF_UNIX)).connect(sys.argv[1])
line.sendall(json.dumps([sys.argv[2], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
pid = int(line.recv(20))
signal.signal(signal.SIGINT, lambda *_: os.killpg(pid, signal.SIGINT))
line.recv(1)
"""
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(_IMPORTS.split())


class KernelProcess:
    """A kernel in a process group of its own. It is forked, unless it needs a `python` to start it."""

    def __init__(self, connection_file, folder, environment, python=None):
        environment = {**environment, "JPY_PARENT_PID": str(os.getpid())}
        if python:
            argv = [python, "-m", "ipykernel_launcher", "-f", connection_file]
            process = subprocess.Popen(
                argv, cwd=folder, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
            )
            self._wait = process.wait
        else:
            process = _forks.Process(target=_run_kernel, args=(connection_file, folder, environment))
            process.start()
            self._wait, self.sentinel = process.join, process.sentinel
        self.pid = process.pid

    def interrupt(self):
        os.killpg(self.pid, signal.SIGINT)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._wait()


@contextmanager
def forking_command():
    """Gives the command for a kernelspec whose kernels are forked. Its process stands in for the kernel's."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            kernel = KernelProcess(*json.loads(self.rfile.readline()))
            self.wfile.write(b"%d\n" % kernel.pid)
            wait([self.connection, kernel.sentinel])
            kernel.kill()

    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/s", Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield [sys.executable, "-S", "-c", _STAND_IN, f"{folder}/s", "{connection_file}"]
        finally:
            server.shutdown()


def _run_kernel(connection_file, folder, environment):
    import numpy as np
    import pandas as pd
    from ipykernel.kernelapp import launch_new_instance

    gc.freeze()  # A search for garbage among the imports would copy every page of them.
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment | {"JPY_PARENT_PID": str(os.getppid())})
    np.random.seed()
    pd.options.display.max_columns = 20  # As in a kernel. It was imported in none, and would fit a terminal.
    multiprocessing.set_start_method(None, force=True)
    sys.argv = ["ipykernel_launcher", "-f", connection_file]
    launch_new_instance()
