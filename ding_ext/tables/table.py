"""A CSV or Parquet file as columns, read as numbers or as text on demand. Every complaint names its row."""

from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ding_ext.core.errors import ConfigError
from ding_ext.tables.files import read_file
from ding_ext.tables.names import fold, matches, natural
from ding_ext.tables.settings import TableSettings

__all__ = ["Table", "fold", "matches", "natural"]

_NO_VALUE = "", "n/a", "#n/a", "nan", "null", "\\n", "<na>"  # how warehouses and spreadsheets write "missing"
_NO_NUMBER = *_NO_VALUE, "na", "none"  # as text, these are a country and an answer
_SAMPLE = 10_000  # so many numbers on end settle a column's kind
_SPACE = r"[\s\x{a0}\x{202f}]"
_DIGITS = rf"[.,]?\d(?:[\d.,'\x{{2019}}]|{_SPACE})*"
_CURRENCY = r"(?i:kr|usd|eur|gbp|nok|sek|dkk|chf|jpy|cny|inr|cad|aud|pln|rs|zł|r\$|us\$)\.?"
_LIKE_A_NUMBER = "|".join(
    [
        rf"^(?:[-+\x{{2212}}(\p{{Sc}} ]|{_CURRENCY})*{_DIGITS}(?:[eE][-+]?\d+)?(?:[-%)\p{{Sc}} ]|{_CURRENCY})*$",
        rf"^-?{_DIGITS}(?:{_SPACE}|[.,]\d+)\pL{{1,7}}\.?$",  # 30 years and 2.5kg, but not 5G
    ]
)
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+"  # thousands, where a point parts them


