"""A run's budget, and how it is shared between learning and evaluation.

Work is counted, not timed, so that a seed gives the same evaluations, and the same best weights, on any machine.
Only a run with a budget in seconds, which cannot repeat anyway, uses the clock.
"""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from ding_ext.evaluation.allowance import Allowance, work_of
from ding_ext.settings.run import RunSettings
from ding_ext.training.run import Run

_OVERDUE = 3  # times eval_share, once the steps have doubled since the latest evaluation
_CLOSING_EVALUATIONS = 5  # the last weights; the best and the last together; the winner and the baseline
_CLOSING_SHARES = 0.12, 0.18  # of the time: for a final evaluation that may grow, and at most
_CLOSING_WORK = 0.15  # of the work of training
_LONGEST_EVALUATION = 0.1  # of the time
_LONGEST_CONFIRMATION = 0.3  # more, since it may end the run, and one that is cut short shows nothing
_GRACE = 1.12  # times the budget, by when all is over even if the closing evaluations took longer than foreseen
_CUTOFF = 1.19  # times the budget, for a last episode without which there would be no return
_SLACK = 1.5  # times the latest evaluation's seconds, for the next one
_LONGEST_WAIT = 0.2  # of the time, without an update


class Budget:
    def __init__(
        self,
        settings: RunSettings,
        history: Mapping[str, Any],
        setup_seconds: float,
        closing_share: float | None,
        is_shared: bool,
    ) -> None:
        """Setting up counts against `max_seconds`, but for no more than half: most of a long one is imports.

        The runs of a race share a budget of steps that is the same for all. Otherwise each has its own default.
        """
        self._is_shared: bool = history.get("is_shared", is_shared)
        self._settings, self.total = settings, settings.max_seconds or math.inf
        charged = 0.0 if history or settings.max_seconds is None else min(setup_seconds, self.total / 2)
        self._started = time.perf_counter() - history.get("train_seconds", 0.0) - charged
        self.eval_seconds: float = history.get("eval_seconds", 0.0)
        self._known_closing_share = closing_share
        self.eval_work: int = history.get("eval_work", 0)
        self.latest_seconds: float | None = None  # of the latest evaluation
        self._updates, self._updated_at = 0, self.seconds() - self.eval_seconds

    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def state_dict(self) -> dict[str, Any]:
        return {"eval_work": self.eval_work, "is_shared": self._is_shared}

    def charge(self, seconds: float, work: int, is_usual: bool) -> None:
        """For an evaluation."""
        self.eval_seconds, self.eval_work = self.eval_seconds + seconds, self.eval_work + work
        if is_usual:
            self.latest_seconds = seconds

    def left(self, run: Run, steps_of_others: int) -> float:
        """The share of training that is still to come."""
        steps = run.trainer.env_steps + (steps_of_others if self._is_shared else 0)
        by_clock = self.seconds() / self._end_of_training()
        return max(1 - max(steps / run.settings.max_env_step, by_clock), 0.0)

    def deadline(self) -> float:
        """For a round of updates, by time.perf_counter."""
        return min(time.perf_counter() + _LONGEST_WAIT * self.total, self._started + self._end_of_training())

    def _end_of_training(self) -> float:
        return self.total * (1 - self._closing_share())

    def is_overdue(self, updates: int) -> bool:
        """Whether a warm-up or a rollout is taking up the time that there is to learn."""
        if updates != self._updates:
            self._updates, self._updated_at = updates, self.seconds() - self.eval_seconds
        return self.seconds() - self.eval_seconds - self._updated_at > _LONGEST_WAIT * self.total

    def affords_evaluation(self, run: Run, steps: int, latest_steps: int) -> bool:
        settings = self._settings
        if (share := settings.eval_share) is None:
            return True
        if settings.env.has_threshold and steps >= 2 * latest_steps:
            share *= _OVERDUE  # so that a run that has learned does not go on for long
        if settings.max_seconds is not None:
            return self.eval_seconds <= share * (self.seconds() - self.eval_seconds)
        return self.eval_work <= share * _training_work(run, steps)

    def for_evaluation(self, poll: Callable[[], None], to_confirm: bool = False) -> Allowance:
        share = _LONGEST_CONFIRMATION if to_confirm else _LONGEST_EVALUATION
        seconds = min(self.seconds() + share * self.total, self.total)
        return Allowance(self._started + seconds, poll=poll)

    def for_closing(self, share: float, evaluations: int, run: Run, steps: int, poll: Callable[[], None]) -> Allowance:
        """That share of what is left for it, or if the grace allows, the time of so many usual `evaluations`."""
        if self._settings.max_seconds is None:
            return Allowance(work=share * _CLOSING_WORK * _training_work(run, steps), poll=poll)
        now, needed = self.seconds(), _CLOSING_EVALUATIONS * (self.latest_seconds or self.total)
        # A run that has stopped early does not spend the rest of its budget on evaluations.
        end = min(self.total, now + max(_CLOSING_SHARES[0] * now, needed))
        end = max(end, min(now + needed, _GRACE * self.total), now + 0.02 * self.total)
        cutoff = self._started + _CUTOFF * self.total if share == 1 else 0.0
        whole = min(now + _SLACK * evaluations * (self.latest_seconds or 0), _GRACE * self.total)
        return Allowance(self._started + max(now + share * (end - now), whole), poll=poll, cutoff=cutoff)

    def _closing_share(self) -> float:
        if self._known_closing_share is not None:
            return self._known_closing_share
        growing, most = _CLOSING_SHARES
        if self.latest_seconds is None:
            return most
        least = growing if self._settings.env.max_evaluator_episode else 0.0
        return min(max(_CLOSING_EVALUATIONS * self.latest_seconds / self.total, least), most)


def _training_work(run: Run, steps: int) -> int:
    return work_of(steps, steps // run.settings.env.collector_env_num, run.policy.updates)
