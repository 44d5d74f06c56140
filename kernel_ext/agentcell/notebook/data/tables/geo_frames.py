"""The frames and Series of GeoPandas."""

from collections.abc import Iterator

from agentcell._libraries import is_a
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.tables.frames import Frame

_MAX_GEOMETRIES = 3


class GeoFrame(Frame):
    """A frame with geometries, whose coordinates mean nothing without their reference system."""

    CLASSES = ("geopandas.GeoDataFrame", "geopandas.GeoSeries")

    def describe(self) -> Iterator[str]:
        series = [(each.label, each.read()) for each in self.columns if str(each.dtype) == "geometry"]
        for label, shapes in [pair for pair in series if is_a(pair[1], *self.CLASSES)][:_MAX_GEOMETRIES]:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in shapes.geom_type.value_counts().items())
            bounds = "x {0:.10g} to {2:.10g}, y {1:.10g} to {3:.10g}".format(*shapes.total_bounds)
            system = "no CRS"
            if crs := shapes.crs:
                code = ":".join(crs.to_authority() or ())
                system = f"CRS {code} ({crs.name}), in {crs.axis_info[0].unit_name}s"
            yield f"Geometry {cell(label, 60)}: {kinds or 'empty'}; {system}; {bounds}"
        yield from super().describe()
