"""Judging a policy on the episodes of a log that it did not learn from."""

import numpy as np
from gym import spaces

from ding_ext.control_logs.confounding import warning
from ding_ext.control_logs.estimation import TOO_LITTLE, Pairs, estimate
from ding_ext.control_logs.learning import learning
from ding_ext.control_logs.log import ControlLog, Steps
from ding_ext.control_logs.recipe import IQL, recipe
from ding_ext.control_logs.rollouts import LogModel
from ding_ext.control_logs.support import MOST_UNFAMILIAR, objection, support, trial
from ding_ext.core.encoding import Encoder
from ding_ext.core.protocols import Task
from ding_ext.core.statistics import Estimate, mean_interval, verdict_of
from ding_ext.core.trees import Tree, take
from ding_ext.evaluation.allowance import ONE_EVALUATION, Allowance
from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.policies import Policy
from ding_ext.policies.iql import IQLPolicy, IQLSettings, Reach
from ding_ext.policies.parts.behaviour import are_options

ESTIMATES = "return", "logged", "gain"
_FEWEST_EPISODES, _MOST_STEPS = 20, 100_000
_DRAWS_FOR_A_MODEL = 300_000
_STEPS_TO_WATCH = 4_096  # in the course of a run


def refused(reason: str) -> dict[str, Estimate]:
    return dict.fromkeys(ESTIMATES, Estimate(reason=reason))


def estimates(
    log: ControlLog, fresh: np.ndarray, policy: Policy, task: Task, seed: int, model: IQLPolicy | None = None
) -> dict[str, Estimate]:
    """`fresh` [episodes] marks those that the policy did not learn from. `logged` is their own return.

    `task` holds the actions of both the log and the policy. `model` has learned from the log's other episodes.
    Without one, it takes some of them to learn one.
    """
    if log.reward is None:
        return refused("The log has no rewards.")
    own = {"logged": Estimate(*mean_interval(log.returns))}
    if log.confounder:
        return refused(warning(log.confounder)) | own
    for_a_model = fresh & (fresh.cumsum() % 2 == 0) & (model is None and fresh.mean() > 0.5)
    fresh = fresh & ~for_a_model
    if (count := fresh.sum()) < _FEWEST_EPISODES:
        return refused(f"It needs {_FEWEST_EPISODES} held-out episodes, and has {count}. Log more.") | own
    part = log.of_episodes(fresh)
    part = part.of_episodes((part.lengths.cumsum() <= _MOST_STEPS) | (np.arange(count) < _FEWEST_EPISODES))
    logged, steps = {"logged": Estimate(*mean_interval(part.returns))}, part.steps(task)
    actions, extras = policy.compute_actions(steps["obs"])
    if "state" in extras:
        return refused("The policy has a memory, and the estimate knows only each step's observation.") | logged
    model = model or _learn_a_model(log.of_episodes(~fresh), task, seed)
    reason = objection(found := support(model, steps, actions))
    if not reason and LogModel(log, task, seed).play(policy).unfamiliar > MOST_UNFAMILIAR:
        reason = TOO_LITTLE
    if reason:
        return refused(f"{reason} {trial(found, log, actions)}") | logged

    # Random features miss fine gains, and a critic's values flatter the actions that it favours. So both are used.
    after = steps["next_obs"], policy.compute_actions(steps["next_obs"])[0]
    pairs = (steps["obs"], steps["action"]), (steps["obs"], actions), after
    plain = Pairs(*(_side_by_side(task, *pair) for pair in pairs))
    informed = Pairs(*(np.c_[rows, model.appraise(*pair)] for rows, pair in zip(plain, pairs, strict=True)))
    estimated = estimate(part, [plain, informed], seed)
    return (refused(f"{TOO_LITTLE} {trial(found, log, actions)}") if estimated["gain"].reason else estimated) | logged


