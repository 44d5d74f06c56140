"""What counts in the objects of data libraries, where that is not what pickle would save.

Many of them fill caches as they are used, or note how long they took. None of that is a change.
"""

import sys
from collections.abc import Iterable
from typing import Any

from agentcell.notebook.data.digests.charts import chart_parts
from agentcell.notebook.data.digests.sequences import Reader
from agentcell.notebook.data.digests.tables import data_parts
from agentcell.notebook.data.digests.walk import Parts, RawBytes
from agentcell.notebook.data.kinds import ARRAY, FRAMES, SERIES

_VOLATILE = {
    "pandas": {"_cache"},
    "sklearn": {"_sklearn_version", "_n_threads", "n_threads"},
    "statsmodels": {"_cache"},
    "xarray": {"_cache", "_close"},
}
_RESULT_FIELDS = ("params", "normalized_cov_params", "cov_params_default", "scale", "cov_type", "use_t")
_GROUPING_OPTIONS = ("as_index", "sort", "group_keys", "observed", "dropna", "_selection")


def library_reader(kind: type) -> Reader | None:
    """Return the reader for a class that needs one of its own."""
    for paths, reader in _READERS.items():
        for path in paths:
            module, _, name = path.rpartition(".")
            cls = getattr(sys.modules.get(module), "__dict__", {}).get(name)
            if isinstance(cls, type) and issubclass(kind, cls):
                return reader
    return None


def volatile_attributes(kind: type) -> frozenset[str]:
    """Return the attributes of a class's instances that say nothing of their value."""
    packages = {str(cls.__module__).partition(".")[0] for cls in kind.__mro__}
    return frozenset().union(*(_VOLATILE.get(package, ()) for package in packages))


def _fields(value: object, names: Iterable[str]) -> dict[str, object]:
    return {name: getattr(value, name, None) for name in names}


def _pandas(value: Any) -> Parts:
    yield from data_parts(value)
    yield getattr(value, "freqstr", None) if not hasattr(type(value), "iloc") else None
    if type(value).__module__.partition(".")[0] != "pandas":  # Such as a GeoDataFrame.
        yield _fields(value, getattr(value, "_metadata", ()))
        yield str(getattr(value, "crs", None))


def _groupby(groups: Any) -> Parts:
    grouper = getattr(groups, "_grouper", None) or groups.grouper
    yield from (type(groups), groups.obj, _fields(groups, _GROUPING_OPTIONS))
    yield [(grouping.name, grouping.grouping_vector) for grouping in grouper.groupings]


def _styler(styler: Any) -> Parts:
    yield type(styler)
    for name, value in sorted(vars(styler).items()):
        if name.startswith("_display_funcs"):  # Drawing it enters the default for every cell.
            default = value.default_factory()
            yield default
            yield {cell: form for cell, form in value.items() if repr(form) != repr(default)}
        elif not name.startswith(("ctx", "cellstyle_map", "uuid")):
            yield name, value


def _sparse(matrix: Any) -> Iterable[object]:
    rows = matrix.tocsr()
    if not rows.has_canonical_format:  # Many operations put a matrix in order, in place.
        rows = rows.copy()
        rows.sum_duplicates()
    return type(matrix), matrix.shape, rows.data, rows.indices.astype("i8"), rows.indptr.astype("i8")


def _search(search: Any) -> Iterable[object]:
    state = {name: value for name, value in vars(search).items() if name != "refit_time_"}
    results = state.pop("cv_results_", {})
    return type(search), state, {name: value for name, value in results.items() if not name.endswith("_time")}


def _neighbour_tree(tree: Any) -> Iterable[object]:
    # The integers of its state count the queries so far.
    return type(tree), [part for part in tree.__getstate__() if type(part) is not int]


def _statsmodels_wrapper(wrapper: Any) -> Iterable[object]:
    return type(wrapper), {name: value for name, value in vars(wrapper).items() if name != "__doc__"}


def _statsmodels_results(results: Any) -> Iterable[object]:
    return type(results), results.model, _fields(results, _RESULT_FIELDS)


def _statsmodels_model(model: Any) -> Parts:
    yield from (type(model), getattr(model, "formula", None), model._get_init_kwds())
    yield _fields(model.data, ("orig_endog", "orig_exog"))


def _image(image: Any) -> Iterable[object]:
    return "image", image.mode, image.size, image.getpalette(), RawBytes(image.tobytes())


_READERS: dict[tuple[str, ...], Reader] = {
    ("pandas.DataFrame", "pandas.Series", "pandas.Index"): _pandas,
    (*FRAMES, *SERIES, ARRAY, "numpy.generic"): data_parts,
    ("pandas.core.groupby.groupby.GroupBy",): _groupby,
    ("pandas.io.formats.style.Styler",): _styler,
    ("scipy.sparse.spmatrix", "scipy.sparse.sparray"): _sparse,
    ("sklearn.model_selection._search.BaseSearchCV",): _search,
    ("sklearn.neighbors.KDTree", "sklearn.neighbors.BallTree"): _neighbour_tree,
    ("statsmodels.base.wrapper.ResultsWrapper",): _statsmodels_wrapper,
    ("statsmodels.base.model.Results",): _statsmodels_results,
    ("statsmodels.base.model.Model",): _statsmodels_model,
    ("matplotlib.artist.Artist", "seaborn.axisgrid._BaseGrid"): chart_parts,
    ("PIL.Image.Image",): _image,
    ("agentcell.toolsy.Tool",): lambda tool: ("tool", tool.__wrapped__, repr(tool.manifest)),
    ("ipywidgets.ValueWidget",): lambda widget: (type(widget), widget.value),
}
