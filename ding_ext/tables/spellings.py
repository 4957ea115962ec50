"""Numbers and times as people write them. Each function reads a column's distinct texts."""

import numpy as np
import pandas as pd

_DATES = "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_DATE_AND_CLOCK = r"(?i)^(.*?)[\sT,]*(?:(?<!\d)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?)?$"


def numbers_in(words: pd.Series, mark: str) -> np.ndarray:
    """With that decimal mark. NaN for a word that is no number."""
    words = words.str.normalize("NFKC").str.replace("\u2212", "-").replace({"true": "1", "false": "0"})
    words = words.str.replace(r"^\((\d.*)\)$", r"-\1", regex=True).str.replace(r"^(\d.*\d|\d)-$", r"-\1", regex=True)
    other = "," if mark == "." else "."
    thousands = f"[{other} '\u2019]"
    is_grouped = words.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+(?:[{mark}]\d*)?")
    words = words.mask(is_grouped, words.str.replace(thousands, "", regex=True))
    words = words.mask(words.str.contains(other, regex=False), "").str.replace(mark, ".")
    return pd.to_numeric(words, errors="coerce").to_numpy(np.float64)


def times_in(words: pd.Series, day_first: bool | None) -> list[pd.Series]:
    """The readings that fit most words: two for 3/4/2025, the shorter span first. A clock alone counts from 0."""
    iso = _bounded(pd.to_datetime(words.str.removesuffix(" UTC"), format="ISO8601", utc=True, errors="coerce"))
    if 2 * iso.notna().sum() > (words != "").sum():
        return [iso]
    date, hour, minute, second, half = (part for _, part in words.str.extract(_DATE_AND_CLOCK).items())
    hours = hour.astype(float).where(half.isna(), hour.astype(float) % 12 + 12 * (half.str.lower() == "pm"))
    clock = pd.to_timedelta((3600 * hours + 60 * minute.astype(float) + second.astype(float).fillna(0)).fillna(0), "s")
    if day_first is None and date.str.contains(r"\d\.\d").any():  # no country puts the month first with points
        day_first = True
    codes, dates = date.fillna("").str.replace(r"[\s./,-]+", " ", regex=True).factorize()
    formats = *_DATES, *(() if day_first is False else _DAY_FIRST), *(() if day_first else _MONTH_FIRST)
    days = [pd.Series(pd.to_datetime(dates, format=each, utc=True, errors="coerce")[codes]) for each in formats]
    readings = [iso, *(_bounded(each) + clock for each in days)]
    readings.append((pd.Timestamp(0, tz="UTC") + clock).where((date == "") & hour.notna()))
    most = max(each.count() for each in readings)
    return sorted((each for each in readings if each.count() == most), key=lambda each: each.max() - each.min())


def _bounded(times: pd.Series) -> pd.Series:
    """Nanoseconds reach only so far, and a date such as 9999-12-31 stands for none."""
    return times.where(times.dt.year.between(1678, 2261)).dt.as_unit("ns")
