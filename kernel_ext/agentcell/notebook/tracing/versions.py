"""The versions of a kernel's variables. Each is hashed once, until code has run that may change it."""

from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook import data
from agentcell.notebook.data.paths import leads_anywhere, value_at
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
        """The version of a variable, or of the value at a path."""
        known = self._known
        if name not in known and leads_anywhere(name, self._namespace):
            version = data.version_of(value := value_at(name, self._namespace))
            if is_a(value, "polars.DataFrame") and is_small_table(value):  # Its groups come in any order.
                version += ANY_ORDER + product_version(value, any_order=True)
            known[name] = version
        return known.get(name, data.MISSING)

    def known(self) -> dict[str, str]:
        """Those of the variables that have been hashed already."""
        return {name: version for name, version in self._known.items() if name in self._namespace}

    def forget(self) -> None:
        self._known, self.era = {}, self.era + 1
