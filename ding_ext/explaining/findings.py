"""What a sample of decisions shows: the inputs that matter, and where the policy departs from the baseline."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from gym import spaces
from scipy.spatial.distance import cdist

from ding_ext.core.trees import Tree
from ding_ext.explaining.fitting import Split, encoded, fit_tree, rounded
from ding_ext.explaining.table import Column, Table, shuffled

_SENTENCES, _LEAST_SHARE = 5, 0.01  # the latter of the decisions, for one sentence
_ALIKE = 0.1  # in deviations of a quantity, or as a share of choices
_NEIGHBOURS = 2_000  # distinct states, among which the nearest is looked for
Limits = dict[int, tuple[float, float]]  # for an input: at least this, and below that


def importance(table: Table, obs: Tree, act: Callable[[Tree], np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """How far the action moves when each input is shuffled among the states (Breiman 2001), as shares of the sum."""
    usual = act(obs)
    is_real, spread = [each.field.space.dtype.kind == "f" for each in table.actions], usual.std(0) + 1e-12
    moves = (abs(act(shuffled(obs, column, rng)) - usual) for column in table.inputs)
    means = np.array([np.where(is_real, move / spread, move > 0).mean() for move in moves])
    return means / (means.sum() or 1)


def are_ordered(table: Table, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> list[bool]:
    """A discrete action is a quantity, such as units to order, if like states get neighbouring values."""
    first = np.sort(np.unique(x, axis=0, return_index=True)[1])[:_NEIGHBOURS]
    z, y = (x / (x.std(0) + 1e-12) * weights)[first], y[first]
    nearest = (cdist(z, z) + np.diag(np.full(len(z), np.inf))).argmin(1)

    def leaps(values: np.ndarray, others: np.ndarray) -> float:
        gaps = abs(values - others)
        return float((gaps > 1).sum() / max((gaps > 0).sum(), 1))

    anywhere = np.random.default_rng(0).permutation(len(y))
    return [
        isinstance(column.field.space, spaces.Box) or leaps(each, each[nearest]) < leaps(each, each[anywhere]) / 2
        for column, each in zip(table.actions, y.T, strict=True)
    ]


def departures(table: Table, x: np.ndarray, ours: np.ndarray, theirs: np.ndarray, ordered: Sequence[bool]) -> list[str]:
    """A sentence for each leaf of a small tree that predicts the difference."""
    both, sentences = np.r_[ours, theirs], []
    tree = fit_tree(x, np.subtract(*np.split(encoded(both, ordered), 2)), _SENTENCES, _LEAST_SHARE)
    for limits, rows in _leaves(tree, {}):
        parts = zip(table.actions, ours[rows].T, theirs[rows].T, both.std(0), ordered, strict=True)
        size, difference = max(_difference(*each) for each in parts)
        where = " and ".join(_condition(table.inputs[at].name, x[:, at], *limits[at]) for at in limits)
        opening = f"With {where} ({len(rows) / len(x):.0%} of decisions)" if limits else "Throughout"
        if size > _ALIKE:
            sentences.append((size, f"{opening}, {difference}."))
    return [sentence for _, sentence in sorted(sentences, reverse=True)]


def _leaves(node: Split | np.ndarray, limits: Limits) -> Iterator[tuple[Limits, np.ndarray]]:
    if not isinstance(node, Split):
        yield limits, node
        return
    low, high = limits.get(node.column, (-math.inf, math.inf))
    yield from _leaves(node.below, limits | {node.column: (low, node.threshold)})
    yield from _leaves(node.rest, limits | {node.column: (node.threshold, high)})


def _condition(name: str, values: np.ndarray, low: float, high: float) -> str:
    if low == -math.inf:
        return f"{name} below {high}"
    if high == math.inf:
        return f"{name} at {low} or more"
    last = high - 1 if (values == values.round()).all() else high
    return f"{name} at {low}" if last == low else f"{name} from {low} to {last}"


def _difference(
    column: Column, ours: np.ndarray, theirs: np.ndarray, spread: float, is_ordered: bool
) -> tuple[float, str]:
    """Its size, and its words."""
    if is_ordered:
        mean, other = (rounded(each.mean(), spread / 10) for each in (ours, theirs))
        gap = f"{rounded(abs(mean - other), spread / 10)} {'higher' if mean > other else 'lower'}"
        return abs(mean - other) / (spread or 1), f"{column.name} is {gap} on average: {mean} in place of {other}"
    pairs, counts = np.unique(np.c_[ours, theirs], axis=0, return_counts=True)
    shares = np.where(pairs[:, 0] != pairs[:, 1], counts / len(ours), 0)
    choice, instead = map(column.spell, pairs[shares.argmax()])
    return shares.max(), f"{column.name} is {choice} in place of {instead}, {shares.max():.0%} of the time"
