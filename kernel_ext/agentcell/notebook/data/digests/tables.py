"""The parts of a table or array that go into its digest.

Everything comes a block of rows at a time, so nothing is copied whole, and in a form that does not depend on
how the library happens to lay it out in memory. The libraries' own hashes will not do: pandas takes `1` for
`"1"`, and those of polars change between releases. Recordings hold digests of these parts: keep them.
"""

import array
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.digests.walk import Cells, Parts, RawBytes
from agentcell.notebook.data.kinds import LAZY

BLOCK = 1 << 16

_TYPECODES = {"Int8": "b", "Int16": "h", "Int32": "i", "Int64": "q", "Float32": "f", "Float64": "d"}
_TYPECODES |= {"UInt8": "B", "UInt16": "H", "UInt32": "I", "UInt64": "Q"}


def data_parts(value: Any) -> Parts:
    """Yield the parts of a frame, lazy frame, Series, pandas Index, or NumPy array or scalar."""
    return (Cells(part) if type(part) is list else part for part in _parts(value))


def _parts(value: Any) -> Parts:
    yield type(value)
    if is_a(value, "numpy.generic"):
        yield from _ndarray(sys.modules["numpy"].asarray(value))
    elif is_a(value, "numpy.ndarray"):
        yield from _ndarray(value)
    elif is_a(value, "pandas.DataFrame", "pandas.Series", "pandas.Index"):
        yield from _pandas(value)
    elif is_a(value, "polars.Series", "polars.DataFrame", LAZY):
        yield from _polars(value.to_frame() if is_a(value, "polars.Series") else value)
    else:
        yield tuple(getattr(value, "column_names", ()))
        for column in getattr(value, "columns", [value]):
            yield str(column.type)
            for block in _blocks(column):
                yield from _arrow(block)


def _blocks(values: Any) -> Iterator[Any]:
    return (values[start : start + BLOCK] for start in range(0, len(values), BLOCK))


def _ndarray(values: Any) -> Parts:
    numpy = sys.modules["numpy"]
    yield str(values.shape)
    if values.dtype.names:  # The padding between fields holds whatever was in memory.
        for name in values.dtype.names:
            yield name
            yield from _ndarray(values[name])
        return
    if is_a(values, "numpy.ma.MaskedArray"):
        yield from _ndarray(numpy.ma.getmaskarray(values))
        values = values.filled()
    elif not is_a(values, "numpy.memmap"):
        yield getattr(values, "__dict__", None)  # A subclass may keep its unit here.
    values = numpy.asarray(values)
    yield str(values.dtype)
    for block in _blocks(
        values.reshape(-1) if values.ndim == 1 or values.flags.c_contiguous else values.flat
    ):
        yield _numpy_block(block)


def _numpy_block(block: Any) -> object:
    numpy = sys.modules["numpy"]
    if block.dtype.kind in "OT":
        cells = block.tolist()
        return (set(map(type, cells)) == {str} and _joined(cells)) or cells
    if block.dtype.char in "gG":  # A long double has padding too.
        return block.astype(str).tolist()
    if block.dtype.kind in "fc" and (missing := numpy.isnan(block)).any():
        if block.dtype.kind == "c":
            return block.tolist()
        block = numpy.where(missing, numpy.nan, block)  # The sign of a computed NaN depends on the processor.
    return RawBytes(numpy.ascontiguousarray(block).view("u1"))


def _joined(texts: list[str]) -> RawBytes | None:
    """Join texts with zero bytes. Returns `None` if a zero in one of them makes that ambiguous."""
    return _unambiguous("\0".join(texts).encode(errors="surrogatepass"), len(texts))


def _unambiguous(joined: bytes, count: int) -> RawBytes | None:
    return RawBytes(joined) if joined.count(0) == count - 1 else None


def _pandas(value: Any) -> Parts:
    if is_a(value, "pandas.DataFrame"):
        yield from (value.columns, value.index, value.attrs)
        for _, series in value.items():  # noqa: PERF102 (a frame's `values` would be a copy)
            yield from _pandas_values(series)
    elif is_a(value, "pandas.Series"):
        yield from (value.name, value.index, value.attrs)
        yield from _pandas_values(value)
    else:
        yield tuple(value.names)
        yield from _pandas_index(value)


def _pandas_index(index: Any) -> Parts:
    if is_a(index, "pandas.RangeIndex"):
        yield (len(index), *index[:2])
    elif is_a(index, "pandas.MultiIndex"):
        # Equal indexes may number their levels differently, so each level is put in order first.
        index = index.remove_unused_levels()
        for level, codes in zip(index.levels, index.codes, strict=True):
            yield from _level(level, codes)
    else:
        yield from _pandas_values(index)


def _level(level: Any, codes: Any) -> Parts:
    numpy = sys.modules["numpy"]
    try:
        order = level.argsort()
    except TypeError:
        order = numpy.arange(len(level))
    yield from _pandas_values(level.take(order))
    ranks = numpy.append(order.argsort(), -1).astype(codes.dtype)  # A missing label has the code -1.
    yield from (RawBytes(ranks[block]) for block in _blocks(codes))


