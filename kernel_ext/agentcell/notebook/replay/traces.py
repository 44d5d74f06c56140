"""The trace of a step: what it read and what it made. This is a stored format."""

from typing import Self

from pydantic import BaseModel


class Trace(BaseModel):
    """The inputs and the products of one step, each as a digest."""

    def without_data(self) -> Self:
        """The trace as a cell's metadata keeps it."""
        return self
