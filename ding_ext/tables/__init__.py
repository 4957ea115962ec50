"""Reading the files that a run learns from. `table` needs the extra `logs`, so import it where a file is read."""

from ding_ext.tables.settings import TableSettings, require_extra

__all__ = ["TableSettings", "require_extra"]
