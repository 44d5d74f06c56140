"""The protocol for a kind of value: how it is summed up, described, queried and versioned."""

from collections.abc import Iterable
from typing import Any, ClassVar

from agentcell._libraries import is_a
from agentcell.driver import Part
from agentcell.notebook.data.kinds import dimensions, type_name
from agentcell.notebook.data.queries.language import Query
from agentcell.notebook.data.queries.names import refusal
from agentcell.notebook.data.reprs import bounded_repr
from agentcell.notebook.data.text import ROOM


class Source:
    """A value as an agent meets it. Each kind is a subclass, and this class stands for any other value.

    No kind imports its library: a value of it can only exist once the user has.
    """

    CLASSES: ClassVar[tuple[str, ...]] = ()
    """Those of its values, named like `pandas.DataFrame`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @classmethod
    def holds(cls, value: object) -> bool:
        """Whether a value is of this kind. It runs none of the user's code."""
        return is_a(value, *cls.CLASSES)

    @property
    def is_private(self) -> bool:
        """Whether the agent may see it only once the user has mentioned it."""
        return True

    def summary(self) -> str:
        """Its size in a few words. They hold none of its content, and nothing is computed for them."""
        return dimensions(self.value)

    def describe(self) -> Iterable[str | Part]:
        """What a colleague would want to know of it: lines of text, and any pictures."""
        return [bounded_repr(self.value, ROOM)]

    def query(self, query: Query) -> str:
        """Answer a query, or raise `ToolError` with what to do instead."""
        raise refusal(f"Only a data frame or a Series can be queried, and this is a {type_name(self.value)}.")

    def version(self) -> str | None:
        """The version of what its description rests on, if that is not simply the value."""
        return None