def _learn_a_model(log: ControlLog, task: Task, seed: int) -> IQLPolicy:
    """It takes a Box's actions as continuous, since the policy may have others than the log's few."""
    section = {
        key: value
        for key, value in recipe(log, IQL)["policy"].items()
        if key not in ("type", "action_values", "exploration")
    }
    learn = learning(model := IQLPolicy(task, IQLSettings.parse(section), seed), log, task, seed)
    drawn = 0
    while drawn < _DRAWS_FOR_A_MODEL:
        model.pace(1 - drawn / _DRAWS_FOR_A_MODEL, overdue=False)
        drawn += learn(drawn)
    return model


def _side_by_side(task: Task, obs: Tree, actions: np.ndarray) -> np.ndarray:
    """A discrete action is a number as well as a category, since most stand for quantities."""
    numbers = actions.reshape(len(actions), -1)
    parts = [Encoder(task.observation_space, rescale=False)(obs), numbers]
    if isinstance(space := task.action_space, spaces.Discrete) and space.n > 2:
        parts.append(numbers == space.start + np.arange(space.n))
    return np.concatenate(parts, 1, dtype=np.float64)


class HeldOutEvaluator(Evaluator):
    closing_share = 0.2

    def __init__(self, log: ControlLog, fresh: np.ndarray) -> None:
        self._log, self._fresh = log, fresh
        self._watched = log.of_episodes(fresh) if fresh.any() else log

    def measure(self, policy: Policy, seed: int, allowance: Allowance = ONE_EVALUATION) -> Metrics:
        """How far the policy strays: the share of other discrete actions, or the distance in deviations."""
        steps = self._steps(policy.task)
        ours, logged = policy.for_evaluation(seed).compute_actions(steps["obs"])[0], steps["action"]
        self.work += len(logged)
        metrics: Metrics = {"eval_return_mean": None, "episodes": int(self._fresh.sum()), "estimated": True}
        if not (is_box := isinstance(policy.task.action_space, spaces.Box)) or are_options(self._log.action_values()):
            metrics["eval_actions_changed"] = float((ours != logged).reshape(len(ours), -1).any(1).mean())
        if not is_box:
            return metrics
        distance = (ours - logged) / np.where(np.ptp(logged, axis=0) > 0, logged.std(0), np.inf)
        return metrics | {"eval_action_distance": float(np.sqrt(np.square(distance).mean()))}

    def _steps(self, task: Task) -> Steps:
        return take(self._watched.steps(task), np.s_[:: len(self._watched.obs) // _STEPS_TO_WATCH + 1])

    def prefers(self, earlier: Policy, last: Policy, seed: int, allowance: Allowance) -> bool:
        """Never: episodes that had picked the weights would flatter them."""
        return False

    def conclude(self, policy: Policy, seed: int, allowance: Allowance) -> Metrics:
        metrics = self.measure(policy, seed)
        model = policy if isinstance(policy, IQLPolicy) else None
        found = estimates(self._log, self._fresh, policy.for_evaluation(seed), policy.task, seed, model)
        for name, key in ("return", "eval_return"), ("logged", "logged_return"), ("gain", "gain"):
            value, low, high, _ = found[name]
            metrics |= {key if name == "gain" else f"{key}_mean": value, f"{key}_low": low, f"{key}_high": high}
        metrics["verdict"] = verdict_of(found["gain"].low, found["gain"].high)
        if model is not None and np.isfinite(model.reach.deviations):
            steps, bold = self._steps(policy.task), model.for_evaluation(seed)
            bold.reach = Reach()
            wanted = bold.compute_actions(steps["obs"])[0]
            metrics |= {
                "reach": float(model.reach.deviations),
                "trial": trial(support(model, steps, wanted), self._log, wanted),
            }
        return metrics | ({"reason": reason} if (reason := found["gain"].reason) else {})

    def report(self, policy: Policy, seed: int) -> Metrics:
        return self.conclude(policy, seed, ONE_EVALUATION)
