"""The commands that a step runs: they end on Stop, and the model learns how they ended."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil

from agentcell.notebook.kernel.main_thread import MainThreadExecutor
from agentcell.notebook.steps.capture import Capture
from agentcell.notebook.steps.patching import patched

_INSTALL = re.compile(
    r"""(^|[;&]|-m)\s*['"]?(\S*/)?(uv )?(pip[\d.]*|conda|(micro)?mamba)['"]? +(-\S+ +)*install\b"""
)
_PIPED = "[The pipe hides whether the installation worked. Read its output, or use install_packages.]\n"


@contextmanager
def shell_escapes(shell: Any, capture: Capture, check_interrupt: Callable[[], None]) -> Iterator[None]:
    """Have `!command` and `%run`, which swallow an interrupt, pass it on."""
    system, getoutput, run_file, expand = shell.system, shell.getoutput, shell.safe_execfile, shell.var_expand

    def run_command(command: str) -> None:
        # `$name` is looked up in the caller's frame, and this function and the lambda are two more.
        with patched(shell, "var_expand", lambda text, depth: expand(text, depth + 2)):
            system(command)
        check_interrupt()
        code, install = shell.user_ns.get("_exit_code"), _INSTALL.search(command)
        if code and install:
            raise RuntimeError(f"The installation failed with exit code {code}. Try install_packages.")
        if code:
            capture.tell(f"[The command ended with exit code {code}.]\n")
        elif install and "|" in command[install.end() :]:
            capture.tell(_PIPED)

    def read_command(*arguments: Any, depth: int = 0, **options: Any) -> Any:
        output = getoutput(*arguments, depth=depth + 1, **options)
        check_interrupt()
        return output

    def run_script(*arguments: Any, **options: Any) -> None:
        run_file(*arguments, **options)
        check_interrupt()

    with (
        patched(shell, "system", run_command),
        patched(shell, "getoutput", read_command),
        patched(shell, "safe_execfile", run_script),
    ):
        yield


@contextmanager
def subprocesses(capture: Capture, executor: MainThreadExecutor) -> Iterator[None]:
    """Have Stop interrupt the step's processes, as Interrupt Kernel does those of a plain cell."""
    started: list[subprocess.Popen[Any]] = []
    real_start, real_system = subprocess.Popen.__init__, os.system

    def start(process: subprocess.Popen[Any], *arguments: Any, **options: Any) -> None:
        real_start(process, *arguments, **options)
        if capture.is_speaking():
            started[:] = [each for each in (*started, process) if each.returncode is None]

    def system(command: Any) -> int:
        """`os.system`, but for that the real one ignores interrupts. It returns a wait status."""
        if not capture.is_speaking():
            return real_system(command)
        code = subprocess.call(command, shell=True, close_fds=False)
        return -code if code < 0 else code << 8

    def interrupt() -> None:
        for process in [each for root in started if root.returncode is None for each in _family(root.pid)]:
            with suppress(OSError, psutil.Error):
                if os.getpgid(process.pid) == os.getpgrp():  # One that has left the group is meant to last.
                    process.send_signal(signal.SIGINT)

    with ExitStack() as undo:
        if os.name == "posix":
            undo.enter_context(patched(subprocess.Popen, "__init__", start))
            undo.enter_context(patched(os, "system", system))
            undo.enter_context(patched(executor, "on_stop", interrupt))
        yield


def _family(pid: int) -> list[psutil.Process]:
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []
