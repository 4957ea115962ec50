"""What the learners with replay share: the warm-up, the cadence of updates and the target networks."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from ding_ext.core.protocols import Transitions
from ding_ext.core.settings import Count, Settings
from ding_ext.core.trees import Tree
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
    targets: list[tuple[Network, Network]]  # each target network, with the one that it follows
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

    def update(self) -> None:
        self._set_phase()
        rounds = self.env_steps // self.settings.collect.n_sample
        due, self._rounds = rounds - self._rounds, rounds
        if due and self.exploration.phase is RunPhase.TRAIN and self.replay.can_sample():
            learn = self.settings.learn
            self.learn_on(self.replay.batches(due * learn.update_per_collect, learn.batch_size))

    def update_targets(self, updates: int) -> None:
        theta, every = self.settings.learn.target_theta, self.settings.learn.target_update_freq
        if every is None or updates % every == 0:
            for target, online in self.targets:
                target.move_towards(online, theta if every is None else 1.0)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        super().set_weights(weights)
        for target, online in self.targets:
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


class TransitionLearner(OffPolicyLearner):
    """Replays encoded observations, with n-step returns and hindsight as its ReturnSettings say."""

    @abstractmethod
    def fields(self, action: np.ndarray, next_obs: Tree) -> dict[str, np.ndarray]:
        """What else an update needs of each step."""

    def new_replay(self, layout: Layout, **options: Any) -> Replay:
        s, row = self.settings, ((self.encoder.size,), self.encoder.dtype)
        hindsight = None if s.her is None else Hindsight(s.her, self.task.goal, self.encoder)
        layout = {"obs": row, "next_obs": row, **layout}
        return super().new_replay(layout, nstep=s.nstep, reward_shift=s.reward_shift, hindsight=hindsight)

    def observe(self, step: Transitions, extras: Extras) -> None:
        encoded = {"obs": extras["features"], "next_obs": self.encoder(step.next_obs)}
        self.replay.add(step, encoded | self.fields(step.action, step.next_obs))
        super().observe(step, extras)

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, float]:
        rows = {name: self.encoder(batch[name]) for name in ("obs", "next_obs")}
        rows["reward"] = np.ravel(batch["reward"]) + self.settings.reward_shift
        rows["discount"] = np.ravel(batch["discount"]) * self.settings.discount_factor
        return self.learn_on_rows(rows | self.fields(np.asarray(batch["action"]), batch["next_obs"]))
