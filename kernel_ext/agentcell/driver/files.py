"""Safe access to a file that the agent can tamper with.

The host has rights that a confined agent must not borrow.
"""

import errno
import os
import stat
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO


def open_below(root: Path, file: Path, *, writable: bool = False) -> BinaryIO:
    """Open a file in the provider's home or workspace, which is `root`, with no link on the way to it.

    A check beforehand would not do: a command can put a link in place between the check and the use.

    Raises:
        OSError: It is missing, lies behind a link, or is no ordinary file.
    """
    if os.open not in os.supports_dir_fd:  # Windows, where there is no boundary to cross.
        if file.resolve() != file:
            raise OSError(errno.ELOOP, "It lies behind a link", str(file))
        return file.open("r+b" if writable else "rb")
    careful, relative = os.O_NOFOLLOW | os.O_NONBLOCK, file.relative_to(root)
    with ExitStack() as handles:
        folder = None
        for name in (str(root), *relative.parent.parts):
            folder = os.open(name, careful | os.O_DIRECTORY, dir_fd=folder)
            handles.callback(os.close, folder)
        handle = os.open(relative.name, careful | (os.O_RDWR if writable else os.O_RDONLY), dir_fd=folder)
        handles.callback(os.close, handle)
        if not stat.S_ISREG(os.fstat(handle).st_mode):
            raise OSError(errno.EINVAL, "It is no ordinary file", str(file))
        return os.fdopen(os.dup(handle), "r+b" if writable else "rb")
