"""A real PostgreSQL server in a temporary folder, reached through a socket in that folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from support import eventually, require

PASSWORD = "made-up-database-password"
# Its input ends with this process, so the server and its folder go even if pytest is killed.
_CLEAN_UP = 'read -r _; "$0" stop -D data -m immediate; rm -rf "$1"'


def _programs():
    """Debian keeps the server's programs off PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return Path(require(installed[-1] if installed else "initdb", "install postgresql")).resolve().parent


class Server:
    def __init__(self):
        self._programs = _programs()
        # Not pytest's folder: only its owner may enter that, and its path is too long for a socket.
        self._folder = Path(tempfile.mkdtemp(prefix="pg-"))
        self._as_owner = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._as_owner |= {"user": "nobody", "extra_groups": []}
        subprocess.run(
            [self._programs / "initdb", "--no-sync", "-A", "trust", "-U", "tester", "-E", "UTF8", "data"],
            check=True,
            stdout=subprocess.DEVNULL,
            **self._as_owner,
        )
        self._janitor = subprocess.Popen(
            ["sh", "-c", _CLEAN_UP, self._programs / "pg_ctl", self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            **self._as_owner,
        )
        self.start()

    @property
    def running(self):
        return self._process.poll() is None

    def start(self):
        settings = ["-k", self._folder, "-c", "listen_addresses=", "-c", "fsync=off"]
        self._process = subprocess.Popen(
            [self._programs / "postgres", "-D", "data", *settings], **self._as_owner
        )
        eventually(self._answers)

    def crash(self):
        """End it without a checkpoint, so that the next start has to recover from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def close(self):
        self.crash()
        self._janitor.communicate(b"\n")

    def new_database(self):
        """The URL of an empty place for a store. A schema is much quicker to make than a database."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self._url}&options=-csearch_path%3D{name}"

    def whole_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self._url.replace("/postgres?", f"/{name}?")

    def execute(self, statement, url=None):
        with psycopg.connect(url or self._url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @property
    def _url(self):
        return f"postgresql://tester:{PASSWORD}@/postgres?host={self._folder}"

    def _answers(self):
        assert self.running, "PostgreSQL ended at its start"
        try:
            return self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
