"""Shallow trees and linear formulas with round numbers. x is [rows, inputs] and y [rows, actions]."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

_MOST_VALUES = 128  # of a one-hot
_MOST_TERMS, _LEAST_TERM = 24, 0.04  # the latter in deviations of the action


class Split(NamedTuple):
    """Each side is another, or the indices of its rows."""

    column: int
    threshold: float
    below: "Split | np.ndarray"
    rest: "Split | np.ndarray"


def rounded(value: float, step: float) -> float:
    """To the largest power of ten that is no more than `step`. A whole number is an int."""
    value = round(float(value), -math.floor(math.log10(step))) if step > 0 else float(f"{value:.7g}")
    return int(value) if value.is_integer() else value


def encoded(y: np.ndarray, ordered: Sequence[bool]) -> np.ndarray:
    """Columns in which a distance has a meaning: quantities in their deviations, and one-hots of the others."""
    parts = []
    for column, is_ordered in zip(y.T[..., None], ordered, strict=True):
        values = np.unique(column)
        parts.append(column / (column.std() or 1) if is_ordered or len(values) > _MOST_VALUES else column == values)
    return np.hstack(parts).astype(np.float64)


def fit_tree(x: np.ndarray, targets: np.ndarray, leaves: int, least_share: float) -> Split | np.ndarray:
    """A leaf has at least that share of the rows, and a split explains that share of the variance."""
    least = {"min_samples_leaf": least_share, "min_impurity_decrease": least_share * targets.var(0).mean() + 1e-12}
    nodes = DecisionTreeRegressor(max_leaf_nodes=leaves, random_state=0, **least).fit(x, targets).tree_

    def grow(node: int, rows: np.ndarray) -> Split | np.ndarray:
        if nodes.children_left[node] < 0 or not np.ptp(values := x[rows, nodes.feature[node]]):
            return rows
        exact, is_whole = float(nodes.threshold[node]), (values == values.round()).all()
        threshold = math.floor(exact) + 1 if is_whole else rounded(exact, np.median(abs(values - exact)) / 30)
        if (is_below := values < threshold).all() or not is_below.any():
            return rows
        below, rest = grow(nodes.children_left[node], rows[is_below]), grow(nodes.children_right[node], rows[~is_below])
        return Split(int(nodes.feature[node]), threshold, below, rest)

    return grow(0, np.arange(len(x)))


def fit_line(x: np.ndarray, y: np.ndarray, names: Sequence[str]) -> tuple[str, float | None, float | None]:
    """For one quantity: a sum as Python, and any floor and ceiling, which are fitted with it."""
    z, target = _standardised(x), (y - y.mean()) / (y.std() or 1)
    start = np.linalg.lstsq(z, target, rcond=1e-6)[0]
    kept = _largest(start)

    def errors(numbers: np.ndarray) -> np.ndarray:
        low, high, constant, *weights = numbers
        return (z[:, kept] @ weights + constant).clip(low, high) - target

    low, high, constant, *weights = least_squares(errors, [target.min(), target.max(), 0, *start[kept]], ftol=1e-4).x
    line = z[:, kept] @ weights + constant
    floor, ceiling = (
        y.mean() + y.std() * bound if is_reached.mean() > 0.01 else None
        for bound, is_reached in ((low, line < low), (high, line > high))
    )
    return _sum(x, kept, y.std() * np.array(weights), y.mean() + y.std() * constant, names), floor, ceiling


def fit_scores(x: np.ndarray, y: np.ndarray, names: Sequence[str]) -> list[str]:
    """For a choice: a sum for each of its values, of which the highest wins. For two values, the second's lead."""
    model = LogisticRegression(C=100, max_iter=300).fit(_standardised(x), y)
    scale = abs(model.coef_).max() or 1
    pairs = zip(model.coef_ / scale, model.intercept_ / scale, strict=True)
    return [_sum(x, _largest(weights), weights[_largest(weights)], constant, names) for weights, constant in pairs]


def _standardised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / np.where(np.ptp(x, 0), x.std(0), np.inf)


def _largest(weights: np.ndarray) -> np.ndarray:
    largest = np.argsort(-abs(weights))[:_MOST_TERMS]
    return np.sort(largest[abs(weights[largest]) > _LEAST_TERM])


def _sum(x: np.ndarray, kept: np.ndarray, weights: np.ndarray, constant: float, names: Sequence[str]) -> str:
    """In the inputs' own units, from the weights of standardised ones."""
    step, x = abs(weights).max(initial=0) / 100, x[:, kept]
    factors = [rounded(weight / spread, step / spread) for weight, spread in zip(weights, x.std(0), strict=True)]
    terms = [f" {'-' if a < 0 else '+'} {abs(a)} * {names[at]}" for a, at in zip(factors, kept, strict=True) if a]
    return f"{rounded(constant - x.mean(0) @ factors, step)}{''.join(terms)}"
