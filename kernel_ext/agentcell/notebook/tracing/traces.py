"""The trace of a step: what it read and what it made. This is a stored format."""

from typing import Annotated, Self

from pydantic import BaseModel, Field

MAX_ENTRIES = 500
"""Of each kind, in one step."""

Versions = Annotated[dict[str, str], Field(max_length=MAX_ENTRIES + 1)]


class Trace(BaseModel):
    """The inputs and the products of one step, each as a version.

    Attributes:
        variables: Those that it read, and that no earlier step of its turn had read or made.
        files: Likewise, the files, folders and patterns that it opened or named.
        random: The state of each global generator that it drew from, as it found it.
        made: The variables that hold data, and that it set or changed.
        charts: The data of those that it showed.
        copies: For a `try_python` step: the kernel's variables that it got copies of.
        wrote: For such a step: whether it tried to write the user's files, which its boundary refused.
        command: For a provider's shell or file step whose product a later step read: what makes that again.
        makes: The names of those products.
    """

    variables: Versions = {}
    files: Versions = {}
    random: dict[str, Annotated[str, Field(max_length=5000)]] = {}
    made: Versions = {}
    charts: list[str] = []
    copies: list[str] = []
    wrote: bool = False
    command: str = ""
    makes: Annotated[list[str], Field(max_length=10 * MAX_ENTRIES)] = []

    def without_data(self) -> Self:
        """The trace as a cell's metadata keeps it: only the inputs, since there is no answer to hold to."""
        return self.model_copy(update={"random": {}, "made": {}, "charts": [], "command": ""})
