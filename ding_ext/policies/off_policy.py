"""What the learners with replay share: the warm-up, the cadence of updates and the target networks."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from ding_ext.core.protocols import Transitions
from ding_ext.core.settings import Count, Settings
from ding_ext.exploration import RunPhase
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import Learner, LearnerSettings, LearnSettings
from ding_ext.policies.networks import Network
from ding_ext.replay import Hindsight, HindsightSettings, Replay
from ding_ext.replay.ring import Layout, row_bytes


class OffPolicyLearnSettings(LearnSettings):
    update_per_collect: Count = 32  # updates for every collect.n_sample env steps
    target_theta: Annotated[float, Field(gt=0, le=1)] = 0.01  # the share of the way that the target moves per update
    target_update_freq: Count | None = None  # a hard copy every so many updates, in place of target_theta


class ReplayBufferSettings(Settings):
    replay_buffer_size: Count = 100_000  # transitions
    max_megabytes: Count | None = None  # holds fewer transitions where that many would take more memory than this


class OtherSettings(Settings):
    replay_buffer: ReplayBufferSettings = ReplayBufferSettings()


class OffPolicySettings(LearnerSettings):
    random_collect_size: Annotated[int, Field(ge=0)] = 0  # env steps of HEATUP before learning starts
    learn: OffPolicyLearnSettings = OffPolicyLearnSettings()
    other: OtherSettings = OtherSettings()


class ReturnSettings(OffPolicySettings):
    """How a sampled transition's return is formed."""

    nstep: Annotated[int, Field(ge=1, le=1000)] = 1
    reward_shift: float = 0.0  # added to every reward, inside the learner only
    her: HindsightSettings | None = None


class OffPolicyLearner(Learner):
    saved: ClassVar[tuple[str, ...]] = ("replay", "_rounds")
    replay: Replay
    _rounds = 0

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._set_phase()

    def new_replay(self, layout: Layout, **options: Any) -> Replay:
        buffer, gamma = self.settings.other.replay_buffer, self.settings.discount_factor
        size = buffer.replay_buffer_size
        if buffer.max_megabytes is not None:
            size = min(size, buffer.max_megabytes * 10**6 // row_bytes(layout))
        return Replay(size, self.task.num_envs, layout, self.spawn("replay"), gamma=gamma, **options)

    def new_observation_replay(self, layout: Layout) -> Replay:
        """Replay of the encoded `obs` and `next_obs` and the fields in `layout`, under ReturnSettings."""
        s, row = self.settings, ((self.encoder.size,), self.encoder.dtype)
        hindsight = None if s.her is None else Hindsight(s.her, self.task.goal, self.encoder)
        return self.new_replay(
            {"obs": row, "next_obs": row, **layout}, nstep=s.nstep, reward_shift=s.reward_shift, hindsight=hindsight
        )

    def store(self, step: Transitions, extras: Extras, **fields: np.ndarray) -> None:
        """Adds a step to an observation replay."""
        self.replay.add(step, {"obs": extras["features"], "next_obs": self.encoder(step.next_obs), **fields})

    def update(self) -> None:
        self._set_phase()
        rounds = self.env_steps // self.settings.collect.n_sample
        due, self._rounds = rounds - self._rounds, rounds
        if due and self.exploration.phase is RunPhase.TRAIN and self.replay.can_sample():
            learn = self.settings.learn
            self.learn_on(self.replay.batches(due * learn.update_per_collect, learn.batch_size))

    def update_target(self, target: Network, online: Network, updates: int) -> None:
        learn = self.settings.learn
        if learn.target_update_freq is None:
            target.move_towards(online, learn.target_theta)
        elif updates % learn.target_update_freq == 0:
            target.move_towards(online, 1.0)

    def end_episodes(self) -> None:
        super().end_episodes()
        self.replay.end_episodes()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(dict(state))
        self._set_phase()

    def _set_phase(self) -> None:
        warming = self.env_steps < self.settings.random_collect_size
        self.exploration.change_phase(RunPhase.HEATUP if warming else RunPhase.TRAIN)
