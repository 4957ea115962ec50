"""Where a table is, and how it was written."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from ding_ext.core.imports import import_extra
from ding_ext.core.settings import Fact, Names, Settings

NO_SIMULATOR = "log"  # the env.type of a run that has none


def _as_texts(given: Any) -> list[str]:
    return [str(each) for each in (given if isinstance(given, list | tuple) else [given])]


class TableSettings(Settings):
    path: str  # a CSV or Parquet file
    encoding: str = "utf-8"  # of a CSV file
    decimal: Literal[".", ","] | None = None  # the decimal mark of a CSV file. None: the one that its numbers show
    day_first: bool | None = None  # whether 3/4/2025 is 3 April. None: as the other dates show
    missing: Annotated[tuple[str, ...], BeforeValidator(_as_texts)] = ()  # the values that stand for no reading
    verbatim: Annotated[Names, Fact.RESUMABLE] = ()  # columns in which DRINK is not drink, and -9999 is a reading


def require_extra() -> None:
    for package in "pandas", "pyarrow":
        import_extra(package, "logs")
