"""The versions of a kernel's variables. Each is hashed once, until code has run that may change it."""

from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook import data
from agentcell.notebook.tracing.products import is_small_table, product_version

ANY_ORDER = "~"
"""What stands between a table's version and the one that leaves the order of its rows aside."""


class Versions:
    """The versions of one namespace. Its methods are for the main thread, but for `forget`."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.era = 0
        """How often code has run that may have changed a variable."""
        self._namespace = namespace
        self._known: dict[str, str] = {}

    def of(self, name: str) -> str:
        known = self._known
        if name not in known and name in self._namespace:
            version = data.version_of(value := self._namespace[name])
            if is_a(value, "polars.DataFrame") and is_small_table(value):  # Its groups come in any order.
                version += ANY_ORDER + product_version(value, any_order=True)
            known[name] = version
        return known.get(name, data.MISSING)

    def known(self) -> dict[str, str]:
        """Those that have been hashed already."""
        return dict(self._known)

    def forget(self) -> None:
        self._known, self.era = {}, self.era + 1
