"""Measuring a policy, and the decisions of a run that rest on that."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from ding_ext.core.protocols import Goal, VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.statistics import mean_interval
from ding_ext.evaluation.allowance import ONE_EVALUATION, Allowance
from ding_ext.evaluation.comparison import gain_over
from ding_ext.evaluation.episodes import ITEMS, Episodes, Metrics, Stage, joined
from ding_ext.evaluation.summary import limits_met, named, returns_of, successes, summarise
from ding_ext.policies import Policy, RandomPolicy
from ding_ext.policies.rule import has_state
from ding_ext.settings.run import MOST_FINAL_EPISODES, EnvSection

_FIRST_PATIENCE = 2_000  # steps. An untrained policy may never end an episode
_MOST_TO_CONFIRM = 16  # times the episodes of an evaluation
_PRECISION = 0.002  # of a return: an interval of half this width is narrow enough
_FEWEST_FOR_PRECISION = 10_000  # episodes. Fewer may well have missed an outcome with a chance of 1 in 2,000
_MOST_IN_DOUBT = 7, 300_000  # times its allowance, which is about what training took, and in units of work
_SURE = 0.999  # the level at which a limit is decided early. It is high, since the evaluation looks many times
_FEWEST_ALONE = 32  # episodes, where they are played one at a time and their number is ours to choose
_DEAR_ALONE = 10  # times the work, where a vectorised env steps for one episode only
_MOST_ITEM_RETURNS = 2**22  # that are kept of a policy: 16 MB
_EVIDENCE = 0.8  # the level of an interval whose low end an earlier policy's advantage must pass


class Evaluator(ABC):
    """The defaults suit one that has a fixed sample, such as a log, and so nothing to ask again."""

    work = 0  # all so far, in the units of `work_of`
    closing_share: float | None = None  # of max_seconds, if it knows what the end of a run will take

    @abstractmethod
    def measure(self, policy: Policy, seed: int, allowance: Allowance = ONE_EVALUATION) -> Metrics:
        """`eval_return_mean`, which may be None, `episodes`, and any other `eval_*`."""

    def score(self, policy: Policy, seed: int, allowance: Allowance) -> tuple[Metrics, np.ndarray]:
        """For a race: the same, with each episode's score."""
        metrics = self.measure(policy, seed, allowance)
        return metrics, np.array([metrics["eval_return_mean"] or 0.0])

    def confirms(self, policy: Policy, seed: int, allowance: Allowance) -> bool:
        """Whether a policy whose evaluation reached `env.stop_value` really does."""
        return True

    def prefers(self, earlier: Policy, last: Policy, seed: int, allowance: Allowance) -> bool | None:
        """Whether other weights are better than the last ones. None leaves that to their evaluations so far."""
        return None

    def conclude(self, policy: Policy, seed: int, allowance: Allowance) -> Metrics:
        """The metrics of the run's result."""
        return self.measure(policy, seed, allowance)

    def report(self, policy: Policy, seed: int) -> Metrics:
        """What `ding-ext eval` gives."""
        return self.measure(policy, seed)

    def close(self) -> None:
        """Releases any envs."""


