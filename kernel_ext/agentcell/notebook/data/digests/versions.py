"""The text of a version, as recordings store it, and how two of them compare.

| Version | Of |
|---|---|
| `3f9c...` | Something that was read whole |
| `3f9c...-py311` | A value with code in it, which counts by its bytecode under that Python |
| `unknown-3f9c...` | Something of which only a part could be read. The digest is of that part |
| `unknown` | Something that could not be read |
| `missing` | A path at which there is nothing |
"""

import sys
from typing import Literal

UNKNOWN = "unknown"
MISSING = "missing"
_PYTHON = f"py{sys.version_info.major}{sys.version_info.minor}"


def make_version(digest: bytes, *, whole: bool = True, bytecode: bool = False) -> str:
    """Return the version for a digest."""
    return "-".join([UNKNOWN] * (not whole) + [digest[:12].hex()] + [_PYTHON] * bytecode)


def compare_versions(old: str, new: str) -> Literal["same", "changed", "unknown"]:
    """Compare two versions. It is "changed" only if a part that both could read differs."""
    if UNKNOWN in (old, new):
        return "unknown"
    (old_digest, old_python), (new_digest, new_python) = _fields(old), _fields(new)
    if old_python and new_python and old_python != new_python:
        return "unknown"
    if old_digest != new_digest:
        return "changed"
    return "unknown" if old.startswith(UNKNOWN) or new.startswith(UNKNOWN) else "same"


def _fields(version: str) -> tuple[str, str]:
    digest, _, python = version.removeprefix(f"{UNKNOWN}-").partition("-")
    return digest, python
