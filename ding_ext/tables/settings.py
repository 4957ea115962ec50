"""Where a table is, and how it was written."""

from typing import Literal

from ding_ext.core.imports import import_extra
from ding_ext.core.settings import Names, Settings

NO_SIMULATOR = "log"  # the env.type of a run that has none


class TableSettings(Settings):
    path: str  # a CSV or Parquet file
    encoding: str = "utf-8"  # of a CSV file
    decimal: Literal[".", ","] | None = None  # the decimal mark of a CSV file. None: a point, unless 1.240 may be 1240
    verbatim: Names = ()  # columns in which DRINK and drink, or 10.0 and 10, are different values and no slip


def require_extra() -> None:
    for package in "pandas", "pyarrow":
        import_extra(package, "logs")
