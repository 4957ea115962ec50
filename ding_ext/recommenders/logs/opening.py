"""Opening a log of slates, or the record that a run keeps of one."""

import warnings
from typing import Any

from ding_ext.core.errors import Notice
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.record import Record
from ding_ext.recommenders.logs.schema import Schema
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.runs.folder import RunFolder
from ding_ext.tables import require_extra


def open_log(settings: DataSettings) -> Any:
    """A LogReader."""
    require_extra()
    from ding_ext.recommenders.logs.reading import LogReader

    return LogReader(settings)


def read_log(reader: Any, schema: Schema) -> Log:
    log = reader.read(schema)
    for note in log.notes:
        warnings.warn(note, Notice, stacklevel=1)
    return log


def stored_record(folder: RunFolder, schema: Schema | None = None) -> Record | None:
    """None for a run that learned from no log. `schema` is that of its simulator, if it may have had one."""
    state = folder.read_log_record()
    return None if state is None or (state["features"] is None and schema is None) else Record.from_state(state, schema)
