"""A CSV or Parquet file as columns, read as numbers or as text on demand. Every complaint names its row."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ding_ext.core.errors import ConfigError
from ding_ext.tables.files import read_file
from ding_ext.tables.names import fold, matches, natural
from ding_ext.tables.problems import Problem, Problems
from ding_ext.tables.settings import TableSettings
from ding_ext.tables.spellings import numbers_in, times_in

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
_DATE = r"^\d+\.\d\d?\.\d+$"
_GROUPED = r"^\W*[1-9]\d{{0,2}}[{}]\d{{3}}\W*$"  # with a mark that may part thousands
_ROWS_TO_SHOW = 5


class Table:
    """Names are in lower case. Rows are counted from 0 among those that are not empty."""

    def __init__(self, settings: TableSettings, check_all: Callable[[], None] = lambda: None) -> None:
        """A problem outside an `audit` starts one, in which `check_all` finds the others."""
        self.path, self._settings, self._check_all = Path(settings.path).expanduser(), settings, check_all
        table, self._first_row, self._skipped, separator = read_file(self.path, settings.encoding)
        self.spelling = {fold(name): name.strip() for name in table.column_names}  # as the file has each name
        self.nested = [fold(field.name) for field in table.schema if not _is_readable(field.type)]  # lists and bytes
        self.names = [name for name in map(fold, table.column_names) if name and name not in self.nested]
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise ConfigError(f"{self.path} has two columns named {twice[0]}.")
        self._columns = dict(zip(map(fold, table.column_names), table.columns, strict=True))
        self._rows = self._filled_rows(table.num_rows)
        if not len(self._rows):
            raise ConfigError(f"{self.path} has no rows.")
        has_commas = separator not in ("", ",") and self._shows(",") and not self._shows(".")
        self._decimal = settings.decimal or ("," if has_commas else None)
        self.notes: list[str] = []  # how it was read
        self._problems: list[Problem] = []
        self._faulty: dict[str, np.ndarray] = {}  # for a column, the rows that a problem names
        self._is_auditing = False

    def __len__(self) -> int:
        return len(self._rows)

    def matching(self, patterns: Iterable[str]) -> list[str]:
        """In the order of the patterns, and within one as people sort: user_2 before user_10."""
        names = sorted(self.names, key=natural)
        found = [name for pattern in patterns for name in names if matches(name, [pattern])]
        return list(dict.fromkeys(found))

    @contextlib.contextmanager
    def audit(self) -> Iterator[None]:
        """Within it, reading goes on past a problem. At its end, all are raised as one."""
        self._is_auditing = True
        try:
            yield
        except ConfigError as error:
            if not isinstance(error, Problems):
                self.report("file", [], str(error).replace(str(self.path), "it"))
        finally:
            self._is_auditing = False
        self.stop_at_problems()

    def stop_at_problems(self) -> None:
        if self._problems:
            raise Problems(self.path, self._problems, self.notes)

    def report(self, kind: str, rows: Any, problem: str, subject: str = "") -> None:
        """`problem` is a sentence about the earliest of `rows`, which `subject` leads, and then any remedy."""
        text, _, remedy = problem.partition(". ")
        shown = [self.row_number(row) for row in np.sort(rows)[:_ROWS_TO_SHOW]]
        remedy = remedy or "Correct that in the file."
        if len(rows) == 1 and rows[0] in (0, len(self) - 1):
            remedy += f" If the row holds {'totals' if rows[0] else 'units'}, delete it."
        if (found := Problem(kind, len(rows), shown, subject + text.removesuffix("."), remedy)) not in self._problems:
            self._problems.append(found)
        if not self._is_auditing:
            with self.audit():
                self._check_all()

    def row_number(self, row: int) -> int:
        """As a spreadsheet shows it."""
        number = int(self._rows[row]) + self._first_row
        for skipped in self._skipped:
            number += skipped <= number
        return number

    def value(self, name: str, row: int) -> object:
        return self._columns[name][int(self._rows[row])].as_py()

    def require(self, name: str, rows: np.ndarray, valid: np.ndarray, problem: str, kind: str = "value") -> None:
        """Reports those of `rows` that are not `valid`, unless that cell has been reported before."""
        if valid.all():
            return
        wrong = np.setdiff1d(rows[~valid], self._faulty.get(name, []))
        self._faulty[name] = np.union1d(wrong, self._faulty.get(name, wrong))
        codes, texts = self._distinct(name)
        is_blank = _is_one_of(texts, ("",))[codes[self._rows[wrong]]] | (kind == "missing")
        if len(blank := wrong[is_blank]):
            self.report("missing", blank, problem if kind == "missing" else "is missing.", f"{name} ")
        if len(given := wrong[~is_blank]):
            self.report(kind, given, problem, f"{name} is {self.value(name, given[0])!r}, ")

    def is_sound(self, names: Iterable[str], rows: np.ndarray) -> np.ndarray:
        """[rows] bool: those of which no problem has been reported in these columns."""
        return ~np.isin(rows, np.concatenate([[], *(self._faulty.get(name, []) for name in names)]))

    def cells(self, name: str) -> np.ndarray:
        """A code for each row's text, and -1 where it has no value."""
        codes, texts = self._distinct(name)
        return np.where(_is_one_of(texts, _NO_VALUE)[codes], -1, codes)[self._rows]

    def numbers(self, name: str, rows: np.ndarray, dtype: type = np.float32, optional: bool = False) -> np.ndarray:
        """Finite numbers. If `optional`, a missing one is NaN."""
        values = self._numbers(name, rows, dtype)
        with np.errstate(over="ignore"):
            values[np.isin(values, pd.to_numeric(self._settings.missing, errors="coerce").astype(dtype))] = np.nan
        self.require(name, rows, ~np.isinf(values) if optional else np.isfinite(values), "not a finite number.")
        return np.where(np.isinf(values), np.nan, values)

    def loosely(self, name: str) -> np.ndarray:
        """Each row's number, or NaN, with no complaint."""
        if (values := self._parsed(name, np.float64)) is not None:
            return values[self._rows]
        codes, texts = self._distinct(name)
        return self._readings(name, texts)[0][codes[self._rows]]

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

    def order(self, name: str, rows: np.ndarray, remedy: str = "") -> np.ndarray:
        """Numbers that sort as the column's numbers or times do. A time is in nanoseconds since 1970."""
        if self.is_numeric(name):
            whole = self._parsed(name, np.int64)  # nanoseconds are too fine for a float
            if whole is not None and whole.dtype == np.int64:
                return whole[self._rows[rows]]
            values = self._numbers(name, rows, np.float64)
            self.require(name, rows, np.isfinite(values), "not a finite number.")
            return values
        codes, texts = self._distinct(name)
        codes, (times, *others) = codes[self._rows[rows]], times_in(texts.to_pandas(), self._settings.day_first)
        problem = f"neither a number nor a time such as 2024-01-31 18:00:00. {remedy}"
        self.require(name, rows, times.notna().to_numpy()[codes], problem, "time")
        for other in others[:1]:  # as long as both sort alike, it matters little which is meant
            problem = "whose day and month could be either way round. Set data.day_first=True or False."
            self.require(
                name, rows, (times.rank().fillna(0) == other.rank().fillna(0)).to_numpy()[codes], problem, "time"
            )
        return pd.DatetimeIndex(times).as_unit("ns").asi8[codes]

    def is_numeric(self, name: str) -> bool:
        """Whether most values look like numbers, so that a slip in one is an error and does not make them all text."""
        column = self._columns[name]
        if not pa.types.is_string(column.type) or (len(column) > _SAMPLE and _are_numbers(column[:_SAMPLE])):
            return True
        codes, texts = self._distinct(name)
        rows = np.bincount(codes, minlength=len(texts))
        like_a_number = _is_like(texts, _LIKE_A_NUMBER) & ~_is_like(texts, _DATE) | _is_one_of(texts, ("true", "false"))
        given = ~_is_one_of(texts, _NO_NUMBER if like_a_number.any() else _NO_VALUE)
        return bool(2 * rows[like_a_number].sum() >= rows[given].sum())

    def _numbers(self, name: str, rows: np.ndarray, dtype: type) -> np.ndarray:
        if (values := self._parsed(name, dtype)) is not None and not self._may_part_thousands(name):
            return values[self._rows[rows]]
        codes, texts = self._distinct(name)
        codes, (values, *others) = codes[self._rows[rows]], self._readings(name, texts)
        hint = "Correct it, or add it to data.missing if it stands for no reading. A decimal comma needs data.decimal."
        is_text = np.isnan(values) & ~_is_one_of(texts, _NO_NUMBER)
        self.require(name, rows, ~is_text[codes], f"which is not a number. {hint}", "text")
        for other in others:
            problem = "which may be a fraction or thousands. Set data.decimal to the file's decimal mark, . or ,"
            self.require(name, rows, ~(abs(values - other) > 0)[codes], problem, "decimal")
        with np.errstate(over="ignore"):
            return values.astype(dtype)[codes]

    def _readings(self, name: str, texts: pa.Array) -> list[np.ndarray]:
        """The texts as numbers. 1.240 beside 980 has two readings, unless another value shows the decimal mark."""
        words = texts.to_pandas().str.lower()
        if self._decimal or not pa.types.is_string(self._columns[name].type):
            return [numbers_in(words, self._mark(name))]
        point, comma = numbers_in(words, "."), numbers_in(words, ",")
        is_settled = np.isnan(comma).sum() > np.isnan(point).sum() or words[~np.isnan(point)].str.contains(r"\.").all()
        is_settled = is_settled or (words.str.contains(",").any() and self._shows("."))
        return [point] if is_settled else [point, comma]

    def _mark(self, name: str) -> str:
        return (self._decimal or ".") if pa.types.is_string(self._columns[name].type) else "."

    def _shows(self, mark: str) -> bool:
        """Whether a number in the first rows has this decimal mark, where it could not part thousands."""
        heads = [column[:1000] for column in self._columns.values() if pa.types.is_string(column.type)]
        texts = pa.concat_arrays([head.combine_chunks() for head in heads]).fill_null("")
        is_grouped = _is_like(texts, _GROUPED.format(mark))
        return bool((_is_like(texts, rf"^\W*\d[^{mark}\pL:/-]*[{mark}]\d+\W*$") & ~is_grouped).any())

    def _may_part_thousands(self, name: str) -> bool:
        """Whether each point in the column stands as it would between thousands."""
        texts = self._columns[name]
        if not pa.types.is_string(texts.type):
            return False
        for part in texts[:_SAMPLE], texts:  # the sample settles most columns
            if len(pointed := part.filter(pc.match_substring(part, "."))):
                return bool(_is_like(pointed, _GROUPED.format(".")).all())
        return False

    def _check_spellings(self, name: str, rows: np.ndarray, codes: np.ndarray, labels: pa.Array) -> None:
        """Refuses two labels that are likely to be one. Merging them would be as silent a guess as parting them."""
        if matches(name, self._settings.verbatim):
            return
        plain = pc.utf8_lower(labels if pc.all(pc.string_is_ascii(labels)).as_py() else _composed(labels))
        if pc.any(pc.or_(pc.match_substring(plain, ".0"), pc.match_substring(plain, ",0"))).as_py():
            plain = pc.replace_substring_regex(plain, r"^(-?\d+)[.,]0+$", r"\1")
        meaning = pc.utf8_rtrim(plain, ".").dictionary_encode().indices.to_numpy()
        if (repeated := np.bincount(meaning) > 1).any():
            alike = np.flatnonzero(meaning == repeated.argmax())[:2]
            earlier, later = sorted(rows[codes == code].min() for code in alike)
            other = f"and {self.value(name, earlier)!r} in row {self.row_number(earlier)}"
            problem = f"{other}: they differ only in letter case or spelling"
            remedy = f"Spell them alike, or if they are different values, set data.verbatim={name}."
            self.require(name, rows, codes != codes[rows == later][0], f"{problem}. {remedy}", "spelling")

    def _parsed(self, name: str, dtype: type) -> np.ndarray | None:
        """The whole column, if it holds nothing but plain numbers and empty cells."""
        column = self._columns[name]
        if self._mark(name) == ",":
            return None
        try:
            return column.cast(pa.from_numpy_dtype(dtype), safe=dtype is np.int64).to_numpy()
        except pa.ArrowInvalid:
            return None

    def _distinct(self, name: str) -> tuple[np.ndarray, pa.Array]:
        """The whole column, as indices into its texts. A missing value is the empty text."""
        encoded = self._columns[name].dictionary_encode(null_encoding="encode").combine_chunks()
        texts = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()).fill_null(""))
        words = tuple(word.lower() for word in self._settings.missing if not re.fullmatch(r"-?[\d.]+", word))
        return encoded.indices.to_numpy(), pc.if_else(_is_one_of(texts, words), "", texts) if words else texts

    def _filled_rows(self, count: int) -> np.ndarray:
        filled = np.zeros(count, bool)
        for column in self._columns.values():
            if not filled.all():
                is_text = pa.types.is_string(column.type)
                filled |= (
                    pc.match_substring_regex(column, r"\S").fill_null(False) if is_text else column.is_valid()
                ).to_numpy()
        return np.flatnonzero(filled)


def _is_readable(kind: pa.DataType) -> bool:
    checks = pa.types.is_string, pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(check(kind) for check in checks)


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
