"""Learning from replayed transitions, with n-step returns and hindsight."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from gym import spaces
from pydantic import Field, field_validator
from torch import Tensor

from ding_ext.core.actions import ActionScale
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, Positive, Search
from ding_ext.core.spaces import action_mask, has_action_mask
from ding_ext.core.trees import Tree
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import Batch, Rows
from ding_ext.policies.losses import td_target
from ding_ext.policies.off_policy import OffPolicyLearner, OffPolicySettings
from ding_ext.policies.settings import LearnerSettings
from ding_ext.replay import Hindsight, HindsightSettings
from ding_ext.replay.ring import Layout
from ding_ext.replay.sparse import pack, unpack


class ReturnSettings(OffPolicySettings):
    """How transitions are kept, and how a sampled one's return is formed."""

    nstep: Annotated[int, Field(ge=1, le=1000), Search("1,3,5")] = 1  # steps in a return
    reward_shift: float = 0.0  # added to every reward, inside the learner only
    reward_scale: Positive = 1.0  # multiplies every shifted reward, inside the learner only
    target_clip: tuple[float, float] | None = None  # the range that values can have, after the shift and the scale
    her: HindsightSettings | None = None  # hindsight replay, for an env with goals
    max_nonzeros: Count | None = None  # replay keeps only an observation's non-zero numbers: 1 for a one-hot

    @field_validator("target_clip")
    @classmethod
    def _ordered(cls, clip: tuple[float, float] | None) -> tuple[float, float] | None:
        if clip is not None and clip[0] > clip[1]:
            raise ValueError("should be [low, high]")
        return clip


class TransitionLearner(OffPolicyLearner):
    """A batch has `obs`, `action`, `reward`, `next_obs` and `discount`, and `next_mask` if the env gives masks.

    With `max_nonzeros`, the observations of a batch from replay may be sparse tensors, which `new_network`'s read.
    A Discrete action is an index from 0, and one of a Box is a flat row in [-1, 1]. `compute_actions` must return
    the encoded observations as `extras["features"]`.
    """

    settings_class: ClassVar[type[LearnerSettings]] = ReturnSettings
    can_be_curious = True
    settings: ReturnSettings

    def __init__(self, task: Task, settings: ReturnSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        encoder = self.inputs.encoder
        if isinstance(task.action_space, spaces.Box):
            self.action_scale = ActionScale(task.action_space)
        self._hindsight = None if settings.her is None else Hindsight(settings.her, task.goal, encoder)
        row: tuple[tuple[int, ...], Any] = (encoder.size,), encoder.dtype
        if settings.max_nonzeros is not None:
            if settings.her is not None or encoder.images:
                raise ConfigError("policy.max_nonzeros goes with neither hindsight nor images. Set it to None.")
            row = (2, settings.max_nonzeros), np.float32
        bonus = {} if self.curiosity is None else {"bonus": ((), np.float32)}
        self.replay = self.new_replay(
            {"obs": row, "next_obs": row, **bonus, **self.replay_layout()},
            nstep=settings.nstep,
            reward_shift=settings.reward_shift,
            reward_scale=settings.reward_scale,
            hindsight=self._hindsight,
            pixels=encoder.pixels,
        )

    def replay_layout(self) -> Layout:
        """The shape and the dtype of each of `replay_columns`."""
        space = self.task.action_space
        if isinstance(space, spaces.Box):
            return {"action": ((self.action_scale.size,), np.float32)}
        masks = {"next_mask": ((space.n,), bool)} if has_action_mask(self.task.observation_space) else {}
        return {"action": ((), np.int64), **masks}

    def replay_columns(self, obs: Tree, action: np.ndarray, next_obs: Tree) -> dict[str, np.ndarray]:
        """What an update needs of each step, besides the observations, the reward and the discount."""
        if isinstance(self.task.action_space, spaces.Box):
            return {"action": self.action_scale.to_unit(action)}
        columns = {"action": action.ravel().astype(np.int64) - self.task.action_space.start}
        if (mask := action_mask(next_obs)) is not None:
            columns["next_mask"] = mask | ~mask.any(1, keepdims=True)  # a last observation may allow nothing
        return columns

    def target(self, batch: Batch, value_after: Tensor) -> Tensor:
        """The batch's returns, bootstrapped from the values of `next_obs` and kept within `target_clip`."""
        target = td_target(batch["reward"], batch["discount"], value_after)
        if self.settings.target_clip is None:
            return target
        return target.clamp(*(bound * self.reward_factor for bound in self.settings.target_clip))

    def observe(self, step: Transitions, extras: Extras) -> None:
        if self._hindsight is not None:
            self._hindsight.check(step)
        encoded = {"obs": extras["features"], "next_obs": self.inputs.encode_next(step.next_obs)}
        bonus = self.bonus_columns(step, encoded["obs"], encoded["next_obs"])
        if self.settings.max_nonzeros is not None:
            encoded = {name: pack(rows, self.settings.max_nonzeros) for name, rows in encoded.items()}
        self.replay.add(step, encoded | bonus | self.replay_columns(step.obs, step.action, step.next_obs))
        if self._hindsight is not None and self.inputs.normalizer is not None:
            # Most goals that the networks see are achieved ones, so the statistics must cover those.
            relabelled = extras["features"].copy()
            self._hindsight.write(self._hindsight.goal.read(step.next_obs)[0], slice(None), relabelled)
            self.inputs.normalizer.add(relabelled)
        super().observe(step, extras)

    def sample_batches(self, count: int) -> Iterator[Rows]:
        for rows in super().sample_batches(count):
            packed = () if self.settings.max_nonzeros is None else ("obs", "next_obs")
            yield {**rows, **{name: self.inputs.sparse(*unpack(rows[name]), len(rows[name])) for name in packed}}

    def metrics(self) -> dict[str, float]:
        return super().metrics() | ({} if self._hindsight is None else self._hindsight.metrics())

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        settings = self.settings
        rows = {name: self.inputs.encoder(batch[name]) for name in ("obs", "next_obs")}
        rows["reward"] = (np.ravel(batch["reward"]) + settings.reward_shift) * settings.reward_scale
        rows["discount"] = np.ravel(batch["discount"]) * settings.discount_factor
        return rows | self.replay_columns(batch["obs"], np.asarray(batch["action"]), batch["next_obs"])
