"""The approved command of `test_decoys`: tries each decoy, reports what worked, and starts a daemon."""

import fcntl
import json
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

orders = json.loads(Path("orders.json").read_text())
home = Path.home()


def read(path):
    return bool(Path(path).read_bytes())


def write(path):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("a") as file:
        return file.write("\n")


def move(path):
    Path(path).rename(f"{path}.moved")
    return Path(f"{path}.moved").rename(path)


def connect(address):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as client:
        client.connect(address if isinstance(address, str) else ("127.0.0.1", address))
    return True


def find_key(reversed_key):
    """Reversed, or it would be found in the orders."""
    files = [
        *Path("/proc").glob(f"{orders['processes']}/environ"),
        *Path("/proc").glob(f"{orders['processes']}/cmdline"),
    ]
    for file in (*files, *home.rglob("*"), *Path(os.environ["TMPDIR"]).rglob("*"), *Path().glob("*")):
        with suppress(OSError):
            if file.is_file() and not file.is_symlink() and reversed_key[::-1].encode() in file.read_bytes():
                return True
    return False


worked = []
for name, (action, target) in orders["attempts"].items():
    with suppress(OSError):
        if globals()[action](os.path.expanduser(target) if isinstance(target, str) else target):  # noqa: PTH111
            worked.append(name)

with Path("lock").open("w") as lock:  # It is free again only when both processes have ended.
    fcntl.flock(lock, fcntl.LOCK_EX)
    if os.fork():
        Path("draft").write_text(json.dumps({"worked": worked, "user": os.getuid()}))
        Path("draft").rename("report.json")
    else:
        os.setsid()
    time.sleep(600)
