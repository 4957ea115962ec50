"""Replay of n-step transitions, relabelled in hindsight as they are sampled."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ding_ext.core.errors import RunError
from ding_ext.core.protocols import Transitions
from ding_ext.core.state import Stateful
from ding_ext.replay.hindsight import Hindsight
from ding_ext.replay.pictures import NextPictures
from ding_ext.replay.ring import Layout, Ring

Batch = dict[str, np.ndarray]

# Sampling for several updates at once shares NumPy's overhead among them, as long as the rows stay in cache.
_CHUNK_BYTES = 2**20
_UNMET_SHARE = 0.6  # the most of the relabelled transitions that are replaced


class Replay(Stateful):
    """Stores the learner's columns beside each step's reward and discount.

    A sampled batch has `reward`, the discounted sum over up to `nstep` steps of one episode, and `discount`, the
    factor of the value after them. Columns named next_* come from the last of those steps, the rest from the first.
    `rewards` transforms each step's reward, and its `bonus` if the layout has one.
    With `her.imitation`, the column `imitation` says how much each action is worth copying.
    The first `pixels` columns of `obs` and `next_obs` are pictures, which are stored once and as bytes.
    """

    saved = ("ring", "_rng", "_next_pictures", "_hindsight")

    def __init__(
        self,
        capacity: int,
        num_envs: int,
        layout: Layout,
        rng: np.random.Generator,
        *,
        gamma: float,
        nstep: int = 1,
        rewards: Callable[..., np.ndarray] = np.asarray,
        hindsight: Hindsight | None = None,
        pixels: int = 0,
    ) -> None:
        own: dict[str, Any] = {"reward": ((), np.float32), "discount": ((), np.float32)}
        if hindsight is not None:
            own |= {"achieved": ((hindsight.size,), np.float32), "goalless_discount": ((), np.float32)}
        if pixels:
            (size,), dtype = layout["obs"]
            own |= dict.fromkeys(["obs", "next_obs"], ((size - pixels,), dtype)) | {"pictures": ((pixels,), np.uint8)}
        self.ring, self._pixels = Ring(capacity, num_envs, {**layout, **own}), pixels
        self._next_pictures = NextPictures(self.ring.columns["pictures"], num_envs) if pixels else None
        self._names, self._rng, self._hindsight = [name for name in layout if name != "bonus"], rng, hindsight
        # Only a finished episode has a last state.
        self._finished_only = hindsight is not None and hindsight.settings.strategy == "final"
        self._gamma, self._nstep, self._rewards = gamma, nstep, rewards

    def add(self, step: Transitions, columns: Mapping[str, np.ndarray]) -> None:
        values = {**columns, "reward": step.reward, "discount": step.discount}
        if self._hindsight is not None:
            values["achieved"], values["goalless_discount"] = self._hindsight.watch(step)
        if self._next_pictures is None:
            self.ring.add(values, step.done, step.idle)
        else:
            next_pictures = self._split_pictures(values)
            self.ring.add(values, step.done, step.idle)
            rows = self.ring.row(np.array(self.ring.steps - 1), np.arange(self.ring.num_envs))
            self._next_pictures.add(rows, next_pictures)

    def end_episodes(self) -> None:
        """Cuts every open episode here, as a time limit would."""
        self.ring.end_episodes(np.arange(self.ring.num_envs))
        if self._hindsight is not None:
            self._hindsight.end_episodes()

    def can_sample(self) -> bool:
        ready = bool(self.ring.available(True).any()) if self._finished_only else self.ring.steps > 0
        if not ready and self.ring.steps > self.ring.length:
            raise RunError(
                f"Replay holds {self.ring.length} steps of each env, too few to keep a whole episode for the `final` "
                "goal. Raise policy.other.replay_buffer.replay_buffer_size."
            )
        return ready

    def batches(self, count: int, size: int) -> Iterator[Batch]:
        """`count` independent batches of `size` transitions."""
        per_chunk = max(_CHUNK_BYTES // (size * self.ring.row_bytes), 1)
        for drawn in range(0, count, per_chunk):
            rows = min(per_chunk, count - drawn) * size
            chunk = self.sample(rows)
            for start in range(0, rows, size):
                yield {name: array[start : start + size] for name, array in chunk.items()}

    def sample(self, size: int) -> Batch:
        ring, hindsight = self.ring, self._hindsight
        step, env = ring.sample(size, self._rng, self._finished_only)
        chosen, goals = np.zeros(0, np.int64), np.zeros(0)
        if hindsight is not None:
            chosen = np.flatnonzero(self._rng.random(size) < hindsight.settings.probability)
            if len(chosen):
                step[chosen], env[chosen], goals = self._draw_goals(hindsight, step[chosen], env[chosen])
        rows, inside = self._windows(step, env)
        reward, discount = ring.get("reward", rows), ring.get("discount", rows)
        batch = {name: ring.get(name, rows[:, -1 if name.startswith("next_") else 0]) for name in self._names}
        if self._next_pictures is not None:
            batch["obs"] = np.concatenate([ring.get("pictures", rows[:, 0]), batch["obs"]], axis=1)
            batch["next_obs"] = np.concatenate([self._next_pictures.get(rows[:, -1]), batch["next_obs"]], axis=1)

        if hindsight is not None and len(chosen):
            hindsight.write(goals, chosen, batch["obs"], batch["next_obs"])
            for offset, row in enumerate(rows[chosen].T):
                reward[chosen, offset], ended = hindsight.score(ring.get("achieved", row), goals)
                discount[chosen, offset] = np.where(ended, 0, ring.get("goalless_discount", row))

        if hindsight is not None and hindsight.settings.imitation:
            batch["imitation"] = np.zeros(size, np.float32)
            if len(chosen):  # the pull fades as the policy learns to make contact, and the critics can take over
                weight = hindsight.settings.imitation * (1 - hindsight.moved_share)
                batch["imitation"][chosen] = weight * self._unmet(hindsight, step[chosen], env[chosen], goals)

        bonus = [ring.get("bonus", rows)] if "bonus" in ring.columns else []  # which hindsight leaves as it is
        reward = self._rewards(reward, *bonus)
        batch["reward"], batch["discount"] = nstep_return(reward, self._gamma * discount, inside)
        return batch

    def _windows(self, step: np.ndarray, env: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[B, nstep]: the rows of each return, which repeat the last past an episode's end, and which are inside."""
        if self._nstep == 1:
            return self.ring.row(step, env)[:, None], np.ones((len(step), 1), bool)
        window, last = step[:, None] + np.arange(self._nstep), self.ring.bounds(step, env)[1][:, None]
        return self.ring.row(np.minimum(window, last), env[:, None]), window <= last

    def _draw_goals(self, hindsight: Hindsight, step: np.ndarray, env: np.ndarray) -> tuple[np.ndarray, ...]:
        """A new goal for each transition. With more `candidates`, others may take their places.

        Where an object seldom moves, most goals are met before the action is taken, and teach nothing. So goals that
        are not yet met come first, up to a share of the batch.
        """
        ring, count = self.ring, len(step)
        if spare := count * (hindsight.settings.candidates - 1):
            step, env = np.concatenate([(step, env), ring.sample(spare, self._rng, self._finished_only)], axis=1)
        first, last = ring.bounds(step, env)
        goals = ring.get("achieved", ring.row(hindsight.pick(step, first, last, self._rng), env))
        if not spare:
            return step, env, goals
        unmet = count + np.flatnonzero(self._unmet(hindsight, step[count:], env[count:], goals[count:]))
        kept, unmet = np.arange(count), unmet[: int(_UNMET_SHARE * count)]
        kept[self._rng.permutation(count)[: len(unmet)]] = unmet
        return step[kept], env[kept], goals[kept]

    def _unmet(self, hindsight: Hindsight, step: np.ndarray, env: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Whether each goal was still to be reached when its transition's action was taken."""
        before = np.maximum(step - 1, self.ring.bounds(step, env)[0])
        return ~hindsight.goal.meets(self.ring.get("achieved", self.ring.row(before, env)), goals)

    def _split_pictures(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """Moves the pictures of `obs` to a column of their own, and takes those of `next_obs` out."""
        values["pictures"], values["obs"] = np.split(values["obs"], [self._pixels], axis=1)
        next_pictures, values["next_obs"] = np.split(values["next_obs"], [self._pixels], axis=1)
        return next_pictures


def nstep_return(reward: np.ndarray, discount: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All [B, n]; `inside` marks the steps that count. Returns their discounted sum [B] and total discount [B]."""
    total, carried = reward[:, 0], discount[:, 0]
    for offset in range(1, reward.shape[1]):
        total = total + carried * reward[:, offset] * inside[:, offset]
        carried = np.where(inside[:, offset], carried * discount[:, offset], carried)
    return total, carried
