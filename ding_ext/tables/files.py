"""From a CSV or Parquet file to Arrow's columns."""

import contextlib
import csv
import io
import itertools
import os
import re
import uuid
import zipfile
from collections.abc import Iterator, Sequence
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
_SAMPLED_LINES, _LINES_FOR_A_HEADER = 1000, 50


class Header(NamedTuple):
    line: int  # counted from 1
    separator: str
    names: list[str]
    line_length: float  # the mean of the first rows'


class Content(NamedTuple):
    table: pa.Table
    first_row: int = 1  # its number, as a spreadsheet shows it
    skipped: Sequence[int] = ()  # the numbers of lines that hold nothing, and that the table lacks
    separator: str = ""


def read_file(path: Path, encoding: str) -> Content:
    with _reading(path):
        if path.suffix.lower() in _PARQUET:
            return Content(_read_parquet(path))
        return _read_csv(path, encoding, _find_header(path, encoding))


def read_names(path: Path, encoding: str) -> list[str]:
    """Of the columns, without reading the rows."""
    with _reading(path):
        if path.suffix.lower() in _PARQUET:
            return list(pa.parquet.ParquetDataset(path).schema.names)
        return _find_header(path, encoding).names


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
    """The first line with more than half as many names as any. A title, an export's details and `sep=;` have few."""
    lines = [line.lstrip("\ufeff") for line in itertools.islice(_lines(path, encoding), _SAMPLED_LINES)]
    counts = np.array([[_count_names(line, each) for each in _SEPARATORS] for line in lines[:_LINES_FOR_A_HEADER]])
    if not counts.any():
        raise ConfigError(f"{path} is empty.")
    line = int((2 * counts.max(1) > counts.max()).argmax()) + 1
    separator = _SEPARATORS[counts[line - 1].argmax()]
    names = next(csv.reader([lines[line - 1]], delimiter=separator))
    return Header(line, separator, names, sum(map(len, lines[line:])) / max(len(lines) - line, 1))


def _count_names(line: str, separator: str) -> int:
    return sum(not _is_blank(cell) for cell in re.sub(r'"[^"]*"', "name", line).split(separator))


def _is_blank(text: str) -> bool:
    return not re.search(r"\w", text)


def _read_csv(path: Path, encoding: str, header: Header) -> Content:
    """Every cell as text. Empty lines count as rows."""
    names, batches, rows, skipped = header.names, [], 0, []

    def on_ragged(row: Any) -> str:
        skipped.append(row.number)
        return "skip" if _is_blank(row.text) else "error"

    # Lines grow longer as their ids do, so only a file that is far too large is refused unread.
    _check_size(path, path.stat().st_size / max(header.line_length, 1) / 2, len(names))
    reading = pa.csv.ReadOptions(use_threads=False, skip_rows=header.line, column_names=names, encoding=encoding)
    parsing = pa.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False)
    parsing.invalid_row_handler = on_ragged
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
    return Content(pa.Table.from_batches(batches, reader.schema), header.line + 1, skipped, header.separator)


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
            if len(cells) != width and not _is_blank("".join(cells)):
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
    kept = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    if any(check(column.type) for check in kept):
        return column
    if getattr(column.type, "storage_type", column.type) == pa.binary(16):
        distinct = column.cast(pa.binary(16)).combine_chunks().dictionary_encode()
        texts = pa.array([str(uuid.UUID(bytes=value)) for value in distinct.dictionary.to_pylist()], pa.string())
        return pa.chunked_array([texts.take(distinct.indices)])
    with contextlib.suppress(pa.ArrowException):  # bytes that are no text stay as they are
        return column.cast(pa.string())
    return column
