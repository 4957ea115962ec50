"""What the learners with replay share: the warm-up, the cadence of updates and the target networks."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, Search, Settings, Share
from ding_ext.core.state import Stateful
from ding_ext.exploration import EGreedyParameters, ExplorationSetting, RunPhase
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import Learner, Rows
from ding_ext.policies.networks import Network
from ding_ext.policies.settings import LearnerSettings, LearnSettings
from ding_ext.replay import Replay
from ding_ext.replay.ring import Layout, row_bytes

_ENOUGH_SIGNALS = 10  # one lucky episode is lost in a large replay


class OffPolicyLearnSettings(LearnSettings):
    update_per_collect: Count = 32  # updates for every collect.n_sample env steps
    target_theta: Annotated[Share, Search("log:5e-3..0.5")] = (
        0.01  # the share of the way that a target moves per update
    )
    target_update_freq: Count | None = None  # a hard copy every so many updates, in place of target_theta


class ReplayBufferSettings(Settings):
    replay_buffer_size: Count = 100_000  # transitions
    max_megabytes: Count | None = None  # holds fewer transitions where that many could take more memory than this


class OtherSettings(Settings):
    replay_buffer: ReplayBufferSettings = ReplayBufferSettings()


class OffPolicySettings(LearnerSettings):
    exploration: ExplorationSetting = EGreedyParameters()  # a strategy that fits the learner
    random_collect_size: Annotated[int, Field(ge=0)] = 0  # env steps of HEATUP before learning starts
    explore_until_rewarded: bool = (
        False  # holds the strategy's schedules at 0 until ten steps pay or end unlike the first
    )
    learn: OffPolicyLearnSettings = OffPolicyLearnSettings()
    other: OtherSettings = OtherSettings()


class OffPolicyLearner(Learner):
    settings_class: ClassVar[type[LearnerSettings]] = OffPolicySettings
    saved: ClassVar[tuple[str, ...]] = ("replay", "_rounds", "_first_outcome", "_signals")
    added_later = ("_first_outcome", "_signals")
    settings: OffPolicySettings
    replay: Replay

    def __init__(self, task: Task, settings: OffPolicySettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        self._targets: list[tuple[Network, Network]] = []  # each target network, with the one that it follows
        self._rounds = 0
        self._first_outcome: np.ndarray | None = None  # a reward and a discount
        self._signals = 0  # steps with another outcome
        self._set_phase()

    def new_replay(self, layout: Layout, **options: Any) -> Replay:
        buffer, gamma = self.settings.other.replay_buffer, self.settings.discount_factor
        size = buffer.replay_buffer_size
        if buffer.max_megabytes is not None:
            size = min(size, buffer.max_megabytes * 10**6 // row_bytes(layout))
        return Replay(size, self.task.num_envs, layout, self.spawn("replay"), gamma=gamma, **options)

    def new_target(self, network: Network) -> Network:
        """A copy that `update_targets` moves after `network`."""
        self._targets.append((network.clone(), network))
        return self._targets[-1][0]

    def observe(self, step: Transitions, extras: Extras) -> None:
        super().observe(step, extras)
        if self.settings.explore_until_rewarded and self._signals < _ENOUGH_SIGNALS:
            outcomes = np.stack([step.reward, step.discount], 1)
            self._first_outcome = outcomes[0] if self._first_outcome is None else self._first_outcome
            self._signals += int((outcomes != self._first_outcome).any(1).sum())
            self.exploration.steps = 0

    def update(self) -> None:
        self._set_phase()
        rounds = self.env_steps // self.settings.collect.n_sample
        due, self._rounds = rounds - self._rounds, rounds
        if due and self.exploration.phase is RunPhase.TRAIN and self.replay.can_sample():
            self.run_updates(self.sample_batches(due * self.settings.learn.update_per_collect))

    def sample_batches(self, count: int) -> Iterator[Rows]:
        return self.replay.batches(count, self.settings.learn.batch_size)

    def update_targets(self, updates: int) -> None:
        theta, every = self.settings.learn.target_theta, self.settings.learn.target_update_freq
        if every is None or updates % every == 0:
            for target, online in self._targets:
                target.move_towards(online, theta if every is None else 1.0)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        super().set_weights(weights)
        for target, online in self._targets:
            target.load_state_dict(online.state_dict())  # with any frozen weights, which `move_towards` skips

    def end_episodes(self) -> None:
        super().end_episodes()
        self.replay.end_episodes()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(dict(state))
        self._set_phase()

    def _parts(self) -> list[Stateful]:
        return [*super()._parts(), *(target for target, _ in self._targets)]

    def _set_phase(self) -> None:
        warming = self.env_steps < self.settings.random_collect_size
        self.exploration.change_phase(RunPhase.HEATUP if warming else RunPhase.TRAIN)
