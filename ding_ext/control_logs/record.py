"""Opening a control log, and what a run keeps of it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.runs.checkpoints import load_checkpoint, save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import locate
from ding_ext.tables import require_extra


def read_log(settings: ControlDataSettings) -> ControlLog:
    require_extra()
    from ding_ext.control_logs.minari import minari_file, read_minari
    from ding_ext.control_logs.reading import read_table

    if (file := minari_file(Path(settings.path).expanduser())) is None:
        return read_table(settings)
    if settings.columns != type(settings.columns)():
        raise ConfigError("data.columns names the columns of a table, and a Minari dataset has none.")
    return read_minari(file)


class Record(NamedTuple):
    """What a run keeps of the control logs that shaped its weights."""

    learned: np.ndarray  # the fingerprints of their episodes
    names: list[list[str]]  # of the columns of the observation and of the action, in the networks' order. Or none

    @classmethod
    def of(cls, run: str | Path | None) -> "Record":
        folder = RunFolder(locate(run)[0]) if run else None
        if folder is None or not folder.episodes.exists():
            return cls(np.zeros(0, np.int64), [])
        stored = load_checkpoint(folder.episodes)
        return cls(stored["learned"], stored["names"])

    def save(self, folder: RunFolder) -> None:
        save_checkpoint(folder.episodes, self._asdict())

    def read(self, settings: ControlDataSettings) -> ControlLog:
        """A further log for those weights."""
        log = read_log(settings)
        return log.ordered_as(*self.names) if self.names else log
