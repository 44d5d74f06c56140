"""The paths that a boundary shows or hides, ordered so that no mount undoes another."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Exposure = Literal["link", "write", "read", "hide"]
"""`link` is a symbolic link, made anew inside."""

_STRICTNESS: tuple[Exposure, ...] = ("link", "write", "read", "hide")


@dataclass(frozen=True)
class Mount:
    """A path of the host, which has the same name inside."""

    path: Path
    access: Exposure
    cover: Path | None = None
    """The empty file or folder that is shown in place of a hidden one."""

    @property
    def source(self) -> Path:
        return self.cover or self.path


def show(*paths: Path, access: Exposure = "read") -> Iterator[Mount]:
    """Yield mounts for what the paths lead to, and for the links on the way.

    A missing path is left out, since mounting it would leave an empty file behind.
    """
    for path in filter(os.path.exists, paths):
        yield Mount(real := path.resolve(), access)
        if real != path:
            yield from (Mount(link, "link") for link in links_to(path))


def hide(*paths: Path) -> Iterator[Mount]:
    return (Mount(path.resolve(), "hide") for path in filter(os.path.exists, paths))


def links_to(path: Path) -> Iterator[Path]:
    """Yield every symbolic link that is followed on the way to a path that exists."""
    for step in (path, *path.parents):
        if step.is_symlink():
            yield (link := step.parent.resolve() / step.name)
            yield from links_to(link.parent / link.readlink())


def arrange(wishes: Iterable[Mount], covers: Path) -> list[Mount]:
    """Return the mounts in the order in which to make them.

    Outer paths come first, so the innermost mount holds. Of two for one path, the stricter does.

    Args:
        wishes: The mounts that are wanted, in any order.
        covers: A new folder for the empty files and folders that hide others.
    """
    strictest = {wish.path: wish for wish in sorted(wishes, key=lambda wish: _STRICTNESS.index(wish.access))}
    kept: dict[Path, Mount] = {}
    for path, wish in sorted(strictest.items()):
        outer = next((kept[parent] for parent in path.parents if parent in kept), None)
        inherited = outer.access if outer else "hide"
        if wish.access == inherited or (wish.access == "link" and inherited != "hide"):
            continue
        if outer and outer.cover:  # A cover is read-only inside, so what lies in it needs its place now.
            _stand_in(wish, outer.cover / path.relative_to(outer.path))
            if wish.access == "link":
                continue
        if outer and outer.access == "write":
            # A mount point cannot be renamed, but the folder above it can, unless that is one too.
            between = [parent for parent in path.parents if outer.path in parent.parents]
            kept |= {parent: Mount(parent, "write") for parent in reversed(between)}
        cover = _stand_in(wish, covers / str(len(kept))) if wish.access == "hide" else None
        kept[path] = Mount(path, wish.access, cover)
    return list(kept.values())


def _stand_in(wish: Mount, place: Path) -> Path:
    place.parent.mkdir(parents=True, exist_ok=True)
    if wish.access == "link":
        place.symlink_to(wish.path.readlink())
    elif wish.path.is_dir():
        place.mkdir(exist_ok=True)
    else:
        place.touch()
    return place
