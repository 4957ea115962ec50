"""Choosing a slate from item-wise values (Ie et al. 2019).

Everything here is relative to "no click". `weight` [B, n] is a document's odds of a click against no click, and
`gain` [B, n] is its value less that of no click. A slate is then worth sum(weight * gain) / (1 + sum(weight)).
"""

import numpy as np

Array = np.ndarray
TIE_BREAK = 1e-10  # off the gain of each later document, so that every runtime takes the first of equal ones


def slate_value(weight: Array, gain: Array, slate: Array) -> Array:
    rows = np.arange(len(slate))[:, None]
    shown = weight[rows, slate]
    return (shown * gain[rows, slate]).sum(1) / (1 + shown.sum(1))


def without_absent(weight: Array, gain: Array, offered: Array | None) -> tuple[Array, Array]:
    """Makes the documents that are not on offer the worst in any slate. With no weight they would be harmless."""
    return (weight, gain) if offered is None else (np.where(offered, weight, 1), np.where(offered, gain, -1e30))


def top_k(weight: Array, gain: Array, size: int) -> Array:
    """The documents with the highest weight * gain, in no particular order."""
    return np.argpartition(-weight * gain, size - 1, axis=1)[:, :size]


def greedy(weight: Array, gain: Array, size: int) -> Array:
    """Adds, slot by slot, the document that raises the slate's value most."""
    rows, slate = np.arange(len(weight)), np.empty((len(weight), size), np.int64)
    product, above, below = weight * gain, np.zeros(len(weight)), np.ones(len(weight))
    for slot in range(size):
        slate[:, slot] = best = ((above[:, None] + product) / (below[:, None] + weight)).argmax(1)
        above, below = above + product[rows, best], below + weight[rows, best]
        product[rows, best] = -np.inf
    return slate


def exact(weight: Array, gain: Array, size: int) -> Array:
    """The best slate, by Dinkelbach's method.

    A slate beats the value v exactly if its sum of weight * (gain - v) exceeds v, and top-k maximises that sum. So
    top-k at the best value so far either improves on it or proves it optimal. A few rounds suffice.
    """
    slate = top_k(weight, gain, size)
    value, rows = slate_value(weight, gain, slate), np.arange(len(slate))
    while len(rows):
        candidate = top_k(weight[rows], gain[rows] - value[rows, None], size)
        reached = slate_value(weight[rows], gain[rows], candidate)
        better = reached > value[rows]
        rows = rows[better]
        slate[rows], value[rows] = candidate[better], reached[better]
    return slate


SELECTIONS = {"top_k": top_k, "greedy": greedy, "exact": exact}


def document_scores(weight: Array, gain: Array, slate: Array) -> Array:
    """[B, n] scores for a strategy: what each document would add to the slate's value, with the slate's on top."""
    rows = np.arange(len(slate))[:, None]
    total = 1 + weight[rows, slate].sum(1, keepdims=True)
    scores = weight * (gain - slate_value(weight, gain, slate)[:, None]) / total
    # An exact slate is on top already; the two heuristics may need a lift.
    chosen = scores[rows, slate]
    scores[rows, slate] = -np.inf
    lift = np.maximum(scores.max(1, keepdims=True) - chosen.min(1, keepdims=True), 0)
    scores[rows, slate] = chosen + lift * (1 + 1e-6) + 1e-12
    return scores
