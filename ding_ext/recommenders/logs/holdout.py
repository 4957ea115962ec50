"""Which sessions of a log are kept from the learner, to estimate its value on."""

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.randomness import derive_seed
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.settings import DataSettings


def held_out(log: Log, settings: DataSettings, seed: int) -> np.ndarray:
    """[sessions] bool. A launched policy meets later sessions, so the latest are the fairest test."""
    sessions, by = len(log.lengths), settings.holdout_by or default_split(log)
    if (by == "time" and log.time is None) or (by == "user" and log.person is None):
        raise ConfigError(f"data.holdout_by={by} needs a column that tells {by}s apart. Set data.columns.{by}=NAME.")
    rng = np.random.default_rng(derive_seed(seed, "holdout"))
    if by == "user" and log.person is not None:
        people = log.person.max() + 1
        held = (rng.permutation(people) < round(settings.holdout * people))[log.person]
    else:
        rank = rng.permutation(sessions)
        if by == "time" and log.time is not None:
            rank = np.lexsort((rank, log.time))[::-1].argsort()
        held = rank < round(settings.holdout * sessions)
    if held.all():
        raise ConfigError(
            f"data.holdout={settings.holdout} leaves none of the log's {sessions} sessions to learn from."
        )
    return held


def default_split(log: Log) -> str:
    return "time" if log.time is not None else "user" if log.person is not None else "session"
