"""From a CSV or Parquet file to Arrow's columns."""

import contextlib
import csv
import io
import itertools
import os
import re
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from ding_ext.core.errors import ConfigError

MAX_ROWS, MAX_CELLS = 30_000_000, 500_000_000
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_OTHER_FORMATS = ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".xz", ".7z", ".tar"
_PARQUET = ".parquet", ".pq"
_SEPARATORS = ",;\t|"
_SAMPLED_LINES = 1000


class Header(NamedTuple):
    line: int  # counted from 1
    separator: str
    names: list[str]
    line_length: float  # the mean of the first rows'


def read_file(path: Path, encoding: str) -> tuple[pa.Table, int]:
    """The columns, and the number of their first row as a spreadsheet shows it."""
    with _reading(path):
        if path.suffix.lower() in _PARQUET:
            return _read_parquet(path), 1
        header = _find_header(path, encoding)
        return _read_csv(path, encoding, header), header.line + 1


def read_names(path: Path, encoding: str) -> list[str]:
    """Of the columns, without reading the rows."""
    with _reading(path):
        if path.suffix.lower() in _PARQUET:
            return list(pa.parquet.ParquetDataset(path).schema.names)
        header = _find_header(path, encoding)
        if len(header.names) == 1:  # a title, most likely
            _check_rows(path, encoding, header)
        return header.names


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ConfigError(f"Cannot read {path}: save it as CSV, which may be in a .gz or .zip, or as Parquet.")
    try:
        yield
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {os.strerror(error.errno) if error.errno else error}.") from None
    except (pa.ArrowException, UnicodeError, LookupError, zipfile.BadZipFile) as error:
        hint = " Save it as UTF-8, or set data.encoding." if "utf" in str(error).lower() else ""
        raise ConfigError(f"Cannot read {path}: {error}.{hint}") from None


def _check_size(path: Path, rows: float, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise ConfigError(
            f"{path} is too large, with {columns:,} columns and some {rows:,.0f} rows or more. The limits are "
            f"{MAX_ROWS:,} rows and {MAX_CELLS:,} cells. Use a part of it, such as its latest weeks."
        )


def _open(path: Path) -> Any:
    """The file's bytes, unpacked."""
    if path.suffix.lower() != ".zip":
        return pa.input_stream(path, compression=_CODECS.get(path.suffix.lower()))
    with zipfile.ZipFile(path) as archive:
        files = [each for each in archive.infolist() if not each.is_dir() and not each.filename.startswith("__MACOSX")]
        if len(files) != 1 or files[0].flag_bits & 1:
            raise ConfigError(f"Cannot read {path}: a zip must hold one CSV file, with no password. Unpack it.")
        return archive.open(files[0])


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with io.TextIOWrapper(_open(path), encoding) as file:
        yield from file


def _find_header(path: Path, encoding: str) -> Header:
    """The first line that is not empty, nor Excel's `sep=;`."""
    lines, separators = list(itertools.islice(_lines(path, encoding), _SAMPLED_LINES)), _SEPARATORS
    for number, line in enumerate(lines, 1):
        if declared := re.fullmatch(r'\ufeff?"?sep=(.)"?\W*', line, re.IGNORECASE):
            separators = declared[1]
        elif line.strip(f"\ufeff \n{_SEPARATORS}"):
            separator = max(separators, key=line.count)
            names = next(csv.reader([line.lstrip("\ufeff")], delimiter=separator))
            return Header(number, separator, names, sum(map(len, lines[number:])) / max(len(lines) - number, 1))
    raise ConfigError(f"{path} is empty.")


def _read_csv(path: Path, encoding: str, header: Header) -> pa.Table:
    """Every cell as text. Empty lines count as rows."""
    names, batches, rows = header.names, [], 0
    # Lines grow longer as their ids do, so only a file that is far too large is refused unread.
    _check_size(path, path.stat().st_size / max(header.line_length, 1) / 2, len(names))
    reading = pa.csv.ReadOptions(use_threads=False, skip_rows=header.line, column_names=names, encoding=encoding)
    parsing = pa.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False)
    types = dict.fromkeys(names, pa.string())
    converting = pa.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    try:
        with _open(path) as file, pa.csv.open_csv(file, reading, parsing, converting) as reader:
            for batch in reader:
                batches.append(batch)
                _check_size(path, rows := rows + len(batch), len(names))
    except pa.ArrowInvalid:
        _check_rows(path, encoding, header)
        raise
    if any(_has_line_break(column) for batch in batches for column in batch.columns):
        _check_rows(path, encoding, header)
    return pa.Table.from_batches(batches, reader.schema)


def _has_line_break(texts: pa.StringArray) -> bool:
    return bool((np.frombuffer(texts.buffers()[2] or b"", np.uint8) == ord("\n")).any())


def _check_rows(path: Path, encoding: str, header: Header) -> None:
    """Names the line at fault, which Arrow does not: it takes all that follows an open quote for one cell."""
    reader = csv.reader(itertools.islice(_lines(path, encoding), header.line, None), delimiter=header.separator)
    line, width, found = header.line + 1, len(header.names), False
    try:
        for cells in reader:
            broken = [cell for cell in cells if "\n" in cell]
            if any(cell.count(header.separator) >= width - 1 for cell in broken) or (broken and len(cells) != width):
                raise csv.Error  # as the reader does for a cell without end
            if width == 1 < len(cells):
                raise ConfigError(f"{path}, line {header.line}: it is no header. Delete any lines above the header.")
            if cells and len(cells) != width:
                raise ConfigError(
                    f"{path}, line {line}: it has {len(cells)} cells, and the header in line {header.line} has {width}."
                )
            line, found = header.line + reader.line_num + 1, True
    except csv.Error:
        raise ConfigError(
            f'{path}, line {line}: a quote (") is not closed, so the lines after it would be read as one cell. '
            'Close or remove it. Within quotes, write "" for one.'
        ) from None
    if not found:
        raise ConfigError(f"{path} has no rows.")


def _read_parquet(path: Path) -> pa.Table:
    if path.is_file():  # and not a folder of files
        metadata = pa.parquet.read_metadata(path)
        _check_size(path, metadata.num_rows, metadata.num_columns)
    table = pa.parquet.read_table(path)
    return pa.table([_as_number_or_text(column) for column in table.columns], table.column_names)


def _as_number_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kept = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_nested
    if any(check(column.type) for check in kept):
        return column
    if getattr(column.type, "storage_type", column.type) == pa.binary(16):
        distinct = column.cast(pa.binary(16)).combine_chunks().dictionary_encode()
        texts = pa.array([str(uuid.UUID(bytes=value)) for value in distinct.dictionary.to_pylist()], pa.string())
        return pa.chunked_array([texts.take(distinct.indices)])
    return column.cast(pa.string())
