"""All that is wrong with a table, as one list."""

from collections.abc import Sequence
from typing import NamedTuple

from ding_ext.core.errors import ConfigError


class Problem(NamedTuple):
    kind: str
    count: int  # type: ignore[assignment]  # of rows, or 0 for a problem of the whole file
    rows: list[int]  # the first few, as a spreadsheet numbers them
    message: str  # about the first of those
    remedy: str

    def __str__(self) -> str:
        where = f"row {self.rows[0]}: " if self.rows else ""
        more = ", ..." if self.count > len(self.rows) else ""
        others = f" ({self.count:,} rows: {', '.join(map(str, self.rows))}{more})" if self.count > 1 else ""
        return f"{where}{self.message}{others}. {self.remedy}"


class Problems(ConfigError):
    def __init__(self, path: object, problems: Sequence[Problem] = (), notes: Sequence[str] = ()) -> None:
        """`notes` say how the file was read."""
        self.problems, self.notes = problems, notes
        listed = "".join(f"\n- {problem}" for problem in problems)
        text = f"{path}, {problems[0]}" if len(problems) == 1 else f"{path} has {len(problems)} problems:{listed}"
        super().__init__(text if problems else path)  # unpickling passes the message alone
