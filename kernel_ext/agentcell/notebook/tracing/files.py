"""The files that a step reads and writes."""

import functools
import glob
import os
import re
import site
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from agentcell._text import encodable
from agentcell.notebook.data import MISSING, UNKNOWN, file_version, version_of
from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.tracing.traces import MAX_ENTRIES

OTHER_FILES = "(further files)"
"""The entry that stands for those past the limit, and for any whose name is not UTF-8."""

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/var/cache", "/System", "/Library")
_IMPORTERS = ("importlib", "_frozen_importlib", "pkg_resources", "pkgutil")
"""The modules that list the working folder only because Python looks for code there."""
_GLOBBERS = ("glob", "pathlib")
_TABLES = (".csv", ".tsv", ".parquet", ".feather", ".arrow", ".xlsx", ".jsonl", ".npy", ".npz")
_WRITING = os.O_WRONLY | os.O_RDWR
_watches: list["FileWatch"] = []


def path_version(name: str, folder: Path) -> str:
    """The version of a file, of a folder, of all that a pattern matches, or of the names in `folder/`."""
    path = str(path_of(name, folder))
    if name == OTHER_FILES:
        return UNKNOWN
    if name.endswith("/"):
        return version_of(_matches(f"{glob.escape(path)}/*", lambda each: Path(each).name))
    if "*" not in name:
        return file_version(path)
    start = path.partition("*")[0].rfind("/") + 1
    versions = _matches(
        re.sub(r"[\[?]", r"[\g<0>]", path), lambda each: f"{file_version(each)} {each[start:]}"
    )
    if len(versions) > MAX_ENTRIES:
        return UNKNOWN
    is_whole = not any(each.startswith(UNKNOWN) for each in versions)
    return f"{'' if is_whole else f'{UNKNOWN}-'}{version_of(versions)}" if versions else MISSING


def portable_name(text: str, folder: Path) -> str:
    """A path as a colleague's copy would have it: from the working folder if it is near, or from home."""
    with suppress(OSError, ValueError):
        path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111 - They never raise.
        near = os.path.relpath(path, folder)
        is_near = not (os.path.isabs(text) or text.startswith("~")) or not near.startswith("..")  # noqa: PTH117
        if not is_near and path.is_relative_to(Path.home()):
            path = "~" / path.relative_to(Path.home())
        return Path(near if is_near else path).as_posix() if text.strip() else ""
    return ""


def path_of(name: str, folder: Path) -> Path:
    """The path that a portable name stands for here."""
    return Path.home() / name[2:] if name.startswith("~/") else folder / name


def _matches(pattern: str, describe: Callable[[str], str]) -> list[str]:
    """Of each match but notebooks, which change by being run."""
    found = islice(glob.iglob(pattern, recursive=True), MAX_ENTRIES + 1)  # noqa: PTH207 - It may be absolute.
    return [describe(each) for each in sorted(found) if not each.endswith(".ipynb")]


