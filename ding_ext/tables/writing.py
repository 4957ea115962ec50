"""Writing a table, a part at a time."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from ding_ext.core.errors import ConfigError

_WRITERS = {".csv": pa.csv.CSVWriter, ".parquet": pa.parquet.ParquetWriter}


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise ConfigError(f"{path} must be a .csv or .parquet file.")


def write_table(file: Any, suffix: str, parts: Iterable[Mapping[str, Any]]) -> int:
    """Each part has the same columns. Returns the number of rows."""
    rows, writer = 0, None
    with contextlib.ExitStack() as stack:
        for table in map(pa.table, parts):
            writer = writer or stack.enter_context(_WRITERS[suffix.lower()](file, table.schema))
            writer.write_table(table)
            rows += len(table)
    return rows
