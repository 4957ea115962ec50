"""How far an item answers for the rewards of the others.

The whole reward gives the true gradient, with the noise of all items in it. An item's own reward has far less noise,
and gives the same gradient unless its action changes what the others earn. Actions are drawn at random, so a rollout
is an experiment that shows whether it does.
"""

import math

import numpy as np

from ding_ext.core.state import Stateful

_FORGETTING = 3  # a rollout counts by its number to this power, since items may compete only under an early policy
_DOUBT = 1.5  # standard errors, over which the share rises from 0 to 1
_EARLY = 0.75  # of the budget left. A proof after that stands, as a policy that explores less shows less


class Credit(Stateful):
    saved = ("share", "is_settled", "_rollouts", "_gradient", "_variance")

    def __init__(self, kind: str) -> None:
        self.share = float(kind == "total")  # of the others' advantage, in an item's credit
        self.is_settled = kind != "auto"
        self._rollouts, self._gradient, self._variance = 0, np.zeros(1), np.zeros(1)

    def observe(self, score: np.ndarray, situation: np.ndarray, of_others: np.ndarray, budget_left: float) -> None:
        """Adds to the gradient of the others' advantage [rows], as a policy linear in `situation` [rows, F] has it.

        score: [rows, outputs], the gradient of each action's log-likelihood by the actor's output. The share stays 0
        while no entry stands out further than the largest would by chance.
        """
        kept, self._rollouts = (self._rollouts / (self._rollouts + 1)) ** _FORGETTING, self._rollouts + 1
        weighed = situation * ((of_others - of_others.mean()) / (of_others.std() + 1e-30)).astype(np.float32)[:, None]
        self._gradient = kept * self._gradient + score.T @ weighed
        self._variance = kept**2 * self._variance + np.square(score).T @ np.square(weighed)
        largest = (abs(self._gradient) / np.sqrt(self._variance + 1e-30)).max()
        self.share = float(np.clip((largest - math.sqrt(2 * math.log(2 * self._gradient.size))) / _DOUBT, 0, 1))
        self.is_settled = self.share == 1 and budget_left < _EARLY
