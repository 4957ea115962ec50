"""Finding a rule's best parameters by CMA-ES, on common random numbers."""

import contextlib
import functools
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ding_ext import stored
from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.randomness import derive_seed, spawn
from ding_ext.evaluation.allowance import Allowance
from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.evaluator import EpisodeEvaluator
from ding_ext.evaluation.judges import Judges
from ding_ext.evaluation.judging import rank
from ding_ext.plan.source import Plan
from ding_ext.policies.parts.evolution import Evolution
from ding_ext.policies.rule import RulePolicy, load_rule, parameters_of, with_keywords
from ding_ext.sources.log import simulator_of
from ding_ext.studies.space import Range, parse_range
from ding_ext.training.process import torch_threads

# The shares of the budget at which they end. The rest confirms the gain.
_FIRST_SEARCH, _SEARCH, _SHORTLIST = 0.25, 0.75, 0.86
_USUAL_STEPS, _USUAL_EPISODES = 1_000_000, 12_000  # the budget where the user gives none: whichever ends first
# Of each range, at the start of the two searches. A spread grows by itself, and a wide one overshoots onto plateaus.
_SPREADS = 0.02, 0.015
_SCAN = 12  # values
_EPISODES, _GENERATIONS_TO_DOUBLE = (4, 32), 6  # for a member: near the best, it takes more to tell them apart
_MOST_NEIGHBOURS = 8
Keywords = dict[str, Any]


def tune(rule: str, env: str, ranges: Mapping[str, str], overrides: Mapping[str, Any]) -> Metrics:
    """The best `kwargs`, the `rule` with them, and its result on fresh episodes with its defaults as the baseline."""
    began, defaults = time.perf_counter(), parameters_of(rule)
    for key in ranges.keys() - defaults.keys():
        raise ConfigError(f"--space {key}: {rule} has no such parameter with a default. {suggest(key, defaults)}")
    space = {key: parse_range(key, typed, defaults[key]) for key, typed in ranges.items()}
    plan = stored.plan_for([rule], env, overrides, trust=False)
    simulator, usual = simulator_of(plan), _policy(rule, {}, plan)
    with torch_threads(1), contextlib.ExitStack() as stack:
        judge = stack.enter_context(contextlib.closing(simulator.judge(plan, usual, _EPISODES[1])))
        if test := simulator.test_judge(plan, usual, _EPISODES[1]):
            stack.callback(test.close)
        tuner = _Tuner(rule, space, plan, judge, began)
        start = {key: defaults[key] for key in space}
        best = tuner.pick([start, *tuner.search(start)])
        tuned, seed = _policy(rule, best, plan), derive_seed(plan.settings.seed, "final evaluation")
        result = Judges(judge, test).conclude(tuned, seed, tuner.rest)
    return {"kwargs": best, "rule": with_keywords(rule, best), "baseline": rule} | result