class EpisodeEvaluator(Evaluator):
    def __init__(
        self,
        make_envs: Callable[[], VectorEnv],
        settings: EnvSection,
        goal: Goal | None = None,
        baseline: Policy | None = None,
        in_order: bool = False,
        make_one: Callable[[], VectorEnv] | None = None,
    ) -> None:
        """`in_order` is for an env whose resets work through a sequence. Each policy then has a copy of its own.

        `make_one` builds a batch of one env, on which a rule with memory plays faster.
        """
        self._make_envs, self._settings, self._goal, self._baseline = make_envs, settings, goal, baseline
        self._in_order, self._stage = in_order, Stage(make_envs(), goal, make_one=make_one)
        self._patience, self._attempts = _FIRST_PATIENCE, 0

    def measure(self, policy: Policy, seed: int, allowance: Allowance = ONE_EVALUATION) -> Metrics:
        return self.score(policy, seed, allowance)[0]

    def score(self, policy: Policy, seed: int, allowance: Allowance) -> tuple[Metrics, np.ndarray]:
        """In the course of a run, it waits twice as long each time that an episode does not end."""
        (episodes,) = self.play([policy], seed, self._settings.n_evaluator_episode, allowance, self._steps_for_now())
        if episodes["cut"].any():
            self._patience = 2 * self._steps_for_now()
        return self.summarise(episodes), self._scores(episodes)

    def confirms(self, policy: Policy, seed: int, allowance: Allowance) -> bool:
        """Each attempt asks for more confidence than the one before, so that luck does not pass in the end."""
        settings, self._attempts = self._settings, self._attempts + 1
        threshold, level = settings.stop_value or 0.0, 1 - 0.05 / self._attempts**2
        most = _MOST_TO_CONFIRM * settings.n_evaluator_episode

        def decided(played: list[Episodes]) -> bool:
            mean, low, _ = mean_interval(self._scores(played[0]), level)
            met = limits_met(played[0], settings.limits, level)
            return self._has_enough(played) and (mean < threshold or met is False or (clears(low) and met is True))

        def clears(low: float | None) -> bool:
            return low is not None and low >= threshold

        (episodes,) = self.play([policy], seed, most, allowance, self._steps_for_now(), decided)
        scores = self._scores(episodes)
        if episodes["cut"].any() or not limits_met(episodes, settings.limits, level):
            return False
        # No interval clears the highest possible score.
        return clears(mean_interval(scores, level).low) or (len(scores) == most and scores.min() >= threshold)

    def prefers(self, earlier: Policy, last: Policy, seed: int, allowance: Allowance) -> bool | None:
        def advantage(played: list[Episodes], level: float) -> tuple[float, float]:
            _, low, high = mean_interval(self._scores(played[0]) - self._scores(played[1]), level, paired=True)
            return (-math.inf, math.inf) if low is None or high is None else (low, high)

        def decided(played: list[Episodes]) -> bool:
            low, high = advantage(played, 0.99)
            return self._has_enough(played) and not self._settings.limits and (low > 0 or high <= 0)

        played = self.play([earlier, last], seed, self._most(), allowance, self._steps_for_now(), decided)
        if any(episodes["late"].any() for episodes in played):  # their sums would be over different lengths
            return None
        excess, last_excess = (self._excess(episodes) for episodes in played)
        if excess or last_excess:
            return excess < last_excess
        if len(played[0]["cut"]) == 1:  # all that there is to go by
            return bool(self._scores(played[0]) > self._scores(played[1]))
        return advantage(played, _EVIDENCE)[0] > 0

    def conclude(self, policy: Policy, seed: int, allowance: Allowance) -> Metrics:
        """It goes past its allowance of work for what the user asked: a limit in doubt, or a baseline of their own."""
        policies = [policy] if self._baseline is None else [policy, self._baseline]
        limits, due = self._settings.limits, self.work + allowance.work
        has_rival = self._baseline is not None and not isinstance(self._baseline, RandomPolicy)

        def enough(played: list[Episodes]) -> bool:
            if limits_met(played[0], limits, _SURE) is None:
                return False
            return self._is_precise(played) or (self.work >= due and self._has_enough(played) and not has_rival)

        if limits or has_rival:
            times, most = _MOST_IN_DOUBT
            allowance = allowance._replace(work=max(allowance.work, min(times * allowance.work, most)))
        episodes, *baseline = self.play(policies, seed, self._most(), allowance, None, enough)
        metrics = self.summarise(episodes)
        if limits:
            parts = {"use": "", "low": "_low", "high": "_high"}
            metrics["limits"] = {
                key: {part: metrics.get(f"eval_{key}{end}") for part, end in parts.items()} | {"bound": bound}
                for key, bound in limits.items()
            }
        metrics |= gain_over(baseline[0], episodes, self.summarise) if baseline else {}
        if baseline and episodes["late"].any() and (self._stage.longest or self._stage.envs.task.time_limit):
            # The first steps of episodes that do end say nothing of their returns.
            metrics |= named("gain_per_step", None) | {"verdict": "not_shown"}
        return metrics

    def report(self, policy: Policy, seed: int) -> Metrics:
        (episodes,) = self.play([policy], seed, self._settings.n_evaluator_episode)
        return self.summarise(episodes) | {"returns": returns_of(episodes)}

    def compare(self, policies: Sequence[Policy], seed: int, allowance: Allowance | None) -> list[Episodes]:
        """With an `allowance`, on more episodes than the usual number if that makes the intervals narrower."""
        if allowance is None:
            return self.play(policies, seed, self._settings.n_evaluator_episode, trusted=len(policies))
        return self.play(policies, seed, MOST_FINAL_EPISODES, allowance, None, self._is_precise, len(policies))

    def play(
        self,
        policies: Sequence[Policy],
        seed: int,
        count: int,
        allowance: Allowance = ONE_EVALUATION,
        max_steps: int | None = None,
        enough: Callable[[list[Episodes]], bool] = lambda _: False,
        trusted: int = 1,
    ) -> list[Episodes]:
        """Up to `count` episodes of each policy, on the same random numbers.

        After the first `trusted` policies, one that is far slower to end an episode is not waited for.
        """
        own = [Stage(self._make_envs(), self._goal, True) for _ in policies] if self._in_order else []
        rounds: list[list[Episodes]] = []
        done, work_before, began, next_check = 0, self.work, time.perf_counter(), 1
        least = self._settings.n_evaluator_episode
        try:
            while done < count:
                stages = own or [self._stage.suiting(policies)] * len(policies)
                size = min(stages[0].envs.task.num_envs, count - done)
                if any(map(has_state, policies)):
                    size, least = 1, min(least, _FEWEST_ALONE) if count > least else least
                steps = max_steps or self._settings.max_eval_steps
                patient = trusted if max_steps is None else len(policies)
                played = self._round(stages, policies, seed, done, size, allowance, steps, patient)
                cut = any(episodes["cut"].any() for episodes in played)
                if rounds and any(episodes["late"].any() for episodes in played):
                    break
                rounds.append(played)
                done += len(played[0]["cut"])
                a_round_later = time.perf_counter() + (time.perf_counter() - began) / len(rounds)
                spent = self.work - work_before >= allowance.work and done >= least
                if spent or a_round_later > allowance.deadline or (cut and max_steps is None):
                    break
                if done >= next_check:  # at each doubling, since every look is a chance to be fooled
                    next_check = 2 * done
                    if enough([joined(each) for each in zip(*rounds, strict=True)]):
                        break
        finally:
            for stage in own:
                stage.close()
        return [joined(each) for each in zip(*rounds, strict=True)]

    def summarise(self, episodes: Episodes) -> Metrics:
        return summarise(episodes, self._settings.tracked_keys, self._settings.limits)

    def _is_precise(self, played: list[Episodes]) -> bool:
        if len(played[0]["cut"]) < max(_FEWEST_FOR_PRECISION, self._settings.n_evaluator_episode):
            return False
        intervals = [mean_interval(played[0][name]) for name in ("return", *self._settings.limits)]
        return all((high or 0) - (low or 0) <= 2 * _PRECISION * abs(mean) for mean, low, high in intervals)

    def close(self) -> None:
        self._stage.close()

    def _round(
        self,
        stages: Sequence[Stage],
        policies: Sequence[Policy],
        seed: int,
        done: int,
        size: int,
        allowance: Allowance,
        max_steps: int,
        trusted: int,
    ) -> list[Episodes]:
        played: list[Episodes] = []
        seed, wary = derive_seed(seed, "round", done), done == 0 and len(policies) > 1
        dearness = _DEAR_ALONE if any(map(has_state, policies)) and not stages[0].envs.can_rest else 1
        for index, (stage, policy) in enumerate(zip(stages, policies, strict=True)):
            steps = max_steps
            if index >= trusted:
                steps = min(steps, _FIRST_PATIENCE if played[0]["cut"].all() else max(10 * stage.longest, 10_000))
            now, work = time.perf_counter(), stage.work
            deadline = now + (allowance.deadline - now) / (len(policies) - index)
            played.append(stage.play(policy, seed, size, steps, allowance._replace(deadline=deadline), wary=wary))
            size, self.work = len(played[-1]["cut"]), self.work + dearness * (stage.work - work)
            self._stage.longest = max(self._stage.longest, stage.longest)
        keeps_items = all(ITEMS in each and done * each[ITEMS].shape[1] < _MOST_ITEM_RETURNS for each in played)
        return [{name: x[:size] for name, x in each.items() if keeps_items or name != ITEMS} for each in played]

    def _steps_for_now(self) -> int:
        known = self._stage.envs.task.time_limit or 0
        return min(max(self._patience, 2 * self._stage.longest, known), self._settings.max_eval_steps)

    def _most(self) -> int:
        return max(self._settings.max_evaluator_episode or 0, self._settings.n_evaluator_episode)

    def _has_enough(self, played: list[Episodes]) -> bool:
        return len(played[0]["cut"]) >= self._settings.n_evaluator_episode

    def _scores(self, episodes: Episodes) -> np.ndarray:
        return successes(episodes) if self._settings.judged_by == "success" else episodes["return"]

    def _excess(self, episodes: Episodes) -> float:
        """Beyond one standard error, so that luck does not discard weights that are just within their limits."""
        uses = {key: mean_interval(episodes[key], 0.68) for key in self._settings.limits}
        return self._settings.excess({key: mean if low is None else low for key, (mean, low, _) in uses.items()})
