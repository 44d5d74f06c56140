"""The values that are mere imports, which another Python can import for itself."""

import sys
from types import FunctionType, ModuleType
from typing import Any

from agentcell.notebook.data.digests.packages import is_library


def import_path(name: str, value: Any) -> tuple[str, str] | None:
    """The module, and the name in it if any, from which a variable was imported.

    Of a library, anything callable counts, such as `log` or `norm`. Of the user's own module, only a function
    or a class does: any other object may have been changed since.
    """
    if issubclass(type(value), ModuleType):
        return value.__name__, ""
    if not callable(value):
        return None
    is_defined = issubclass(type(value), type | FunctionType)
    home = value.__module__ if is_defined else None
    if home == "__main__":
        return None
    names = (name, value.__name__) if is_defined else (name,)
    for module in [home, *sorted(sys.modules.copy(), key=len)]:
        loaded = sys.modules.get(module or "")
        members = object.__getattribute__(loaded, "__dict__") if issubclass(type(loaded), ModuleType) else {}
        for each in names:
            if module and members.get(each) is value and (module == home or is_library(module)):
                return module, each
    return None