class _Tuner:
    def __init__(
        self, rule: str, space: Mapping[str, Range], plan: Plan, judge: EpisodeEvaluator, began: float
    ) -> None:
        self._rule, self._space, self._plan, self._judge, self._began = rule, space, plan, judge, began
        steps, self._seconds = plan.source.request.given("max_env_step"), plan.settings.max_seconds or math.inf
        is_open = steps is None and plan.settings.max_seconds is None
        self._most_steps = _USUAL_STEPS if is_open else steps or math.inf
        self._most_episodes = _USUAL_EPISODES if is_open else math.inf
        self._steps = self._episodes = self._rounds = 0
        self._rng = spawn(plan.settings.seed, "tuning")

    def search(self, start: Keywords) -> list[Keywords]:
        """A shortlist. A parameter can end where it has no effect, so halfway each is tried over its whole range."""
        first = self._evolve(start, _SPREADS[0], _FIRST_SEARCH, _EPISODES[0])[0]
        scanned = functools.reduce(self._scan, self._space, first)
        late, *others = self._evolve(scanned, _SPREADS[1], _SEARCH, 2 * _EPISODES[0])
        near = [late | {key: x} for key, span in self._space.items() for x in span.neighbours(late[key])]
        return [late, *others, first, *near[:_MOST_NEIGHBOURS]]

    def _evolve(self, start: Keywords, spread: float, until: float, episodes: int) -> list[Keywords]:
        """The mean of the late generations, and the last one's best member."""
        origin = np.array([span.to_share(start[key]) for key, span in self._space.items()])
        population = max(4 + int(3 * math.log(len(origin))), 8)
        evolution, means = Evolution(len(origin), population, self._rng), list[np.ndarray]()
        while not means or self._spent() < until:
            members = [self._at(origin + spread * each) for each in evolution.mean + evolution.offsets]
            ranks = self._ranks(members, min(episodes * 2 ** (len(means) // _GENERATIONS_TO_DOUBLE), _EPISODES[1]))
            evolution.tell(ranks)
            means.append(_folded(origin + spread * evolution.mean))
        return [self._at(np.mean(means[-(len(means) // 4 + 1) :], 0)), members[ranks.argmax()]]

    def _scan(self, best: Keywords, key: str) -> Keywords:
        if self._spent() > (_FIRST_SEARCH + _SEARCH) / 2:
            return best
        shares = (np.arange(_SCAN) + self._rng.random()) / _SCAN
        members = [best, *(best | {key: self._space[key].at_share(share)} for share in shares.tolist())]
        return members[self._ranks(members, 2 * _EPISODES[0]).argmax()]

    def pick(self, shortlist: Sequence[Keywords]) -> Keywords:
        """By successive halving. Of equals, the one that is listed first."""
        left = _distinct(shortlist)
        halvings = math.ceil(math.log2(len(left)))
        for end in np.linspace(_SEARCH, _SHORTLIST, halvings + 1)[1:]:
            episodes = self._episodes * (end / max(self._spent(), 1e-9) - 1)
            ranks = self._ranks(left, max(int(episodes / len(left)), _EPISODES[0]))
            left = [left[index] for index in sorted(np.argsort(-ranks, kind="stable")[: math.ceil(len(left) / 2)])]
        return left[0]

    def rest(self, share: float) -> Allowance:
        """That share of what is left."""
        now = time.perf_counter()
        seconds = max(self._began + self._seconds - now, (1 - _SHORTLIST) / 2 * self._seconds)
        work = (1 - _SHORTLIST) / _SHORTLIST * self._judge.work if math.isinf(seconds) else math.inf
        return Allowance(now + share * seconds, share * work)

    def _ranks(self, members: Sequence[Keywords], count: int) -> np.ndarray:
        """Higher is better. They all play the same new episodes."""
        distinct, settings = _distinct(members), self._plan.settings
        policies, self._rounds = [_policy(self._rule, each, self._plan) for each in distinct], self._rounds + 1
        allowance = Allowance(max(self._began + self._seconds, time.perf_counter() + self._seconds / 10))
        played = self._judge.play(policies, derive_seed(settings.seed, "tuning", self._rounds), count, allowance)
        self._steps += sum(int(each["episode_length"].sum()) for each in played)
        self._episodes += sum(len(each["cut"]) for each in played)
        scores = [rank(self._judge.summarise(each), settings.env) for each in played]
        return np.array([sum(other < scores[distinct.index(member)] for other in scores) for member in members])

    def _spent(self) -> float:
        by_clock = (time.perf_counter() - self._began) / self._seconds
        return max(by_clock, self._steps / self._most_steps, self._episodes / self._most_episodes)

    def _at(self, point: np.ndarray) -> Keywords:
        return {
            key: span.at_share(x) for (key, span), x in zip(self._space.items(), _folded(point).tolist(), strict=True)
        }


def _policy(rule: str, keywords: Keywords, plan: Plan) -> RulePolicy:
    name = with_keywords(rule, keywords)
    return RulePolicy(load_rule(name, "tune"), name, plan.task)


def _folded(point: np.ndarray) -> np.ndarray:
    """Into [0, 1], as by mirrors at both ends. Clipping would leave a search nothing to go by outside."""
    return 1 - abs(point % 2 - 1)


def _distinct(members: Sequence[Keywords]) -> list[Keywords]:
    return [member for index, member in enumerate(members) if member not in members[:index]]
