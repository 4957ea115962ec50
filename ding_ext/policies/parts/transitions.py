"""Replay of encoded transitions, with n-step returns and hindsight."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from gym import spaces
from pydantic import Field, field_validator

from ding_ext.core.actions import ActionScale
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, Positive, Search
from ding_ext.core.spaces import action_mask, has_action_mask
from ding_ext.core.trees import Tree
from ding_ext.exploration import ExplorationPolicy
from ding_ext.policies.parts.inputs import Inputs
from ding_ext.policies.parts.replay import OffPolicySettings, ReplaySource
from ding_ext.policies.settings import LearnerSettings, ModelSettings
from ding_ext.replay import Hindsight, HindsightSettings
from ding_ext.replay.sparse import pack, unpack

_OBSERVATIONS = "obs", "next_obs"


class ReturnSettings(OffPolicySettings, LearnerSettings):
    """How transitions are kept, and how a sampled one's return is formed."""

    model: ModelSettings = ModelSettings()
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


class TransitionSource(ReplaySource):
    """A batch has `obs`, `action`, `reward`, `next_obs` and `discount`, and `next_mask` if the env gives masks.

    A Discrete action is an index from 0, and one of a Box is a flat row in [-1, 1]. With `max_nonzeros`, observations
    are sparse tensors, which our MLPs read.
    """

    def __init__(
        self,
        task: Task,
        settings: ReturnSettings,
        strategy: ExplorationPolicy,
        inputs: Inputs,
        layout: Mapping[str, Any],
        **options: Any,
    ) -> None:
        """`layout` is that of the learner's own columns."""
        self._inputs, self._space, self._most = inputs, task.action_space, settings.max_nonzeros
        encoder, layout = inputs.encoder, dict(layout)
        self.hindsight = None if settings.her is None else Hindsight(settings.her, task.goal, encoder)
        if self._most is not None and (self.hindsight or encoder.images):
            raise ConfigError("policy.max_nonzeros goes with neither hindsight nor images. Set it to None.")
        row = ((encoder.size,), encoder.dtype) if self._most is None else ((2, self._most), np.float32)
        layout |= dict.fromkeys(_OBSERVATIONS, row)
        if settings.curiosity is not None:
            layout["bonus"] = (), np.float32
        if isinstance(self._space, spaces.Box):
            self._scale = ActionScale(self._space)
            layout["action"] = (self._scale.size,), np.float32
        else:
            layout["action"] = (), np.int64
            if has_action_mask(task.observation_space):
                layout["next_mask"] = (self._space.n,), bool
        options |= dict(nstep=settings.nstep, hindsight=self.hindsight, pixels=encoder.pixels)
        super().__init__(settings, task.num_envs, strategy, layout, **options)

    def action_columns(self, action: np.ndarray, next_obs: Tree) -> dict[str, np.ndarray]:
        if isinstance(self._space, spaces.Box):
            return {"action": self._scale.to_unit(action)}
        columns = {"action": action.ravel().astype(np.int64) - self._space.start}
        if (mask := action_mask(next_obs)) is not None:
            columns["next_mask"] = mask | ~mask.any(1, keepdims=True)  # a last observation may allow nothing
        return columns

    def add(self, step: Transitions, columns: Mapping[str, np.ndarray]) -> None:
        """`columns` has the encoded observations."""
        if self.hindsight is not None:
            self.hindsight.check(step)
            if self._inputs.normalizer is not None:
                # Most goals that the networks see are achieved ones, so the statistics must cover those.
                relabelled = columns["obs"].copy()
                self.hindsight.write(self.hindsight.goal.read(step.next_obs)[0], slice(None), relabelled)
                self._inputs.normalizer.add(relabelled)
        packed = {} if self._most is None else {name: pack(columns[name], self._most) for name in _OBSERVATIONS}
        super().add(step, {**columns, **packed, **self.action_columns(step.action, step.next_obs)})

    def batches(self, env_steps: int) -> Iterator[Any] | None:
        batches = super().batches(env_steps)
        return batches if batches is None or self._most is None else map(self._unpacked, batches)

    def _unpacked(self, rows: dict[str, Any]) -> dict[str, Any]:
        return rows | {name: self._inputs.sparse(*unpack(rows[name]), len(rows[name])) for name in _OBSERVATIONS}
