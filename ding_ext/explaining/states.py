"""Where the states come from: the episodes that a policy plays, or a log."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ding_ext.core.randomness import derive_seed, spawn
from ding_ext.core.trees import Tree, take, tree_map
from ding_ext.evaluation import comparison
from ding_ext.evaluation.allowance import Allowance
from ding_ext.evaluation.episodes import Episodes, Metrics, Stage
from ding_ext.plan.source import Plan
from ding_ext.policies import Policy
from ding_ext.settings.run import MOST_FINAL_EPISODES
from ding_ext.sources.control_log import ControlLogSource
from ding_ext.sources.log import simulator_of

Steps = dict[str, Tree]  # `obs`, `action`, `reward` and `episode`, one episode after the other
_STEPS = 6_000  # in a sample
_WORK = 100_000  # env steps, to measure a rule, and half as many to choose it. Vectorised, three times that
_ITEMS_FOR_A_STEP = 8  # a rule takes about as long over so many items as an env takes over a step


class Simulator:
    def __init__(self, plan: Plan, length: float) -> None:
        """`length` is that of the policy's episodes. A rule that takes far longer to end one is not waited for."""
        self._plan, self._source = plan, simulator_of(plan)
        self._max_steps = min(plan.settings.env.max_eval_steps, max(int(10 * length), 2_000))
        self._length, self.items = length, 1.0  # in a step, once that is known

    def sample(self, policy: Policy, purpose: str) -> Steps:
        return self._record(policy, purpose, episodes := self._episodes(_STEPS), episodes)

    def few_episodes(self, policy: Policy) -> Steps:
        """On one env, so that they are the same for any policy, with memory or not."""
        return self._record(policy, "episodes", min(self._episodes(_STEPS), 9), 1)

    def compare(self, policies: Sequence[Policy], is_final: bool) -> tuple[list[Metrics], list[Episodes]]:
        """On the same fresh episodes. Only the final comparison sees what the user has held out."""
        plan, source = self._plan, self._source
        work = _WORK * (3 if source.envs.is_vectorised else 1) / (1 if is_final else 2)
        count, seed = self._episodes(work / 10), derive_seed(plan.settings.seed, "explanation's comparison", is_final)
        count = min(count, 1024 if source.envs.is_vectorised else 32)
        judge = (is_final and source.test_judge(plan, episodes=count)) or source.judge(plan, episodes=count)
        with contextlib.closing(judge):
            allowance = Allowance(work=work / self._dearness)
            played = judge.play(policies, seed, MOST_FINAL_EPISODES, allowance, self._max_steps)
        found = comparison.results([""] * len(played), played, judge.summarise)
        return [judge.summarise(episodes) | result for episodes, result in zip(played, found, strict=True)], played

    @property
    def _dearness(self) -> float:
        return 1 + (self.items - 1) / _ITEMS_FOR_A_STEP

    def _episodes(self, steps: float) -> int:
        return max(int(steps / self._dearness / self._length), 2)

    def _record(self, policy: Policy, purpose: str, episodes: int, at_once: int) -> Steps:
        def pick(step: Any, _: Any) -> Steps:
            return {"obs": step.obs, "action": step.action, "reward": step.reward}

        rounds, seed = [], derive_seed(self._plan.settings.seed, f"explanation's {purpose}")
        with contextlib.closing(Stage(self._source.evaluation_envs(self._plan, at_once))) as stage:
            for steps in stage.record(policy, seed, episodes, self._max_steps, pick):
                rounds.append(steps)
                if stage.work > 3 * _STEPS:
                    break
        return tree_map(lambda *parts: np.concatenate(parts), *rounds)


def logged_steps(source: ControlLogSource, plan: Plan) -> Steps:
    """Of whole episodes, drawn at random."""
    log = source.log
    order = spawn(plan.settings.seed, "explanation").permutation(len(log.lengths))
    drawn = order[: np.searchsorted(log.lengths[order].cumsum(), 3 * _STEPS) + 1]
    return take(
        log.steps(plan.task) | {"episode": log.episode}, np.flatnonzero(np.isin(log.episode, drawn))[: 3 * _STEPS]
    )
