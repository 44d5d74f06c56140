"""Paths, and a look into the data files and folders that they lead to."""

import gzip
import importlib
import json
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from html import unescape
from itertools import islice
from pathlib import Path
from typing import IO

from agentcell.agents.inputs.images import fit_image
from agentcell.driver import Part
from agentcell.notebook.data.columns import Column
from agentcell.notebook.data.digests.files import file_version
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.sizes import describe_size
from agentcell.notebook.data.source import Source
from agentcell.notebook.data.tables.schemas import schema_lines
from agentcell.notebook.data.text import listing, one_line

_LINES = 6
_MAX_BYTES = 20_000_000
"""Of a file that has to be read whole."""
_MAX_ENTRIES = 10_000


class DataFile(Source):
    """A path. Only a file of a known format is opened, since any other may hold a key."""

    CLASSES = ("pathlib.Path",)

    def describe(self) -> Iterator[str | Part]:
        path: Path = self.value
        yield cell(str(path), 500)
        if path.is_dir():
            names = sorted(each.name + "/" * each.is_dir() for each in islice(path.iterdir(), _MAX_ENTRIES))
            yield f"A folder with: {listing([cell(name, 100) for name in names], 3000) or 'nothing'}"
        elif path.is_file():
            yield f"A file of {describe_size(path.stat().st_size)}."
            if reader := self._reader():
                yield from reader(path)
        else:
            yield "There is no file at this path."

    def version(self) -> str | None:
        return file_version(self.value) if self._reader() else None

    def _reader(self) -> Callable[[Path], Iterator[str | Part]] | None:
        return _READERS.get(Path(self.value.name.lower().removesuffix(".gz")).suffix)


def _open(path: Path) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="backslashreplace")


def _first_lines(path: Path) -> Iterator[str]:
    """As they are written, so that the model sees the separator, the decimal sign and any preamble."""
    with _open(path) as file:
        lines = file.read(100_000).split("\n")[:_LINES]
    yield "Its first lines, read as UTF-8:"
    yield from (one_line(line, 1000) for line in lines if line)


def _json_keys(path: Path) -> Iterator[str]:
    """Without the values: a service account's key is a JSON file too."""
    with _open(path) as file:
        text = file.read(_MAX_BYTES).lstrip()
    first = text.removeprefix("[").lstrip()
    if first.startswith("{"):
        record, end = json.JSONDecoder().raw_decode(first)
        keys = [f"{cell(key, 60)} ({type(value).__name__})" for key, value in record.items()]
        yield f"The keys of its {'first record' if first[end:].strip() else 'object'}: {listing(keys, 3000)}"


def _parquet_schema(path: Path) -> Iterator[str]:
    """By whichever library the user has loaded."""
    if "pyarrow" in sys.modules:
        with importlib.import_module("pyarrow.parquet").ParquetFile(path) as file:
            yield f"{file.metadata.num_rows:,} rows"
            schema = [(field.name, field.type) for field in file.schema_arrow]
    elif polars := sys.modules.get("polars"):
        schema = list(polars.scan_parquet(path, glob=False).collect_schema().items())
    elif duckdb := sys.modules.get("duckdb"):
        with duckdb.connect() as connection:
            relation = connection.read_parquet(re.sub(r"[*?[]", r"[\g<0>]", str(path)))
            schema = list(zip(relation.columns, relation.types, strict=True))
    else:
        yield "Its columns are unknown, since neither pyarrow, polars nor DuckDB is imported."
        return
    yield from ("Columns:", *schema_lines([Column(*pair) for pair in schema]))


def _sheets(path: Path) -> Iterator[str]:
    with zipfile.ZipFile(path) as archive, archive.open("xl/workbook.xml") as file:
        names = re.findall(r'<(?:\w+:)?sheet\s[^>]*?\bname="([^"]*)"', file.read(_MAX_BYTES).decode())
    yield f"Sheets: {listing([cell(unescape(name), 60) for name in names], 3000)}"


def _picture(path: Path) -> Iterator[Part]:
    if path.stat().st_size <= _MAX_BYTES:
        yield fit_image(path.read_bytes())


_READERS: dict[str, Callable[[Path], Iterator[str | Part]]] = {
    **dict.fromkeys([".csv", ".tsv", ".psv"], _first_lines),
    **dict.fromkeys([".json", ".jsonl", ".ndjson", ".geojson"], _json_keys),
    **dict.fromkeys([".parquet", ".pq"], _parquet_schema),
    **dict.fromkeys([".xlsx", ".xlsm"], _sheets),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".gif", ".webp"], _picture),
}