class Table:
    """Names are in lower case. Rows are counted from 0 among those that are not empty."""

    def __init__(self, settings: TableSettings) -> None:
        self.path, self._settings = Path(settings.path).expanduser(), settings
        table, self._first_row = read_file(self.path, settings.encoding)
        self.spelling = {fold(name): name.strip() for name in table.column_names}  # as the file has each name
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

    def value(self, name: str, row: int) -> object:
        return self._columns[name][int(self._rows[row])].as_py()

    def require(self, name: str, rows: np.ndarray, valid: np.ndarray, problem: str) -> None:
        """Refuses the earliest of `rows` that is not `valid`."""
        if not valid.all():
            row = rows[~valid].min()
            value = self.value(name, row)
            self.refuse(row, f"{name} is missing." if value in (None, "") else f"{name} is {value!r}, {problem}")

    def numbers(self, name: str, rows: np.ndarray, dtype: type = np.float32, optional: bool = False) -> np.ndarray:
        """Finite numbers. If `optional`, a missing one is NaN."""
        self._check_points(name, rows)
        values = self._parsed(name, dtype)
        if values is None:
            values, is_text = self._parsed_slowly(name, dtype)
            hint = "Write plain numbers, or set data.decimal, or in a click log data.columns.categorical."
            self.require(name, rows, ~is_text[self._rows[rows]], f"which is not a number. {hint}")
        values = values[self._rows[rows]]
        self.require(name, rows, ~np.isinf(values) if optional else np.isfinite(values), "not a finite number.")
        return values

    def labels(self, name: str, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the column's distinct texts, which are sorted. "007" and "7" stay apart."""
        codes, texts = self._distinct(name)
        codes = codes[self._rows[rows]]
        self.require(name, rows, ~_is_one_of(texts, _NO_VALUE)[codes], "which stands for a missing value.")
        used = np.flatnonzero(np.bincount(codes))
        keys = pa.table({"length": pc.utf8_length(texts), "text": texts}).take(used)
        used = used[pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")])]
        in_order, places = texts.take(used), np.zeros(len(texts), np.int64)
        is_new = np.r_[True, np.asarray(pc.not_equal(in_order[1:], in_order[:-1]))]  # texts repeat once trimmed
        places[used] = is_new.cumsum() - 1
        codes, labels = places[codes], in_order.filter(is_new)
        self._check_spellings(name, rows, codes, labels)
        return codes, labels.to_pylist()

    def order(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Numbers that sort as the column's numbers or times do. A time is in nanoseconds since 1970."""
        if self.is_numeric(name):
            whole = self._parsed(name, np.int64)  # nanoseconds are too fine for a float
            is_whole = whole is not None and whole.dtype == np.int64
            return self.numbers(name, rows, np.int64 if is_whole else np.float64)
        codes, texts = self._distinct(name)
        codes, words = codes[self._rows[rows]], texts.to_pandas().str.removesuffix(" UTC")
        times = pd.DatetimeIndex(pd.to_datetime(words, format="ISO8601", utc=True, errors="coerce")).as_unit("ns")
        self.require(name, rows, times.notna()[codes], "neither a number nor a time such as 2024-01-31 18:00:00.")
        return times.asi8[codes]

    def is_numeric(self, name: str) -> bool:
        """Whether most values look like numbers, so that a slip in one is an error and does not make them all text."""
        column = self._columns[name]
        if not pa.types.is_string(column.type) or (len(column) > _SAMPLE and _are_numbers(column[:_SAMPLE])):
            return True
        codes, texts = self._distinct(name)
        rows = np.bincount(codes, minlength=len(texts))
        like_a_number = _is_like(texts, _LIKE_A_NUMBER) | _is_one_of(texts, ("true", "false"))
        given = ~_is_one_of(texts, _NO_NUMBER if like_a_number.any() else _NO_VALUE)
        return bool(2 * rows[like_a_number].sum() >= rows[given].sum())

    def _check_points(self, name: str, rows: np.ndarray) -> None:
        """Refuses 1.240 beside 980, where no value of the column shows that its point is a decimal mark."""
        column = self._columns[name]
        if self._settings.decimal is not None or not pa.types.is_string(column.type):
            return
        for texts in column[:_SAMPLE], column:  # the sample settles most columns
            has_point = pc.match_substring(texts, ".")
            if not _is_like(texts.filter(has_point), rf"^\s*{_GROUPED}\s*$").all():
                return
        if pc.any(has_point).as_py() and not pc.all(has_point).as_py():
            problem = "which may be a fraction or thousands. Set data.decimal=. for a fraction, else data.decimal=,"
            self.require(name, rows, ~has_point.fill_null(False).to_numpy()[self._rows[rows]], problem)

    def _check_spellings(self, name: str, rows: np.ndarray, codes: np.ndarray, labels: pa.Array) -> None:
        """Refuses two labels that are likely to be one. Merging them would be as silent a guess as parting them."""
        if matches(name, self._settings.verbatim):
            return
        plain = pc.utf8_lower(labels if pc.all(pc.string_is_ascii(labels)).as_py() else _composed(labels))
        if pc.any(pc.or_(pc.match_substring(plain, ".0"), pc.match_substring(plain, ",0"))).as_py():
            plain = pc.replace_substring_regex(plain, r"^(-?\d+)[.,]0+$", r"\1")
        meaning = plain.dictionary_encode().indices.to_numpy()
        if (repeated := np.bincount(meaning) > 1).any():
            twins = np.flatnonzero(meaning == repeated.argmax())[:2]
            earlier, later = sorted(rows[codes == twin].min() for twin in twins)
            self.refuse(
                later,
                f"{name} is {self.value(name, later)!r}, and {self.value(name, earlier)!r} in row "
                f"{self.row_number(earlier)}: they differ only in letter case or spelling. Spell them alike, or if "
                f"they are different values, set data.verbatim={name}.",
            )

    def _parsed(self, name: str, dtype: type) -> np.ndarray | None:
        """The whole column, if it holds nothing but plain numbers and empty cells."""
        column = self._columns[name]
        if self._settings.decimal == "," and pa.types.is_string(column.type):
            return None
        try:
            return column.cast(pa.from_numpy_dtype(dtype), safe=dtype is np.int64).to_numpy()
        except pa.ArrowInvalid:
            return None

    def _parsed_slowly(self, name: str, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """The whole column, and where it holds text that is no number."""
        codes, texts = self._distinct(name)
        words = texts.to_pandas().str.lower().replace({"true": "1", "false": "0"})
        if self._settings.decimal == ",":  # swapped, so that a point is refused unless it parts thousands
            words = words.mask(words.str.fullmatch(rf"{_GROUPED}(?:,\d*)?"), words.str.replace(".", ""))
            words = words.str.translate(str.maketrans(",.", ".,"))
        values = pd.to_numeric(words, errors="coerce").to_numpy(np.float64)
        with np.errstate(over="ignore"):
            return values.astype(dtype)[codes], (np.isnan(values) & ~words.isin(_NO_NUMBER).to_numpy())[codes]

    def _distinct(self, name: str) -> tuple[np.ndarray, pa.Array]:
        """The whole column, as indices into its texts. A missing value is the empty text."""
        encoded = self._columns[name].dictionary_encode(null_encoding="encode").combine_chunks()
        texts = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()).fill_null(""))
        return encoded.indices.to_numpy(), texts

    def _filled_rows(self, count: int) -> np.ndarray:
        filled = np.zeros(count, bool)
        for column in self._columns.values():
            if not filled.all():
                filled |= column.is_valid().to_numpy()
        return np.flatnonzero(filled)


def _is_like(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _is_one_of(texts: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    return np.asarray(pc.is_in(pc.utf8_lower(texts), pa.array(words)))


def _composed(texts: pa.Array) -> pa.Array:
    """An accent may be written as a character of its own."""
    return pa.array(texts.to_pandas().str.normalize("NFKC"), pa.string())


def _are_numbers(texts: pa.ChunkedArray) -> bool:
    try:
        return texts.cast(pa.float32()).null_count == 0
    except pa.ArrowInvalid:
        return False
