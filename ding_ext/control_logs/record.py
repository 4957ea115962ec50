"""Opening a control log, and what a run keeps of it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ding_ext.control_logs.log import ControlLog, Labels
from ding_ext.control_logs.settings import ControlColumns, ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.runs.checkpoints import load_checkpoint, save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import locate
from ding_ext.settings.overrides import keep_only
from ding_ext.tables import require_extra

_RARELY = 0.01
_ROUNDING, _APART = 0.02, 0.03  # sketches this near are one episode: in the log's units, and in their deviations


def read_log(settings: ControlDataSettings, known: Labels | None = None) -> ControlLog:
    require_extra()
    from ding_ext.control_logs.minari import minari_file, read_minari
    from ding_ext.control_logs.reading import read_table

    if (file := minari_file(Path(settings.path).expanduser())) is None:
        return read_table(settings, known)
    if settings.columns != ControlColumns(ignore=settings.columns.ignore) or settings.missing or settings.ends:
        raise ConfigError("A Minari dataset has no columns to name, and takes neither data.missing nor data.ends.")
    return read_minari(file, settings.columns.ignore)


class Record(NamedTuple):
    """What a run keeps of the control logs that shaped its weights."""

    learned: np.ndarray = np.zeros(0, np.int64)  # the fingerprints of their episodes
    names: list[list[str]] = []  # of the columns of the observation and of the action, in the networks' order. Or none
    labels: Labels = {}
    sketches: np.ndarray = np.zeros((0, 4))  # which know an episode again once it has been rounded

    @classmethod
    def of(cls, run: str | Path | None) -> "Record":
        folder = RunFolder(locate(run)[0]) if run else None
        if folder is None or not folder.episodes.exists():
            return cls()
        return cls(**keep_only(load_checkpoint(folder.episodes), cls._fields))

    def save(self, folder: RunFolder) -> None:
        save_checkpoint(folder.episodes, self._asdict())

    def read(self, settings: ControlDataSettings) -> ControlLog:
        """A further log for those weights."""
        log = read_log(settings, self.labels)
        return log.ordered_as(*self.names) if self.names else log

    def with_learned(self, log: ControlLog) -> "Record":
        new = ~self.has_learned(log)
        sketches = np.r_[self.sketches, log.sketches[new]]
        return self._replace(learned=np.r_[self.learned, log.fingerprints[new]], sketches=sketches)

    def has_learned(self, log: ControlLog) -> np.ndarray:
        """[episodes] bool. None, where short episodes often recur by chance: to leave those out would leave out the
        commonest outcomes.
        """
        from scipy.spatial import KDTree

        recurring = len(np.unique(self.learned)) < (1 - _RARELY) * len(self.learned)
        found = np.isin(log.fingerprints, self.learned)
        if len(self.sketches) > 1:
            tree, near = KDTree(self.sketches), min(_ROUNDING, _APART * self.sketches.std(0).mean())
            if (tree.query(self.sketches, [2])[0] < near).mean() < _RARELY:  # as others come so near only by chance
                found |= tree.query(log.sketches)[0] < near
        return found & (not recurring)

    def is_within(self, log: ControlLog) -> bool:
        """Whether the log holds nearly all of the learned episodes that were one of a kind."""
        values, counts = np.unique(self.learned, return_counts=True)
        return bool((counts == 1).any() and np.isin(values[counts == 1], log.fingerprints).mean() > 1 - _RARELY)
