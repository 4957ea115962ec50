"""What explains a log's actions: the observations, chance, or a column that the policy does not observe."""

from collections.abc import Mapping

import numpy as np

from ding_ext.control_logs.log import ControlLog, listed
from ding_ext.control_logs.regression import Features, fit, without_spikes

_MOST_ROWS, _LEVELS = 20_000, 8
_LEAST_SHARE, _BY_CHANCE = 0.005, 40  # of a variance. With 8 terms, chance passes 40 / rows once in 300,000
_RIDGE = 0.05  # so that what the regression merely misses of a column counts for little


def variation(log: ControlLog) -> list[str]:
    """A sentence for each action column."""
    rng, lines = np.random.default_rng(0), []
    steps = rng.permutation(len(log.obs))[:_MOST_ROWS]
    features, actions = Features(log.obs[steps], rng)(log.obs[steps]), log.action[steps].astype(np.float64)
    shares = (actions - features @ fit(features, actions)).var(0) / np.maximum(actions.var(0), 1e-12)
    for name, values, share in zip(log.action_names, map(np.unique, log.action.T), shares, strict=True):
        takes = f"is one of {listed(log.labels.get(name) or [f'{x:g}' for x in values])}"
        takes = takes if name in log.labels or len(values) <= _LEVELS else f"is from {values[0]:g} to {values[-1]:g}"
        lines.append(f"{name} {takes}. The observations leave {share:.0%} of how it varies unexplained.")
    return lines


def warning(name: str) -> str:
    return (
        f"The unused column {name} explains both the actions and the rewards. If the operators knew it when they "
        f"acted, add it to data.columns.obs. If it follows from the action, set data.columns.ignore={name}."
    )


def confounder(log: ControlLog, columns: Mapping[str, np.ndarray], rows: np.ndarray) -> str | None:
    """The first of `columns` that explains the action beyond the observation, and the reward beyond both.

    A column holds floats for numbers, or whole codes for texts. `rows` picks the log's steps from it.
    """
    if log.reward is None or not columns:
        return None
    rng = np.random.default_rng(0)
    steps = rng.permutation(len(rows))[:_MOST_ROWS]
    rewards = np.c_[log.reward, np.roll(log.reward, -1) * ~log.is_last]  # an effect may take a step
    questions = (log.obs, log.action), (np.c_[log.obs, log.action], rewards)
    known = [
        (Features(given[steps], rng, 128)(given[steps]), without_spikes(asked[steps])) for given, asked in questions
    ]
    for name, column in columns.items():
        if "next" not in name.split("_") and all(_explains(_terms(column[rows[steps]]), *each) for each in known):
            return name
    return None


def _terms(column: np.ndarray) -> np.ndarray:
    """[rows, terms]: whether it is each of its commonest texts, or else its number and whether it passes quantiles."""
    if column.dtype.kind != "f":
        codes, counts = np.unique(column, return_counts=True)
        terms = column[:, None] == codes[np.argsort(-counts)[:_LEVELS]]
    else:
        column = without_spikes(np.nan_to_num(column, posinf=0, neginf=0)[:, None])
        terms = np.c_[column, column > np.quantile(column, np.arange(1, _LEVELS) / _LEVELS)]
    return terms / np.where(terms.std(0) > 0, terms.std(0), np.inf)


def _explains(terms: np.ndarray, features: np.ndarray, asked: np.ndarray) -> bool:
    terms, asked = (each - features @ fit(features, each) for each in (terms, asked))
    effect = np.linalg.solve(terms.T @ terms + _RIDGE * len(terms) * np.eye(terms.shape[1]), terms.T @ asked)
    left, whole = np.square(asked - terms @ effect).sum(0), np.square(asked).sum(0)
    return bool((left < whole * (1 - _LEAST_SHARE - _BY_CHANCE / len(terms))).any())
