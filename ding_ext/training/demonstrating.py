"""What a rule does, for a policy to clone."""

import time
from typing import Any

import numpy as np

from ding_ext.core.errors import RunError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.randomness import derive_seed, spawn
from ding_ext.core.trees import Tree, batch_size, replace_rows, take, tree_map
from ding_ext.evaluation.allowance import Allowance
from ding_ext.evaluation.episodes import Stage
from ding_ext.policies import RandomPolicy
from ding_ext.policies.base import Extras
from ding_ext.policies.rule import Rule, RulePolicy

_SLIPS = 0.0, 0.1  # the share of random actions in an episode. They show how the rule recovers from a clone's errors
LONGEST_EPISODE = 2_000  # steps


class _Slipping(RulePolicy):
    def __init__(self, rule: Rule, name: str, task: Task, seed: int) -> None:
        super().__init__(rule, name, task)
        self._rng, self._random, self.may_slip = spawn(seed, "slips"), RandomPolicy.of(task, seed), True

    def begin_round(self, playing: np.ndarray) -> None:
        super().begin_round(playing)
        self._slips = self._rng.choice(_SLIPS, len(playing)) * self.may_slip

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        own, slips = super().compute_actions(obs)[0], self._rng.random(len(self._slips)) < self._slips
        return replace_rows(own, slips, take(self._random.compute_actions(obs)[0], slips)), {"own": own}


def demonstrate(rule: Rule, name: str, stage: Stage, steps: int, seconds: float, seed: int) -> dict[str, Any]:
    """About so many `steps`, or those that fit in `seconds`, as batches of `obs` and the rule's `action`."""
    policy, shown, count = _Slipping(rule, name, stage.envs.task, seed), list[Tree](), 0
    deadline = time.perf_counter() + seconds

    def watch(step: Transitions, extras: Extras, playing: np.ndarray, index: int) -> None:
        shown.append(take({"obs": step.obs, "action": extras["own"]}, playing))

    while count < steps and (not shown or time.perf_counter() < deadline):
        suited = stage.suiting([policy])
        round_seed, rows = derive_seed(seed, "round", count), suited.envs.task.num_envs
        try:
            suited.play(policy, round_seed, rows, LONGEST_EPISODE, Allowance(deadline), watch=watch)
        except RunError:
            if not policy.may_slip:
                raise
            policy.may_slip = False  # a rule need not know the states that it never leads to
        count = sum(map(batch_size, shown))
    return tree_map(lambda *parts: np.concatenate(parts), *shown)
