"""Nests of dicts and tuples with arrays at the leaves. In a batch, every leaf's first axis is the row.

These few lines do what optree would, without a compiled dependency, and they keep a dict's order where it sorts.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

Tree = Any


def tree_map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Applies `function` to the matching leaves of trees that have the nesting of the first."""
    if isinstance(tree, dict):
        return {key: tree_map(function, part, *(other[key] for other in others)) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(tree_map(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others)


def leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree, (dict, tuple)):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(part)
    else:
        yield tree


def stack(rows: Sequence[Tree]) -> Tree:
    return tree_map(lambda *parts: np.array(parts), *rows)


def take(batch: Tree, index: Any) -> Tree:
    return tree_map(lambda leaf: leaf[index], batch)


def batch_size(batch: Tree) -> int:
    return len(next(leaves(batch)))


def replace_rows(batch: Tree, rows: np.ndarray, new: Tree) -> Tree:
    """A copy of `batch` whose `rows` (a mask or indices) hold `new`, which has just those rows."""

    def replace(leaf: np.ndarray, values: np.ndarray) -> np.ndarray:
        leaf = leaf.copy()
        leaf[rows] = values
        return leaf

    return tree_map(replace, batch, new)


def clear_rows(batch: Tree, rows: np.ndarray) -> Tree:
    """A copy of `batch` with zeros in `rows`. None stays None."""
    return None if batch is None else replace_rows(batch, rows, tree_map(lambda _: 0, batch))


def at_path(tree: Tree, path: Sequence[str | int]) -> Tree:
    for key in path:
        tree = tree[key]
    return tree
