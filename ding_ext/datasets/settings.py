"""Where a table is, and how it was written."""

from typing import Literal

from ding_ext.core.imports import import_extra
from ding_ext.core.settings import Settings


class TableSettings(Settings):
    path: str  # a CSV or Parquet file
    encoding: str = "utf-8"  # of a CSV file
    decimal: Literal[".", ","] = "."  # the decimal mark of a CSV file


def require_extra() -> None:
    for package in "pandas", "pyarrow":
        import_extra(package, "logs")