def _pandas_values(holder: Any) -> Parts:
    numpy = sys.modules["numpy"]
    dtype, values = holder.dtype, holder.array
    yield str(dtype)
    if isinstance(dtype, numpy.dtype):
        yield from map(_numpy_block, _blocks(numpy.asarray(values)))
    elif is_a(dtype, "pandas.CategoricalDtype"):
        yield from (dtype.categories, dtype.ordered)
        yield from map(_numpy_block, _blocks(values.codes))
    else:
        for block in _blocks(values):
            yield from _extension_block(block)


def _extension_block(block: Any) -> Parts:
    numpy = sys.modules["numpy"]
    if is_a(block, "pandas.arrays.ArrowExtensionArray"):
        yield from _arrow(block.__arrow_array__())
    elif is_a(block.dtype, "pandas.StringDtype"):
        yield from _python_texts(numpy.asarray(block), block)
    elif hasattr(block, "asi8"):  # Times with a zone, and periods.
        yield _numpy_block(block.asi8)
    elif is_a(
        block, "pandas.arrays.IntegerArray", "pandas.arrays.FloatingArray", "pandas.arrays.BooleanArray"
    ):
        yield _numpy_block(block.isna())
        yield _numpy_block(block.to_numpy(block.dtype.numpy_dtype, na_value=block.dtype.type(0)))
    elif is_a(block, "pandas.arrays.IntervalArray"):
        yield from (block.left, block.right)
    else:
        yield _numpy_block(numpy.asarray(block))


def _python_texts(cells: Any, block: Any) -> Parts:
    """Yield the parts of a block of Python strings, just as `_arrow` would.

    They must agree, since pandas stores text in Arrow only where that is installed.
    """
    numpy = sys.modules["numpy"]
    try:
        yield _joined(cells.tolist()) or cells.tolist()
    except TypeError:  # Joining is the quickest way to learn that nothing is missing.
        missing = block.isna()
        yield RawBytes(missing)
        yield from _python_texts(numpy.where(missing, "", cells), block)


def _arrow(block: Any) -> Parts:
    arrow = sys.modules["pyarrow"]
    if is_a(block, "pyarrow.ChunkedArray"):
        block = block.combine_chunks()
    if block.null_count:
        yield RawBytes(_arrow_buffer(block.is_null().cast("uint8")))
        if not _is_text(block):
            block = block.drop_null()
    kind = block.type
    if _is_text(block):
        texts = block.cast("large_binary").fill_null(b"")
        whole = arrow.LargeListArray.from_arrays([0, len(texts)], texts)
        joined = arrow.compute.binary_join(whole, arrow.scalar(b"\0", "large_binary"))[0].as_py()
        yield _unambiguous(joined, len(texts)) or block.fill_null("").to_pylist()
    elif arrow.types.is_dictionary(kind):
        yield from _arrow(block.dictionary_decode())
    elif arrow.types.is_primitive(kind) and kind not in ("bool", "null") and len(block):
        yield RawBytes(_arrow_buffer(block))
    else:
        yield block.to_pylist()


def _is_text(block: Any) -> bool:
    return str(block.type) in {"string", "large_string"}


def _arrow_buffer(block: Any) -> Any:
    width = block.type.bit_width // 8
    return block.buffers()[1].slice(block.offset * width, len(block) * width)


def _polars(frame: Any) -> Parts:
    yield tuple((name, str(dtype)) for name, dtype in frame.collect_schema().items())
    for block in _regrouped(_batches(frame)) if is_a(frame, LAZY) else _blocks(frame):
        for series in block.get_columns():
            yield from _polars_block(series)


def _batches(lazy: Any) -> Iterable[Any]:
    return lazy.collect_batches() if hasattr(lazy, "collect_batches") else [lazy.collect()]


def _regrouped(batches: Iterable[Any]) -> Iterator[Any]:
    """Cut a stream of frames into whole blocks: where its batches end depends on the number of threads."""
    pending = None
    for batch in batches:
        pending = batch if pending is None else pending.vstack(batch)
        while len(pending) >= BLOCK:
            yield pending[:BLOCK]
            pending = pending[BLOCK:]
    if pending is not None and len(pending):
        yield pending


def _polars_block(series: Any) -> Parts:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype == polars.Object:
        yield series.to_list()
        return
    yield len(series)
    if series.null_count():
        yield _polars_numbers(series.is_null().cast(polars.UInt8))
        series = series.drop_nulls()
    if dtype == polars.Struct:
        for field in series.struct.unnest().get_columns():
            yield from _polars_block(field)
    elif dtype in (polars.List, polars.Array):
        lists = series.arr.to_list() if dtype == polars.Array else series
        yield _polars_numbers(lists.list.len().cast(polars.UInt64))
        yield from _polars_block(lists.filter(lists.list.len() > 0).explode())
    elif dtype in (polars.String, polars.Categorical, polars.Enum):
        texts = series.cast(polars.String)
        yield _unambiguous(texts.str.join("\0").item().encode(), len(texts)) or texts.to_list()
    else:
        yield _polars_numbers(series.cast(polars.UInt8) if dtype == polars.Boolean else series.to_physical())


def _polars_numbers(series: Any) -> object:
    typecode = _TYPECODES.get(str(series.dtype))
    if typecode is None:
        return series.to_list()
    if series.dtype.is_float():
        series = series.fill_nan(float("nan"))
    if "numpy" in sys.modules:
        return RawBytes(sys.modules["numpy"].ascontiguousarray(series.to_numpy()))
    return RawBytes(array.array(typecode, series.to_list()))  # The same bytes, more slowly.
