"""A control log as a source."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ding_ext.control_logs import recipe
from ding_ext.control_logs.confounding import variation, warning
from ding_ext.control_logs.evaluation import HeldOutEvaluator
from ding_ext.control_logs.learning import ControlTrainer
from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.record import Record
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.core.randomness import spawn
from ding_ext.plan.overriding import AUTO
from ding_ext.plan.request import Request
from ding_ext.plan.source import Candidate, Plan
from ding_ext.policies import Policy
from ding_ext.policies.iql import IQLPolicy
from ding_ext.policies.parts.behaviour import LOGGED_ACTIONS, can_be_logged
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.spaces import parse_task
from ding_ext.runs.weights import read_weights
from ding_ext.settings.overrides import get
from ding_ext.sources.log import LogSource

_PURPOSES = {recipe.IQL: "improves on the log where it has evidence", recipe.CLONING: "imitates the log"}
_NEED_STEPS = {"policy.nstep": 1, "policy.her": None, "policy.curiosity": None, "policy.max_nonzeros": None}


class ControlLogSource(LogSource):
    settings_class = ControlDataSettings
    settings: ControlDataSettings

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        folder, start = request.folder, request.settings.init_from
        self._record = Record.of(folder.path if folder else start)
        if self.simulator is not None:
            if request.learner in (AUTO, *_PURPOSES) and not can_be_logged(space := self.task.action_space):
                raise ConfigError(
                    f"A control log teaches {LOGGED_ACTIONS}, and the env's are {space}. Leave --env out."
                )
        elif folder and folder.best.exists() and (stored := read_weights(folder.path).task):
            self.task = parse_task(stored)
        else:
            self.task = self.log.task(read_weights(start).logged_actions if start else None)

    @functools.cached_property
    def log(self) -> ControlLog:
        return self._record.read(self.settings)

    @functools.cached_property
    def held_out(self) -> np.ndarray:
        """[episodes] bool. None, if a simulator evaluates. The ids and the order of rows have no part in it."""
        count, rng = len(self.log.lengths), spawn(self.request.settings.seed, "holdout")
        held = 0 if self.simulator else min(round(self.settings.holdout * count), count - 1)
        return rng.permutation(count)[self.log.fingerprints.argsort(kind="stable").argsort()] < held

    def candidates(self) -> list[Candidate]:
        if self.request.policy_changes is None:
            return []
        learner = recipe.learner_for(self.log) if self.request.learner == AUTO else self.request.learner
        if learner in _PURPOSES:
            return [Candidate(learner, recipe.recipe(self.log, learner))]
        return self.simulator.candidates() if self.simulator else []

    def plan(self, candidate: Candidate) -> Plan:
        plan = super().plan(candidate)
        if plan.policy_class is None or issubclass(plan.policy_class, PPOPolicy):
            raise ConfigError(f"policy.type={self.request.learner} cannot learn from a log. Use policy.type=auto.")
        for key, unset in _NEED_STEPS.items():
            if get(plan.config, key) not in (None, unset):
                raise ConfigError(f"{key} works on a simulator's steps, and not on a log's. Set it to {unset}.")
        return plan

    def describe(self) -> list[str]:
        log = self.log
        return [self.headline(self.plans), *variation(log), *([warning(log.confounder)] if log.confounder else [])]

    def headline(self, plans: Sequence[Plan]) -> str:
        log, learner, draws = self.log, plans[0].config["policy"]["type"], plans[0].settings.max_env_step
        line = f"A control log of {len(log.obs):,} steps in {len(log.lengths):,} episodes. {log.roles}"
        if self.simulator:
            line += " The simulator only evaluates."
        elif held := self.held_out.sum():
            line += f" {held:,} episodes are held out."
        return f"{line} {learner} {_PURPOSES.get(learner, 'learns')}, from up to {draws:,} draws."

    def trainer(self, plan: Plan, policy: Policy, fresh: bool) -> ControlTrainer:
        log, kept = self.log, ~self.held_out
        if self.request.folder is None and policy.get_weights():
            self._record = self._record.with_learned(log.of_episodes(kept))
        if isinstance(policy, IQLPolicy) and not self.simulator:  # so that an interrupted run leaves the clone
            policy.reach.deviations = np.zeros(())
        content = log.obs[kept[log.episode]], log.action[kept[log.episode]], log.returns[kept]
        return ControlTrainer(policy, log.of_episodes(kept), plan.task, content, plan.settings)

    def held_out_judge(self, plan: Plan) -> HeldOutEvaluator:
        return HeldOutEvaluator(self.log, self.held_out & ~self._record.has_learned(self.log))

    def save(self, folder: RunFolder, fresh: bool) -> None:
        terms: Any = {"names": [self.log.obs_names, self.log.action_names], "labels": self.log.labels}
        self._record._replace(**{"names": [], "labels": {}} if self.simulator else terms).save(folder)
