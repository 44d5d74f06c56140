"""The arrays and datasets of xarray."""

from collections.abc import Iterator, Mapping
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.kinds import ARRAY
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.text import ROOM, lines_of, listing
from agentcell.notebook.data.values.arrays import value_range


class LabelledArray(Source):
    """A `Dataset` or a `DataArray`. What is on disk or in Dask's chunks is not loaded."""

    CLASSES = ("xarray.Dataset", "xarray.DataArray")

    def summary(self) -> str:
        return " x ".join(f"{size:,}" for size in self.value.sizes.values())

    def describe(self) -> Iterator[str]:
        value, is_dataset = self.value, is_a(self.value, "xarray.Dataset")
        yield f"Dimensions: {listing([f'{name} ({size:,})' for name, size in value.sizes.items()], 500)}"
        variables = value.data_vars.variables if is_dataset else {value.name or "values": value.variable}
        for heading, group in (("coordinates", value.coords.variables), ("variables", variables)):
            yield f"{heading.capitalize()}:" + " none" * (not group)
            yield from lines_of((_line(*pair) for pair in group.items()), len(group), heading, ROOM * 2 // 5)
        if is_dataset and value.attrs:
            yield f"Attributes: {_attributes(value.attrs, 800)}"


def _line(name: object, variable: Any) -> str:
    facts = [f"({', '.join(map(str, variable.dims))}) {variable.dtype}"]
    if is_a(variable, "xarray.IndexVariable") and variable.size:
        index = variable.to_index()
        facts.append(f"from {cell(index[0], 40)} to {cell(index[-1], 40)}")
    elif not is_a(data := variable._data, ARRAY):  # `data` itself would load it.
        facts.append("not loaded")
    elif data.dtype.kind in "biufmM":
        facts.append(value_range(data).replace("Range: ", ""))
    return f"- {cell(name, 60)}: {'; '.join(filter(None, [*facts, _attributes(variable.attrs, 150)]))}"


def _attributes(attributes: Mapping[object, object], room: int) -> str:
    return listing([f"{name}={cell(value, 100)}" for name, value in attributes.items()], room)
