"""The process of a test's kernel: started as Jupyter starts one, or forked from one that has its imports."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress

# These take three seconds. Nothing of agentcell is among them, so its late imports are still tested.
_IMPORTS = """
    ipykernel.kernelapp ipykernel.debugger pandas narwhals markdown_it filelock psutil
    sqlalchemy.dialects.sqlite mcp.server.lowlevel uvicorn.protocols.http.h11_impl httpcore2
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
            self._wait = process.join
        self.pid = process.pid

    def interrupt(self):
        os.killpg(self.pid, signal.SIGINT)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._wait()


def _run_kernel(connection_file, folder, environment):
    import numpy as np
    from ipykernel.kernelapp import launch_new_instance

    gc.freeze()  # A search for garbage among the imports would copy every page of them.
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment | {"JPY_PARENT_PID": str(os.getppid())})
    np.random.seed()
    multiprocessing.set_start_method(None, force=True)
    sys.argv = ["ipykernel_launcher", "-f", connection_file]
    launch_new_instance()
