"""The supervisor: a script that runs a provider, and sees that nothing of it outlives the host process.

Usage: python -I -S supervisor.py HOST_PID GRACE FOLDER COMMAND...

When the command ends, the host dies or SIGTERM arrives, it kills every descendant and removes FOLDER.
With GRACE, it waits that many seconds and kills only the group: a container engine has to clean up.
It is a script on the standard library alone, with few imports, because every provider start waits for it.
It watches the host's process id, not a pipe: a forked worker of the host would hold a pipe open.
"""

import os
import sys

POLL_SECONDS = 0.1

if sys.platform == "win32":

    def supervise(host: int, command: list[str], grace: float) -> int:
        """Run the command, and return its exit code.

        A job object takes in every descendant, and kills them when its last handle closes.
        """
        import _winapi
        import ctypes
        import subprocess
        from ctypes import wintypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = wintypes.HANDLE
        job = wintypes.HANDLE(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, 64-bit
        limits[4] = 0x2000  # LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, wintypes.HANDLE(_winapi.GetCurrentProcess()))
        child = subprocess.Popen(command, stdin=sys.stdin, stdout=sys.stdout, stderr=sys.stderr)
        handles = [_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid) for pid in (host, child.pid)]
        _winapi.WaitForMultipleObjects(handles, False, _winapi.INFINITE)
        child.kill()
        return child.wait()

else:
    import select
    import signal

    def supervise(host: int, command: list[str], grace: float) -> int:
        """Run the command, and return its exit code, or 128 plus the signal that ended it."""
        if sys.platform == "linux" and not grace:
            import ctypes

            # PR_SET_CHILD_SUBREAPER: a descendant that leaves its session still ends up as our child.
            ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
        signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawn(command[0], command, os.environ, setpgroup=0, setsigdef=ignored_by_python)
        os.close(0)
        os.close(1)
        try:
            while os.getppid() == host:
                if not select.select([signals], [], [], POLL_SECONDS)[0]:
                    continue
                if set(os.read(signals, 256)) != {signal.SIGCHLD}:
                    break
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] == child:
                        code = os.waitstatus_to_exitcode(ended[1])
                        return code if code >= 0 else 128 - code
            if grace and not os.waitpid(child, os.WNOHANG)[0]:
                select.select([signals], [], [], grace)  # Until it ends, and SIGCHLD comes.
            return 128 + signal.SIGTERM
        finally:
            kill_descendants(child)

    def kill_descendants(group: int) -> None:
        """Kill the process group, then the orphans that fall to us, until there are none."""
        from contextlib import suppress

        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
        with suppress(ChildProcessError):
            while True:
                for pid in children():
                    os.kill(pid, signal.SIGKILL)
                os.wait()

    def children() -> list[int]:
        """Return the ids of our own children, on Linux. Elsewhere we do not inherit orphans."""
        found = []
        for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
            try:
                with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                    parent = int(stat.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                continue
            if parent == os.getpid():
                found.append(int(name))
        return found


def main(host: str, grace: str, folder: str, *command: str) -> int:
    try:
        return supervise(int(host), list(command), float(grace))
    except OSError as error:
        print(f"Cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    finally:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