class FileWatch:
    """The watch on one step's files.

    Attributes:
        read: The version of each that it read, from before it ran, by its name.
        written: The names of those that it made or changed.
    """

    def __init__(self, folder: Path, known: Collection[str], is_own: Callable[[], bool]) -> None:
        """`known` are the names to pass over, and `is_own` says whether the caller is the step."""
        self.read: dict[str, str] = {}
        self.written: set[str] = set()
        self._known = known
        self._is_own = is_own
        self._folder = folder
        self._lock = threading.RLock()
        self._is_reading = False
        self._opened: set[str] = set()
        """Those that it has opened for what they held before it."""
        self._stamps: dict[str, object] = {}

    @contextmanager
    def watching(self, named: Iterable[str], loaded: Iterable[str], *, probes: bool) -> Iterator[None]:
        """Watch a block.

        Args:
            named: The texts in it that may be paths.
            loaded: Those of them that it reads, whether or not Python can see that.
            probes: Whether it asks if files exist.
        """
        names = {
            name for text in named if (name := portable_name(text, self._folder)) and self._may_be_data(name)
        }
        absent = {name for name in names if "*" not in name and not self._exists(name)}
        for name in sorted(names - absent):
            self._note(name)
        self._opened |= self.read.keys() & {portable_name(text, self._folder) for text in loaded}
        _install_hook()
        _watches.append(self)
        try:
            yield
        finally:
            _watches.remove(self)
        self.written |= {name for name in absent if self._exists(name)}
        self.written |= {name for name in self.read if self._is_rewritten(name)}
        self.read = {name: version for name, version in self.read.items() if self._is_input(name, version)}
        # What it has read and then replaced is gone, so only what the step makes can tell of a change.
        self.read |= dict.fromkeys(sorted(self._opened & self.written), UNKNOWN)
        for name in sorted(absent - self.written) if probes else ():
            if re.search(r"\S\.[A-Za-z]\w{1,7}$", name):
                self._note(name)

    def note_modules(self, names: Iterable[str]) -> None:
        """Note the source of those modules that are the user's own, in or beside the working folder."""
        for name in sorted(names):
            file = str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
            is_near = Path(file).is_relative_to(self._folder.parent)
            if is_near and not is_library(name) and name != "__main__":
                self._note(Path(os.path.relpath(file, self._folder)).as_posix())

    def hear(self, event: str, arguments: tuple[Any, ...], caller: str) -> None:
        if not (isinstance(arguments[0], str | bytes | os.PathLike) and self._is_own()):
            return
        with self._lock:
            name = "" if self._is_reading else portable_name(os.fsdecode(arguments[0]), self._folder)
            if not name or is_program(path := path_of(name, self._folder), self._folder):
                return
            if event == "sqlite3.connect":
                if path.is_file():
                    self._note(name, UNKNOWN)
            elif event != "open":
                if not (event == "os.scandir" and caller.startswith(_GLOBBERS) and self._has_pattern(name)):
                    self._note(f"{name}/")
            elif arguments[2] & _WRITING:
                self.written.add(name)
            elif not path.is_dir():
                self._note(name)
                if self.read.get(name, MISSING) != MISSING and not self._is_replaced(name):
                    self._opened.add(name)

    def _has_pattern(self, folder: str) -> bool:
        """Whether a pattern stands for the files of a folder, whose other files then do not count."""
        patterns = (name for name, version in self.read.items() if "*" in name and version != MISSING)
        return any(Path(name).parent == Path(folder) for name in patterns)

    def _is_replaced(self, name: str) -> bool:
        """Whether the step has written a file, if only with what it held."""
        return name in self.written or self._stamps[name] != self._stamp(name)

    def _is_rewritten(self, name: str) -> bool:
        """Whether the step has written to a file, a folder or what a pattern matches."""
        if self.read[name] == UNKNOWN:
            return False
        if "*" in name or os.path.isdir(path_of(name, self._folder)):  # noqa: PTH112 - It never raises.
            is_touched = not name.endswith("/") and any(each.startswith(f"{name}/") for each in self.written)
        else:
            is_touched = self._is_replaced(name)
        return is_touched or self.read[name] != self._version(name)

    def _is_input(self, name: str, version: str) -> bool:
        """What the step has written is none. Nor is a text that only looks like a pattern."""
        return name not in self.written and not ("*" in name and version == MISSING)

    def _stamp(self, name: str) -> object:
        with suppress(OSError, ValueError):
            status = path_of(name, self._folder).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def _note(self, name: str, version: str = "") -> None:
        if name in self.read or name in self.written or name in self._known:
            return
        name = name if len(self.read) < MAX_ENTRIES and encodable(name) == name else OTHER_FILES
        self._is_reading = True
        try:
            self._stamps[name], self.read[name] = self._stamp(name), version or self._version(name)
        finally:
            self._is_reading = False

    def _exists(self, name: str) -> bool:
        return os.path.lexists(path_of(name, self._folder))

    def _version(self, name: str) -> str:
        return path_version(name, self._folder)

    def _may_be_data(self, name: str) -> bool:
        """Not a folder that holds the notebook, which changes by being run, nor a pattern for anything."""
        fixed = Path(os.path.normpath(path_of(name.partition("*")[0], self._folder)))
        if "*" in name:
            return "." in Path(name).name.strip(".") or not self._folder.is_relative_to(fixed)
        fixed = fixed.with_suffix("") if fixed.suffix == ".py" else fixed  # A script to run.
        return not (self._folder.is_relative_to(fixed) or is_program(fixed, self._folder))


def is_program(path: Path, folder: Path) -> bool:
    """Whether a file belongs to Python, a library or the system, or is one's cache or settings."""
    path = Path(os.path.normpath(path))
    is_inside = path.is_relative_to(folder)
    parts = path.relative_to(folder if is_inside else os.path.commonpath([path, folder])).parts
    is_hidden = path.suffix not in _TABLES and any(p.startswith(".") or p == "__pycache__" for p in parts)
    if is_hidden or path.suffix in (".py", ".pyc", ".so"):
        return True
    if any(path.is_relative_to(each) and not folder.is_relative_to(each) for each in _installed()):
        return True
    return "site-packages" in parts or path.suffix in (".ttf", ".otf", ".afm")


@functools.cache
def _installed() -> tuple[str, ...]:
    settings = (os.environ.get(name) for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"))
    own = (str(Path.home() / "Library" / "Caches"), *filter(None, settings))
    return (*_SYSTEM, *own, sys.prefix, sys.base_prefix, *site.getsitepackages())


@functools.cache
def _install_hook() -> None:
    """Python cannot take such a hook away again, so one serves all steps."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _watches and event in ("open", "os.listdir", "os.scandir", "sqlite3.connect"):
            with suppress(Exception):  # It would fail the user's own call.
                caller = "" if event == "open" else sys._getframe(1).f_globals.get("__name__", "")
                if not caller.startswith(_IMPORTERS):
                    _watches[-1].hear(event, arguments, caller)

    sys.addaudithook(hook)
