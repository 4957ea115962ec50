"""Knowing again the steps that a policy learned from, in a file of any name, order and format."""

from typing import NamedTuple, Self

import numpy as np

_AGREEMENT, _RARELY_REPEATED = 0.99, 0.01


class Fingerprints(NamedTuple):
    """Hashes, as int64. A step's name is its session and its place there, or else its row."""

    names: np.ndarray  # [S]
    named_outcomes: np.ndarray  # [S]: the name, the shown items and what they earned
    contents: np.ndarray  # [S]: the user's features, the shown items and what they earned
    wholes: np.ndarray  # one for each log that these came from: the sum of all its contents

    def at(self, steps: np.ndarray) -> "Fingerprints":
        return Fingerprints(self.names[steps], self.named_outcomes[steps], self.contents[steps], self.wholes)

    def joined(self, other: Self) -> "Fingerprints":
        return Fingerprints(*map(np.concatenate, zip(self, other, strict=True)))

    def among(self, learned: Self) -> np.ndarray:
        """[S] bool: the steps that `learned` holds too.

        Fresh logs reuse session numbers, and with few features they repeat contents. To drop such chance matches
        would drop the commonest outcomes, and bias an estimate. So a match counts only where chance cannot explain it.
        """
        seen = np.isin(self.names, learned.names)
        if seen.any() and np.isin(self.named_outcomes[seen], learned.named_outcomes).mean() < _AGREEMENT:
            seen[:] = False
        counts = np.unique(learned.contents, return_counts=True)[1]
        by_chance = counts[counts > 1].sum() / len(learned.contents)  # Good and Turing's estimate
        alike = np.isin(self.contents, learned.contents)
        if by_chance < _RARELY_REPEATED and (alike & ~seen).mean() > 5 * by_chance:
            return seen | alike
        is_a_copy = np.isin(self.wholes, learned.wholes).any()
        return seen if seen.any() or not is_a_copy else np.ones_like(seen)
