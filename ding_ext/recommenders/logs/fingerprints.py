"""Knowing again the steps that a policy learned from, in a file of any name, order and format."""

from typing import NamedTuple, Self

import numpy as np

_AGREEMENT, _RARELY_REPEATED = 0.99, 0.01


class Fingerprints(NamedTuple):
    """Hashes, as int64. A step's name is its session and its place there, or else its row.

    A copy may have been saved with fewer decimals. So numbers with fractions are hashed at several precisions, from the
    exact one down. For whole numbers, one row stands for all precisions.
    """

    names: np.ndarray  # [S]
    named_outcomes: np.ndarray  # [precisions, S]: the name, the shown items and what they earned
    contents: np.ndarray  # [precisions, S]: the user's features, the shown items and what they earned
    wholes: np.ndarray  # for each log that these came from, and each precision: the sum of all its contents

    def at(self, steps: np.ndarray) -> "Fingerprints":
        return Fingerprints(self.names[steps], self.named_outcomes[:, steps], self.contents[:, steps], self.wholes)

    def joined(self, other: Self) -> "Fingerprints":
        named, contents = (np.stack([*map(np.concatenate, _by_precision(self[i], other[i]))]) for i in (1, 2))
        return Fingerprints(np.r_[self.names, other.names], named, contents, np.r_[self.wholes, other.wholes])

    def among(self, learned: Self) -> np.ndarray:
        """[S] bool: the steps that `learned` holds too.

        Fresh logs reuse session numbers, and with few features they repeat contents. To drop such chance matches
        would drop the commonest outcomes, and bias an estimate. So a match counts only where chance cannot explain it.
        """
        seen, outcomes = np.isin(self.names, learned.names), _by_precision(self.named_outcomes, learned.named_outcomes)
        if seen.any() and all(np.isin(own[seen], known).mean() < _AGREEMENT for own, known in outcomes):
            seen[:] = False
        for own, known in _by_precision(self.contents, learned.contents):
            counts = np.unique(known, return_counts=True)[1]
            by_chance = counts[counts > 1].sum() / len(known)  # Good and Turing's estimate
            if by_chance < _RARELY_REPEATED and (alike := np.isin(own, known) & ~seen).mean() > 5 * by_chance:
                seen |= alike
        is_a_copy = np.isin(self.wholes, learned.wholes).any()
        return seen if seen.any() or not is_a_copy else np.ones_like(seen)


def _by_precision(*hashes: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    return [tuple(rows[index % len(rows)] for rows in hashes) for index in range(max(map(len, hashes)))]
