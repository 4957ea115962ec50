"""A config's `data` section at work: the log that a run learns from, read only when it is needed."""

import functools
import math
import warnings
from typing import Any

from ding_ext.core.errors import ConfigError, Notice
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import has_action_mask
from ding_ext.policies import Policy
from ding_ext.recommenders.logs.evaluation import HeldOutEvaluator, unseen
from ding_ext.recommenders.logs.holdout import held_out
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.record import Record
from ding_ext.recommenders.logs.schema import Schema
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.recommenders.logs.training import trainer_on
from ding_ext.recommenders.serving.recommender import Recommender
from ding_ext.runs.checkpoints import save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import StoredWeights
from ding_ext.settings.overrides import get
from ding_ext.tables import require_extra
from ding_ext.tables.settings import NO_SIMULATOR
from ding_ext.training.logs import LogTrainer

_EVALUATION_SHARE = 0.2  # of max_seconds, at most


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


class Dataset:
    """Whoever resolves the config sets `schema` and `has_simulator`, and `stored` or `earlier` where there is one."""

    schema: Schema
    has_simulator = False
    stored: Record | None = None  # of this run, if it has a folder already
    earlier: Record | None = None  # of the run that init_from names

    def __init__(self, settings: DataSettings) -> None:
        self.settings = settings

    @functools.cached_property
    def reader(self) -> Any:
        return open_log(self.settings)

    @functools.cached_property
    def log(self) -> Log:
        log = read_log(self.reader, self.schema)
        del self.reader  # with the file's text
        return log

    def trainer(self, policy: Policy, task: Task, seed: int) -> LogTrainer:
        """On all sessions, if a simulator evaluates."""
        log, slates = self.log, task.action_space
        fits_any_number = hasattr(policy, "takes_any_candidates") or not policy.get_weights()
        if getattr(slates, "slate_size", 0) != log.slates.slate_size or (
            repr(slates) != repr(log.slates) and (self.has_simulator or not fits_any_number)
        ):
            raise ConfigError(
                f"The log has slates of {log.slates.slate_size} out of {log.slates.num_candidates}, but the env's "
                f"actions are {slates}. Set env.slate_size and env.num_candidates to match, or name no env."
            )
        if log.is_ragged != has_action_mask(task.observation_space):
            raise ConfigError(
                "Either the log or the env varies in its number of candidates, but not both. Name no env."
            )
        if not self.has_simulator:
            log = log.of_sessions(~held_out(log, self.settings, seed))
        if self.stored is None or self.stored.learned is None:
            before = self.earlier and self.earlier.learned
            self.stored = Record.of(self.log, log.fingerprints.joined(before) if before else log.fingerprints)
        return trainer_on(log, policy, task, seed)

    def evaluator(self, seed: int, max_seconds: float | None) -> HeldOutEvaluator:
        log, record = self.log, self.stored or Record.of(self.log, None)
        sessions = held_out(log, self.settings, seed) & unseen(log, record.learned)
        return HeldOutEvaluator(log, sessions, record, seed, _EVALUATION_SHARE * (max_seconds or math.inf))

    def adapt(self, weights: StoredWeights, policy: Any) -> StoredWeights:
        """The weights that init_from names, for the categories that this log has added."""
        if self.earlier is None and get(weights.config, "env.type") == NO_SIMULATOR:
            raise ConfigError("init_from needs the earlier run's folder, whose log.pt says what its categories are.")
        if self.earlier is None or self.has_simulator or not hasattr(policy, "widened"):
            return weights
        earlier = policy.task._replace(observation_space=self.earlier.schema.env_spaces(policy.task.action_space)[0])
        return weights._replace(arrays=policy.widened(weights.arrays, earlier))

    def equip(self, policy: Any) -> None:
        """Lets a loaded policy `recommend`."""
        if self.stored is not None and hasattr(policy, "ranker"):
            policy.recommender = Recommender(self.stored, policy.ranker())

    def save(self, folder: RunFolder) -> None:
        if self.stored is not None:
            state = self.stored.state_dict()
            save_checkpoint(folder.log_record, state | {"features": None} if self.has_simulator else state)
