"""Replay as a source of batches, with its warm-up and its cadence of updates."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ding_ext.core.protocols import Transitions
from ding_ext.core.settings import Count, Search, Settings, Share
from ding_ext.core.state import Stateful
from ding_ext.exploration import EGreedyParameters, ExplorationPolicy, ExplorationSetting, RunPhase
from ding_ext.policies.settings import LearnSettings, NetworkSettings
from ding_ext.replay import Batch, Replay
from ding_ext.replay.ring import Layout, row_bytes

_ENOUGH_SIGNALS = 10  # one lucky episode is lost in a large replay


class OffPolicyLearnSettings(LearnSettings):
    update_per_collect: Count = 32  # updates for every collect.n_sample env steps
    target_theta: Annotated[Share, Search("log:5e-3..0.5")] = 0.01  # the share of the way that a target moves
    target_update_freq: Count | None = None  # a hard copy every so many updates, in place of target_theta


class ReplayBufferSettings(Settings):
    replay_buffer_size: Count = 100_000  # transitions
    max_megabytes: Count | None = None  # holds fewer transitions where that many could take more memory than this


class OtherSettings(Settings):
    replay_buffer: ReplayBufferSettings = ReplayBufferSettings()


class OffPolicySettings(NetworkSettings):
    exploration: ExplorationSetting = EGreedyParameters()  # a strategy that fits the learner
    random_collect_size: Annotated[int, Field(ge=0)] = 0  # env steps of HEATUP before learning starts
    explore_until_rewarded: bool = False  # keeps exploration high until the agent has been rewarded ten times
    learn: OffPolicyLearnSettings = OffPolicyLearnSettings()
    other: OtherSettings = OtherSettings()


class ReplaySource(Stateful):
    """It keeps the learner's `strategy` in HEATUP until the warm-up is over. `options` are for Replay."""

    saved = ("replay", "_warm", "_rounds", "_first_outcome", "_signals")

    def __init__(
        self, settings: OffPolicySettings, num_envs: int, strategy: ExplorationPolicy, layout: Layout, **options: Any
    ) -> None:
        self._settings, self._strategy, buffer = settings, strategy, settings.other.replay_buffer
        size = buffer.replay_buffer_size
        if buffer.max_megabytes is not None:
            size = min(size, buffer.max_megabytes * 10**6 // row_bytes(layout))
        self.replay = Replay(size, num_envs, layout, gamma=settings.discount_factor, **options)
        self._warm, self._rounds, self.overdue = False, 0, False  # an overdue learner cuts its warm-up short
        self._first_outcome: np.ndarray | None = None  # a reward and a discount
        self._signals = 0  # steps with another outcome
        self._set_phase()

    def add(self, step: Transitions, columns: Mapping[str, np.ndarray]) -> None:
        self.replay.add(step, columns)
        if self._settings.explore_until_rewarded and self._signals < _ENOUGH_SIGNALS:
            outcomes = np.stack([step.reward, step.discount], 1)
            self._first_outcome = outcomes[0] if self._first_outcome is None else self._first_outcome
            self._signals += int(((outcomes != self._first_outcome).any(1) & step.live).sum())
            self._strategy.steps = 0

    def batches(self, env_steps: int) -> Iterator[Batch] | None:
        """Those that have become due, if any."""
        learn, rounds = self._settings.learn, env_steps // self._settings.collect.n_sample
        due, self._rounds = rounds - self._rounds, rounds
        due = max(due, self.overdue)
        self._set_phase(env_steps)
        if due and self._strategy.phase is RunPhase.TRAIN and self.replay.can_sample():
            return self.replay.batches(due * learn.update_per_collect, learn.batch_size)
        return None

    def end_episodes(self) -> None:
        self.replay.end_episodes()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._set_phase()

    def _set_phase(self, env_steps: int = 0) -> None:
        self._warm |= self.overdue or env_steps >= self._settings.random_collect_size
        self._strategy.change_phase(RunPhase.TRAIN if self._warm else RunPhase.HEATUP)
