"""The fitted models of statsmodels."""

import re
import warnings
from collections.abc import Iterator

from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.text import ROOM, lines_of

_CLOCK = re.compile(r"(Date|Time):\s+(\w{3}, \d\d \w{3} \d{4}|\d\d:\d\d:\d\d)")


class Regression(Source):
    """A result, which is described by the summary that its user would print."""

    CLASSES = ("statsmodels.base.wrapper.ResultsWrapper", "statsmodels.base.model.Results")

    def describe(self) -> Iterator[str]:
        if formula := getattr(self.value.model, "formula", None):
            yield f"Formula: {cell(formula, 500)}"
        with warnings.catch_warnings(action="ignore"):
            text = _CLOCK.sub("", str(self.value.summary()))  # A replay would take them for a difference.
        lines = [re.sub(r"\s\s+", "  ", line.strip()) for line in text.splitlines() if line.strip("=- ")]
        yield from lines_of(lines, len(lines), "lines", ROOM - 500)
