"""A CSV or Parquet file as columns, read as numbers or as text on demand. Every complaint names its row."""

import fnmatch
import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from ding_ext.core.errors import ConfigError
from ding_ext.datasets.settings import TableSettings

_NO_NUMBER = "", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"  # how warehouses and spreadsheets write "missing"
_SAMPLE = 10_000  # so many numbers on end settle a column's kind
_LIKE_A_NUMBER = r"^[-+\x{2212}($€£ ]*[.,]?\d[\d.,'\s\x{a0}\x{202f}]*([eE][-+]?\d+)?[%)$€£ ]*$"


class Table:
    """Names are in lower case. Rows are counted from 0 among those that are not empty."""

    def __init__(self, settings: TableSettings) -> None:
        self.path, self._decimal = Path(settings.path).expanduser(), settings.decimal
        try:
            is_parquet = self.path.suffix.lower() in (".parquet", ".pq")
            table, self._first_row = (_read_parquet(self.path), 1) if is_parquet else _read_csv(self.path, settings)
        except OSError as error:
            raise ConfigError(
                f"Cannot read {self.path}: {os.strerror(error.errno) if error.errno else error}."
            ) from None
        except (pa.ArrowException, UnicodeError, LookupError) as error:
            hint = " Save it as UTF-8, or set data.encoding." if "utf" in str(error).lower() else ""
            raise ConfigError(f"Cannot read {self.path}: {error}.{hint}") from None
        self.nested = [fold(field.name) for field in table.schema if pa.types.is_nested(field.type)]  # not readable
        self.names = [name for name in map(fold, table.column_names) if name and name not in self.nested]
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise ConfigError(f"{self.path} has two columns named {twice[0]}.")
        self._columns = dict(zip(map(fold, table.column_names), table.columns, strict=True))
        self._rows = self._filled_rows(table.num_rows)
        if not len(self._rows):
            raise ConfigError(f"{self.path} has no rows.")

    def __len__(self) -> int:
        return len(self._rows)

    def matching(self, patterns: Iterable[str]) -> list[str]:
        """In the order of the patterns, and within one as people sort: user_2 before user_10."""
        names = sorted(self.names, key=natural)
        found = [name for pattern in patterns for name in names if matches(name, [pattern])]
        return list(dict.fromkeys(found))

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise ConfigError(f"{self.path}, row {self.row_number(row)}: {problem}")

    def row_number(self, row: int) -> int:
        """As a spreadsheet shows it."""
        return int(self._rows[row]) + self._first_row

    def require(self, name: str, rows: np.ndarray, valid: np.ndarray, problem: str) -> None:
        """Refuses the earliest of `rows` that is not `valid`."""
        if not valid.all():
            row = rows[~valid].min()
            value = self._columns[name][int(self._rows[row])].as_py()
            self.refuse(row, f"{name} is missing." if value in (None, "") else f"{name} is {value!r}, {problem}")

    def numbers(self, name: str, rows: np.ndarray, dtype: type = np.float32, optional: bool = False) -> np.ndarray:
        """Finite numbers. If `optional`, a missing one is NaN."""
        values = self._parsed(name, dtype)
        if values is None:
            values, is_text = self._parsed_slowly(name, dtype)
            hint = "Write plain numbers, or set data.decimal or data.columns.categorical."
            self.require(name, rows, ~is_text[self._rows[rows]], f"which is not a number. {hint}")
        values = values[self._rows[rows]]
        self.require(name, rows, ~np.isinf(values) if optional else np.isfinite(values), "not a finite number.")
        return values

    def labels(self, name: str, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the column's distinct texts, which are sorted. "007" and "7" stay apart."""
        codes, texts = self._distinct(name)
        codes = codes[self._rows[rows]]
        self.require(name, rows, (texts != "")[codes], "")
        used = np.flatnonzero(np.bincount(codes))
        labels = sorted(set(texts[used]), key=natural)
        return pd.Index(labels).get_indexer(texts)[codes], labels

    def order(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Numbers that sort as the column's numbers or times do."""
        if self.is_numeric(name):
            whole = self._parsed(name, np.int64)  # nanoseconds are too fine for a float
            is_whole = whole is not None and whole.dtype == np.int64
            return self.numbers(name, rows, np.int64 if is_whole else np.float64)
        codes, labels = self.labels(name, rows)
        times = pd.to_datetime(pd.Index(labels).str.removesuffix(" UTC"), format="ISO8601", utc=True, errors="coerce")
        self.require(name, rows, times.notna()[codes], "neither a number nor a time such as 2024-01-31 18:00:00.")
        return times.asi8[codes]

    def is_numeric(self, name: str) -> bool:
        """Whether most values look like numbers, so that a slip in one is an error and does not make them all text."""
        column = self._columns[name]
        if not pa.types.is_string(column.type) or (len(column) > _SAMPLE and _are_numbers(column[:_SAMPLE])):
            return True
        codes, texts = self._distinct(name)
        rows, words = np.bincount(codes, minlength=len(texts)), pa.array(texts, pa.string())
        like_a_number = pc.match_substring_regex(words, _LIKE_A_NUMBER).to_numpy(False)
        given = ~pc.is_in(pc.utf8_lower(words), pa.array(_NO_NUMBER)).to_numpy(False)
        truth = pc.is_in(pc.utf8_lower(words), pa.array(["true", "false"])).to_numpy(False)
        return bool(2 * rows[like_a_number | truth].sum() >= rows[given].sum())

    def _parsed(self, name: str, dtype: type) -> np.ndarray | None:
        """The whole column, if it holds nothing but plain numbers and empty cells."""
        column = self._columns[name]
        if self._decimal != "." and pa.types.is_string(column.type):
            return None
        try:
            return column.cast(pa.from_numpy_dtype(dtype), safe=dtype is np.int64).to_numpy()
        except pa.ArrowInvalid:
            return None

    def _parsed_slowly(self, name: str, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """The whole column, and where it holds text that is no number."""
        codes, texts = self._distinct(name)
        words = pd.Series(texts).str.lower().replace({"true": "1", "false": "0"})
        if self._decimal == ",":  # swapped, so that a point is refused: 1.234 may mean a thousand and more
            words = words.str.translate(str.maketrans(",.", ".,"))
        values = pd.to_numeric(words, errors="coerce").to_numpy(np.float64)
        with np.errstate(over="ignore"):
            return values.astype(dtype)[codes], (np.isnan(values) & ~words.isin(_NO_NUMBER).to_numpy())[codes]

    def _distinct(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The whole column, as indices into its texts. A missing value is the empty text."""
        encoded = self._columns[name].dictionary_encode(null_encoding="encode").combine_chunks()
        texts = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()).fill_null(""))
        return encoded.indices.to_numpy(), texts.to_numpy(False)

    def _filled_rows(self, count: int) -> np.ndarray:
        filled = np.zeros(count, bool)
        for column in self._columns.values():
            if not filled.all():
                filled |= column.is_valid().to_numpy()
        return np.flatnonzero(filled)


def fold(name: str) -> str:
    return "_".join(name.lower().split())


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in map(fold, patterns))


def natural(text: str) -> tuple[int, str]:
    return len(text), text


def _are_numbers(texts: pa.ChunkedArray) -> bool:
    try:
        return texts.cast(pa.float32()).null_count == 0
    except pa.ArrowInvalid:
        return False


def _read_csv(path: Path, settings: TableSettings) -> tuple[pa.Table, int]:
    """Every cell as text, and the number of the row below the header."""
    with io.TextIOWrapper(pa.input_stream(path), settings.encoding) as file:
        filled = ((number, line) for number, line in enumerate(file) if line.strip("\ufeff,;| \t\n"))
        above, header = next(filled, (0, "\n"))
    parsing: Any = pa.csv.ParseOptions(delimiter=max(",;\t|", key=header.count), newlines_in_values=True)
    names = pa.csv.read_csv(io.BytesIO(header.rstrip("\n").encode() + b"\n"), parse_options=parsing).column_names
    parsing.ignore_empty_lines = False  # they count as rows
    reading = pa.csv.ReadOptions(use_threads=False, skip_rows=above + 1, column_names=names, encoding=settings.encoding)
    types = dict.fromkeys(names, pa.string())
    converting = pa.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    return pa.csv.read_csv(path, reading, parsing, converting), above + 2


def _read_parquet(path: Path) -> pa.Table:
    """Numbers stay numbers, and what has a text becomes that."""
    table = pa.parquet.read_table(path)
    kept = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_nested
    columns = [each if any(check(each.type) for check in kept) else each.cast(pa.string()) for each in table.columns]
    return pa.table(columns, table.column_names)
