"""Which modules are installed libraries, and which are the user's own code."""

import functools
import sys
import sysconfig
from pathlib import Path

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def is_library(module: object) -> bool:
    """Return whether the module of this name came with Python or was installed, in whatever folder."""
    if not isinstance(module, str) or module == "__main__":
        return False
    package = module.partition(".")[0]
    if package in sys.builtin_module_names or package == "agentcell":
        return True
    # A module that an extension or a package makes up has no file, but its package has.
    files = (getattr(sys.modules.get(name), "__file__", None) for name in (module, package))
    file = next((file for file in files if isinstance(file, str)), None)
    return _is_installed(file, package) if file else package in sys.stdlib_module_names


def is_among_libraries(path: Path) -> bool:
    """Return whether a file lies in one of the usual folders for Python's libraries."""
    return path.is_relative_to(_STANDARD_LIBRARY) or bool({"site-packages", "dist-packages"} & {*path.parts})


@functools.cache
def _is_installed(file: str, package: str) -> bool:
    if is_among_libraries(path := Path(file)):
        return True
    # `pip install --target` may fill any folder, also one that holds the user's modules.
    tops = (each for each in (path, *path.parents) if each.name.partition(".")[0] == package)
    return any(top.name in _installed_in(top.parent) for top in tops)


def _installed_in(folder: Path) -> set[str]:
    """Return the names in a folder that an installer has recorded as its own."""
    try:
        return set().union(*map(_recorded, folder.glob("*.dist-info/RECORD")))
    except OSError:
        return set()


@functools.cache
def _recorded(record: Path) -> frozenset[str]:
    lines = record.read_text(errors="replace").splitlines()
    return frozenset(line.partition(",")[0].partition("/")[0] for line in lines)
