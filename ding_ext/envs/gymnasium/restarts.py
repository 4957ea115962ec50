"""Whether a vector env restarts its rows when its `autoreset_mode` says."""

import numpy as np
from gymnasium.vector import AutoresetMode

from ding_ext.core.errors import EnvError
from ding_ext.core.spaces import ACTION_MASK
from ding_ext.core.trees import Tree, leaves

_EVIDENCE, _TRUST = 16, 200  # restarts: that prove a fault if all look wrong, and after which the env is believed
_PROMISES = {
    AutoresetMode.NEXT_STEP: "the step after an episode's last only starts the next, with no reward and no end",
    AutoresetMode.SAME_STEP: "an episode's last step gives the next one's first observation, and its own as final_obs",
    AutoresetMode.DISABLED: "only reset(options={'reset_mask': rows}) starts episodes, and only in those rows",
}


class RestartCheck:
    """An observation looks like a start if it has the values that all rows shared at first, such as a clock at 0."""

    def __init__(self, mode: AutoresetMode, first: Tree) -> None:
        self._mode, numbers = mode, _numbers(first)
        self._shared = (numbers == numbers[0]).all(0)
        self._start = numbers[0, self._shared]
        self._was_like, self._overdue = np.ones(len(numbers), bool), np.zeros(len(numbers), bool)
        self._restarts = self._misplaced = 0

    @property
    def trusts(self) -> bool:
        return self._restarts >= _TRUST

    def see(self, obs: Tree, restarted: np.ndarray, acted: np.ndarray | bool = False) -> None:
        """After every step. `obs` should be a start in the rows that `restarted`, and those should not have `acted`."""
        if self.trusts:
            return
        like = self._like_start(obs)
        on_time, early = restarted & like & ~self._was_like, restarted & ~like & self._was_like
        late, self._overdue = self._overdue & like, restarted & ~like & ~self._was_like
        self._misplaced += np.count_nonzero(early | late)
        self._restarts += _TRUST if on_time.any() else np.count_nonzero(restarted)
        settled, self._was_like = self._restarts - np.count_nonzero(self._overdue), like
        if (restarted & acted & ~on_time).any() or self._misplaced >= max(settled, _EVIDENCE):
            raise self.error()

    def see_reset(self, before: Tree, after: Tree, rows: np.ndarray) -> None:
        """After a reset of only those rows."""
        if not self.trusts and (~rows & _differ(before, after) & self._like_start(after)).any():
            raise self.error()
        self._restarts += np.count_nonzero(rows)

    def expect_same(self, obs: Tree, final_obs: Tree) -> None:
        if _differ(obs, final_obs).any():
            raise self.error()

    def error(self) -> EnvError:
        return EnvError(
            f"Its autoreset_mode is {self._mode.name}, in which {_PROMISES[self._mode]}. It does otherwise. "
            "Set metadata['autoreset_mode'] to what it does."
        )

    def _like_start(self, obs: Tree) -> np.ndarray:
        return (_numbers(obs)[:, self._shared] == self._start).all(1)


def _differ(first: Tree, second: Tree) -> np.ndarray:
    return (_numbers(first) != _numbers(second)).any(1)


def _numbers(obs: Tree) -> np.ndarray:
    """[rows, numbers], without a mask, which only some rows may have given. A list counts as its length."""
    parts = leaves(obs | {ACTION_MASK: ()} if isinstance(obs, dict) else obs)
    arrays = [np.array([items.count for items in part]) if part.dtype == object else part for part in parts]
    return np.concatenate([array.reshape(len(array), -1) for array in arrays], 1)
