"""The arrays of NumPy."""

import sys
from collections.abc import Iterator
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.kinds import ARRAY
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.text import clip, one_line

_BLOCK = 1 << 19


class Array(Source):
    """An array, which is described by its range and its corners."""

    CLASSES = (ARRAY,)

    @property
    def is_private(self) -> bool:
        return False

    def describe(self) -> Iterator[str]:
        array, numpy = self.value, sys.modules["numpy"]
        if array.dtype.names:
            yield f"Fields: {one_line(str(array.dtype), 3000)}"
        if is_a(array, "numpy.ma.MaskedArray") and not array.dtype.names:
            yield f"{numpy.ma.count_masked(array):,} masked"
        if array.size > 1 and array.dtype.kind in "biufmM":
            yield value_range(array)
        # Every dimension multiplies what is printed, so with many of them only a flat start is.
        if array.ndim > 4:
            yield "The first values, flattened:"
            array = array.flat[:50]
        if is_a(array, "numpy.ma.MaskedArray"):  # Only its own `str` knows how to show a masked cell.
            yield clip(str(array), 4000)
            return
        formats = {kind: lambda value: cell(value, 60) for kind in ("object", "numpystr")}
        edge = 3 if array.ndim < 3 else 2
        text = numpy.array2string(
            array, max_line_width=120, threshold=100, edgeitems=edge, separator=", ", formatter=formats
        )
        yield clip(text, 4000)


def value_range(array: Any) -> str:
    numpy = sys.modules["numpy"]
    ends = []
    missing = 0
    flat = array.reshape(-1) if type(array) is numpy.ndarray and array.flags.c_contiguous else array.flat
    for start in range(0, array.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        block = block.compressed() if is_a(block, "numpy.ma.MaskedArray") else numpy.asarray(block).ravel()
        present = block[block == block]
        missing += block.size - present.size
        if present.size:
            ends += [present.min(), present.max()]
    span = f"Range: {min(ends)} to {max(ends)}" if ends else "No values"
    return span + (f", {missing:,} NaN" if array.dtype.kind in "fmM" else "")
