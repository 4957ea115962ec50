"""Rollouts as a source of batches, for an on-policy learner."""

from collections.abc import Iterator

import numpy as np

from ding_ext.core.encoding import Encoder
from ding_ext.core.state import Stateful
from ding_ext.core.trees import stack
from ding_ext.replay import check_memory

_OBSERVATIONS = "obs", "next_obs"
_BY_SLOT = "action", "log_prob", "mask", "output", "own_reward", "value", "state", "state_before"  # of items
Rollout = dict[str, np.ndarray]  # [T, N, ...] each


class Rollouts(Stateful):
    saved = ("_steps",)

    def __init__(self, n_sample: int, row_size: int, encoder: Encoder | None = None) -> None:
        """The `encoder` is needed only where there is an action for each item."""
        self._encoder = encoder
        check_memory(n_sample * (16 * row_size + 64), "A rollout", f"policy.collect.n_sample={n_sample}")
        self.overdue = False  # then a shorter rollout will do
        self._n_sample, self._steps = n_sample, list[dict[str, np.ndarray]]()

    def add(self, columns: dict[str, np.ndarray]) -> None:
        """One step of all envs, with `done` and `live` among its columns."""
        self._steps.append(columns)

    def take(self) -> Rollout | None:
        """The rollout, once it is long enough."""
        if not self._steps or (len(self._steps) * len(self._steps[0]["done"]) < self._n_sample and not self.overdue):
            return None
        steps, self._steps = self._steps, []
        if len(widths := {step[name].shape[1] for step in steps for name in _OBSERVATIONS}) > 1:  # they hold lists
            steps = [step | self._padded(step, max(widths)) for step in steps]
        return stack(steps)

    def end_episodes(self) -> None:
        if self._steps:
            self._steps[-1]["done"] = np.ones_like(self._steps[-1]["done"])

    def _padded(self, step: Rollout, width: int) -> Rollout:
        """An empty slot is zeros in an observation. Elsewhere it repeats its neighbour, and so holds a legal action."""
        padded = {name: np.pad(step[name], ((0, 0), (0, width - step[name].shape[1]))) for name in _OBSERVATIONS}
        if self._encoder is None or self._encoder.items is None:
            return padded
        slots = np.arange(self._encoder.slots_in(padded["obs"]))
        return padded | {name: step[name].take(slots, axis=1, mode="clip") for name in _BY_SLOT if name in step}


def gae(
    reward: np.ndarray, value: np.ndarray, value_after: np.ndarray, discount: np.ndarray, done: np.ndarray, decay: float
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al. 2016), whose lambda is `decay`.

    `discount` and `done` are [T, N], and the others [T, N, ...].
    `value_after` is that of the true next observation, and `discount` is 0 only at a termination. So a truncated
    episode bootstraps, while `done` still keeps the next episode's errors out of it.
    """
    discount, done = (each.reshape(done.shape + (1,) * (reward.ndim - 2)) for each in (discount, done))
    advantage = reward + discount * value_after - value
    carry = decay * discount * ~done
    for t in range(len(advantage) - 2, -1, -1):
        advantage[t] += carry[t] * advantage[t + 1]
    return advantage


def shuffled_steps(rollout: Rollout, size: int, rng: np.random.Generator) -> Iterator[Rollout]:
    """About one pass over the steps. The batches all have one size, so that one recording of an update serves."""
    steps = np.flatnonzero(rollout["live"])
    columns = {name: array.reshape(-1, *array.shape[2:]) for name, array in rollout.items()}
    count = max(rollout["live"].size // size, 1)
    for rows in np.resize(steps[rng.permutation(len(steps))], (count, rollout["live"].size // count)):
        yield {name: array.take(rows, axis=0) for name, array in columns.items() if name not in ("done", "live")}


def shuffled_sequences(rollout: Rollout, size: int, rng: np.random.Generator) -> Iterator[Rollout]:
    """The same in whole envs. `obs` has all their rows, env by env, and `state` their first; `done` is [envs, T]."""
    steps, count = rollout["done"].shape
    for envs in np.array_split(rng.permutation(count), np.clip(steps * count // size, 1, count)):
        rows = {name: array.swapaxes(0, 1)[envs].reshape(-1, *array.shape[2:]) for name, array in rollout.items()}
        whole = {"obs": rows["obs"], "live": rows["live"], "done": rollout["done"].T[envs]}
        if rows["live"].any():
            live = {name: array[rows["live"]] for name, array in rows.items()}
            yield live | whole | {"state": rollout["state"][0, envs]}
