"""All that is said of a run's policy."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gym import spaces

from ding_ext import stored
from ding_ext.control_logs.record import Record
from ding_ext.core.randomness import spawn
from ding_ext.core.statistics import Interval, mean_interval
from ding_ext.core.trees import Tree, take
from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.judging import rank
from ding_ext.explaining import findings
from ding_ext.explaining.fitting import encoded
from ding_ext.explaining.rules import as_policy, in_log_terms, write_rule
from ding_ext.explaining.states import Simulator, Steps, logged_steps
from ding_ext.explaining.table import Table, cannot_explain
from ding_ext.plan.request import Overrides
from ding_ext.policies import Learner, Policy, RandomPolicy
from ding_ext.policies.item_ppo import ItemPPOPolicy
from ding_ext.policies.rule import has_state
from ding_ext.runs.weights import result_for
from ding_ext.sources.control_log import ControlLogSource

_LEAVES = None, 4, 15  # of the rules that are tried, the simplest first. None is a formula
_ROUNDS = 2  # of fitting a rule again, with the states that it led to: DAgger (Ross et al. 2011)
_FOR_SIMPLICITY = 0.02  # the likeness that a rule must add to that of the one before
_FEW_VALUES = 32  # a logged action with no more, such as 0 and 100, takes nothing in between
_SHOWN = 200  # steps of an episode


class Imitation(NamedTuple):
    merit: float
    likeness: float  # the share of the variance of the policy's actions that it accounts for
    source: str


class Episode(NamedTuple):
    inputs: np.ndarray  # [steps, inputs], of the first item if there are any
    actions: np.ndarray
    rewards: np.ndarray | None


class Explanation:
    """`x` are states, `y` the policy's actions there, and `theirs` the baseline's or the log's, unless it is random."""

    def __init__(self, run: str | Path, against: str | None, overrides: Overrides, trust: bool) -> None:
        plan, policy = stored.load_run(run, overrides, trust)
        self.table = Table(plan.task, stored.given_names(run), isinstance(policy, ItemPPOPolicy))
        self._plan, self.result = plan, result_for(run)
        self._policy = policy.for_evaluation(0, noise=False) if isinstance(policy, Learner) else policy
        self.baseline = against or plan.settings.baseline
        setting = "--against" if against else "baseline"
        self._load_baseline = functools.partial(stored.as_policy, self.baseline, plan.task, trust, setting)
        baseline = self._load_baseline()
        self.theirs: np.ndarray | None = None
        self.scores: list[Metrics] = []  # of the baseline, the policy and the rule, where they can be played
        self.kept: Interval | None = None  # the share of the gain that the rule keeps
        if isinstance(plan.source, ControlLogSource) and plan.source.simulator is None:
            self._from_the_log(logged_steps(plan.source, plan), baseline, Record.of(run))
        else:
            self._from_play(Simulator(plan, self.result.get("eval_episode_length") or 1_000), baseline)
        self.departures: list[str] = []
        if self.theirs is not None:
            self.departures = findings.departures(self.table, self.x, self.y, self.theirs, self.ordered)

    def _act(self, obs: Tree, policy: Policy | None = None) -> np.ndarray:
        return self.table.actions_of((policy or self._policy).compute_actions(obs)[0])

    def _study(self, steps: Steps) -> None:
        obs, rng = steps["obs"], spawn(self._plan.settings.seed, "shuffled inputs")
        self.x, self.y = self.table.inputs_of(obs), self._act(obs)
        if _has_memory(self._policy, obs):
            raise cannot_explain("it has a memory, so its action is no function of what it sees")
        if not np.array_equal(self.y, self._act(obs)):
            raise cannot_explain("it acts at random")
        self.importance = findings.importance(self.table, obs, self._act, rng)
        self.ordered = findings.are_ordered(self.table, self.x, self.y, self.importance)

    def _from_play(self, simulator: Simulator, baseline: Policy) -> None:
        own = simulator.few_episodes(self._policy)
        simulator.items = len(self.table.inputs_of(own["obs"])) / len(own["episode"])
        self._study(steps := simulator.sample(self._policy, "sample"))
        self.rule = self._choose(simulator, [self._imitate(simulator, leaves) for leaves in _LEAVES])
        players = baseline, self._policy, as_policy(self.rule.source, self.table)
        self.scores, played = simulator.compare(players, is_final=True)
        if (self.scores[1]["difference_low"] or 0) > 0 and self.scores[2]["difference"] is not None:
            gain, kept = (each["return"] - played[0]["return"] for each in played[1:])
            share = kept.mean() / gain.mean()
            self.kept = mean_interval(share + (kept - share * gain) / gain.mean(), paired=True)  # the delta method
        self._set_beside(simulator, baseline, own, steps)

    def _set_beside(self, simulator: Simulator, baseline: Policy, own: Steps, steps: Steps) -> None:
        """In an episode, and in the states of `steps`. A rule's memory is known once it has played."""
        both, unused = (own, simulator.few_episodes(baseline)), self._load_baseline()
        returns = [np.bincount(each["episode"], each["reward"]) for each in both]
        gains = np.array([ours - theirs for ours, theirs in zip(*returns, strict=False)])
        differing = [at for at in gains.argsort() if gains[at]] or [0]
        typical = differing[len(differing) // 2]
        self.episodes = [self._episode(take(each, each["episode"] == typical)) for each in both]
        if has_state(baseline) or _has_memory(unused, steps["obs"]):  # it can be asked only within its own episodes
            steps = simulator.sample(baseline, "sample")
            self.x, self.y = self.table.inputs_of(steps["obs"]), self._act(steps["obs"])
            self.theirs = self.table.actions_of(steps["action"])
        elif not isinstance(baseline, RandomPolicy):
            self.theirs = self._act(steps["obs"], unused)

    def _imitate(self, simulator: Simulator, leaves: int | None) -> Imitation:
        x, y = self.x, self.y
        for index in range(_ROUNDS):
            source = write_rule(self.table, x, y, self.ordered, leaves)
            obs = simulator.sample(as_policy(source, self.table), f"round {index}")["obs"]
            x, y = np.r_[x, self.table.inputs_of(obs)], np.r_[y, self._act(obs)]
        return self._imitation(x, y, leaves, obs)

    def _imitation(self, x: np.ndarray, y: np.ndarray, leaves: int | None, test: Tree) -> Imitation:
        source = write_rule(self.table, x, y, self.ordered, leaves)
        both = np.r_[self._act(test), self._act(test, as_policy(source, self.table))]
        wanted, found = np.split(encoded(both, self.ordered), 2)
        likeness = 1 - np.square(wanted - found).mean(0).sum() / (wanted.var(0).sum() or 1)
        return Imitation(likeness - _FOR_SIMPLICITY * _LEAVES.index(leaves), likeness, source)

    def _choose(self, simulator: Simulator, imitations: list[Imitation]) -> Imitation:
        """Returns are noisy, so it takes the likest unless another is shown to be better."""
        imitations = sorted(imitations, reverse=True)
        results, _ = simulator.compare([as_policy(each.source, self.table) for each in imitations], is_final=False)
        is_flawed = results[0]["mean"] is None or results[0].get("limits_met") is False
        fit = [0, *(at for at, result in enumerate(results) if is_flawed or result["verdict"] == "better")]
        return imitations[max(fit, key=lambda at: rank(results[at], self._plan.settings.env))]

    def _from_the_log(self, steps: Steps, baseline: Policy, record: Record) -> None:
        self._study(steps)
        self.theirs = self.table.actions_of(steps["action"])
        for at, column in enumerate(self.table.actions):
            self.table.actions[at] = column._replace(texts=record.labels.get(column.name, ()))
            is_coded = isinstance(column.field.space, spaces.Box) and len(np.unique(self.theirs[:, at])) <= _FEW_VALUES
            self.ordered[at] &= not is_coded and column.name not in record.labels
        half = max(len(steps["episode"]) // 2, 1)
        test = take(steps["obs"], slice(-half, None))
        self.rule = max(self._imitation(self.x[:half], self.y[:half], leaves, test) for leaves in _LEAVES)
        if record.labels:
            self.rule = self.rule._replace(source=in_log_terms(self.rule.source, record))

        if isinstance(baseline, RandomPolicy):
            self.baseline = "the log"
        else:
            for rows in (steps["episode"] == each for each in np.unique(steps["episode"])):
                baseline.reset()
                self.theirs[rows] = self._act(take(steps["obs"], rows), baseline)
        first = np.flatnonzero(steps["episode"] == steps["episode"][0])[:_SHOWN]
        self.episodes = [Episode(self.x[first], actions[first], None) for actions in (self.y, self.theirs)]

    def _episode(self, steps: Steps) -> Episode:
        each = [take(steps, slice(index, index + 1)) for index in range(min(len(steps["reward"]), _SHOWN))]
        x = [self.table.inputs_of(step["obs"])[:1] for step in each]
        y = [self.table.actions_of(step["action"])[:1] for step in each]
        return Episode(np.concatenate(x), np.concatenate(y), steps["reward"][: len(each)])


def _has_memory(policy: Policy, obs: Tree) -> bool:
    return policy.compute_actions(take(obs, slice(1)))[1].get("state") is not None
