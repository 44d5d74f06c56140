"""The version of a file or folder, which goes by content, so that a colleague's copy has the same."""

import functools
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from agentcell.notebook.data.digests.versions import MISSING, UNKNOWN, make_version

MAX_BYTES = 256 << 20
"""Of a larger file, or of the files of a larger folder, only samples are read."""
MAX_ENTRIES = 10_000
"""A folder with more entries than this, at any depth, is unknown."""
_SAMPLES = 16
_SAMPLE_BYTES = 1 << 16
_CLOCK_TICK_NS = 2_000_000_000  # The coarsest that a file system's times get.
# Closing a file ends every lock that this process has on it, so one that may be a database is not opened.
_DATABASES = (".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".ddb", ".gpkg", ".wal", "-wal", "-shm")
# What tools leave in a folder, and what differs between two copies of it.
_LITTER = {".git", ".ipynb_checkpoints", "__pycache__", ".DS_Store"}


def file_version(path: str | os.PathLike[str]) -> str:
    """Return the version of a file or folder, for `compare_versions`. It never raises, and opens no device.

    Past `MAX_BYTES` it covers sizes and samples, so it can show a change but never that there was none.
    """
    try:
        file = Path(path).absolute()
        status = file.stat()
        if stat.S_ISDIR(status.st_mode):
            return _folder_version(file)
        return _file_version(file, status, _SAMPLES if status.st_size > MAX_BYTES else None)
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    except (OSError, ValueError):
        return UNKNOWN


def _file_version(file: Path, status: os.stat_result, samples: int | None) -> str:
    if not stat.S_ISREG(status.st_mode) or file.name.endswith(_DATABASES):
        return UNKNOWN
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    # A file that was written just now could be written again without a change to its times.
    settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
    try:
        return (_read if settled else _read.__wrapped__)(file, stamp, samples)
    except OSError:
        return UNKNOWN


@functools.lru_cache(maxsize=4 * MAX_ENTRIES)
def _read(file: Path, stamp: tuple[int, ...], samples: int | None) -> str:
    """Read a file's version. The stamp is only the cache's key."""
    with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as stream:
        status = os.fstat(stream.fileno())
        # The files of /proc and its like claim to be empty and to take no room, and some never end.
        if not stat.S_ISREG(status.st_mode) or (not status.st_size and stream.read(1) != b""):
            return UNKNOWN
        state = hashlib.sha256(b"file %d " % status.st_size)
        if samples is None:
            for _ in range(0, status.st_size, 1 << 20):
                state.update(stream.read(1 << 20))
        else:
            last = max(status.st_size - _SAMPLE_BYTES, 0)
            for offset in sorted({last * number // (samples - 1) for number in range(samples)}):
                state.update(os.pread(stream.fileno(), _SAMPLE_BYTES, offset))
    return make_version(state.digest(), whole=samples is None)


def _folder_version(folder: Path) -> str:
    entries = []
    for entry in _entries(folder):
        entries.append(entry)
        if len(entries) > MAX_ENTRIES:
            return UNKNOWN
    large = sum(status.st_size for _, status in entries if status and _is_file(status)) > MAX_BYTES
    state, whole = hashlib.sha256(b"folder"), True
    for path, status in sorted(entries, key=lambda entry: entry[0].parts):
        if status is None:
            version = UNKNOWN
        elif stat.S_ISDIR(status.st_mode):
            version = "folder"
        else:
            version = _file_version(path, status, 2 if large and status.st_size > _SAMPLE_BYTES else None)
        whole &= not version.startswith(UNKNOWN)
        state.update(b"%s\0%s\0" % (os.fsencode(path.relative_to(folder)), version.encode()))
    return make_version(state.digest(), whole=whole)


def _is_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode)


def _entries(folder: Path) -> Iterator[tuple[Path, os.stat_result | None]]:
    """Yield all that is in a folder, through links. What cannot be read has no status."""
    pending, listed = [folder], {folder.resolve()}
    while pending:
        with os.scandir(pending.pop()) as listing:
            names = [Path(entry.path) for _, entry in zip(range(MAX_ENTRIES + 1), listing, strict=False)]
        for path in sorted(name for name in names if name.name not in _LITTER):
            try:
                status = path.stat()
            except OSError:
                yield path, None
                continue
            if stat.S_ISDIR(status.st_mode) and not os.access(path, os.R_OK | os.X_OK):
                yield path, None
                continue
            yield path, status
            if stat.S_ISDIR(status.st_mode) and (real := path.resolve()) not in listed:
                listed.add(real)
                pending.append(path)
