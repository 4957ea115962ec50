"""Which of several runs gets the budget: successive halving (Jamieson and Talwalkar 2016), with paired tests.

In each round every run trains until it has had the same share of the budget, and plays the same episodes. The first
run is the favourite, which is expected to end highest and may start slowly. So it is the last to be dropped.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ding_ext.core.statistics import mean_interval
from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.judging import rank
from ding_ext.training.run import Run

CLONE = "clone"  # the name of a run that does not train, and waits for the final choice of weights
# Of the budget, for each run: as a rule, and with a threshold or no budget of the user's. Each round doubles it.
FIRST_ROUND, _FIRST_IF_OPEN = 1 / 64, 1 / 256
_HEATS = 1 / 16, 1 / 5  # for each run and for all, after which only two go on
_MOST_LOST = 0.3  # to the losers, with room below a third for a turn that overruns
_PATIENCE = 2  # more rounds at its latest pace, which a run that is behind is allowed for a slow start
_STALLED = 1 / 4  # of the gain of the run that follows it
_LEVEL = 0.8  # of the interval that shows one run to be behind another


@dataclasses.dataclass
class Standing:
    name: str
    status: Literal["racing", "reserve", "out"] = "racing"  # one in reserve has a place in the final choice of weights
    env_steps: int = 0
    trained: float = 0.0  # the share of the budget that it has trained for
    evaluated: float = 0.0  # the share that its evaluations took, which only a budget in seconds counts
    round: float = 0.0  # the latest that it has finished
    metrics: Metrics = dataclasses.field(default_factory=dict)  # after that round, as are these two:
    scores: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))  # of each episode
    gain: float = math.inf  # of their mean, over the round before


class Race:
    def __init__(self, runs: Sequence[Run], state: Mapping[str, Any] | None = None) -> None:
        """With a `state`, the `runs` are those that were not out. One run is a race that is decided."""
        self.runs, self._env = {run.name: run for run in runs}, runs[0].settings.env
        self.standings = [Standing(run.name, "reserve" if run.name == CLONE else "racing") for run in runs]
        is_open = self._env.has_threshold or len({run.settings.max_env_step for run in runs}) > 1
        self.round = _FIRST_IF_OPEN if is_open else FIRST_ROUND
        self._evaluation = 0.0  # the share of the budget that the latest one cost
        if state is not None:
            self.standings, self.round = [Standing(**each) for each in state["standings"]], state["round"]
            self._evaluation = state["evaluation"]
        self._heats = min(_HEATS[0], _HEATS[1] / sum(each.name != CLONE for each in self.standings))

    def state_dict(self) -> dict[str, Any]:
        standings = [dataclasses.asdict(each) for each in self.standings]
        return {"standings": standings, "round": self.round, "evaluation": self._evaluation}

    @property
    def is_decided(self) -> bool:
        return len(self._with("racing")) == 1

    @property
    def leader(self) -> Run:
        """Once the race is decided, the winner."""
        return self.runs[self._leading.name]

    @property
    def reserves(self) -> list[Run]:
        return [self.runs[each.name] for each in self._with("reserve")]

    def standing(self, run: Run) -> Standing:
        return next(each for each in self.standings if each.name == run.name)

    def steps_of_others(self, run: Run) -> int:
        return sum(each.env_steps for each in self.standings if each.name != run.name)

    def next_turn(self) -> Run:
        """The run that trains next, until its `trained` reaches `round`. The quick starters, listed last, go first."""
        return self.runs[next(each for each in reversed(self._with("racing")) if each.round < self.round).name]

    def score(self, run: Run, metrics: Metrics, scores: np.ndarray, cost: float) -> None:
        """Ends a turn. `cost` is the share of the budget that its evaluation was worth."""
        standing = self.standing(run)
        if count := min(len(standing.scores), len(scores)):
            standing.gain = max(float(np.mean(scores[:count] - standing.scores[:count])), 0.0)
        standing.metrics, standing.scores, standing.round = metrics, scores, max(self.round, standing.trained)
        self._evaluation = cost
        self._end_any_round()

    def disqualify(self, run: Run) -> None:
        self._drop(self.standing(run))
        self._end_any_round()

    def award(self, winner: Run, keep_reserves: bool = False) -> None:
        for standing in self.standings:
            if standing.name == winner.name:
                standing.status = "racing"
            elif standing.status == "racing" or not keep_reserves:
                self._drop(standing)

    def table(self, final_return: float | None) -> list[Metrics]:
        """For result.json. The winner's return is the final one, and another's that of its latest evaluation."""
        winner = self._leading if self.is_decided else None
        return [
            {
                "name": each.name,
                "won": each is winner,
                "share": round(each.trained + each.evaluated, 4),
                "env_steps": each.env_steps,
                "return": final_return if each is winner else each.metrics.get("eval_return_mean"),
            }
            for each in self.standings
        ]

    def _end_any_round(self) -> None:
        while len(racing := self._with("racing")) > 1 and all(each.round >= self.round for each in racing):
            if self.round >= self._heats:
                self._end_duel_round(racing[0], self._leading)
                continue
            for standing in racing[1:]:
                if self._is_behind(standing, self._leading, _PATIENCE * standing.gain):
                    self._drop(standing)
            self.round = min(2 * max(self.round, self._evaluation), self._heats)

    def _end_duel_round(self, favourite: Standing, leader: Standing) -> None:
        """Two go on: the leader, and the favourite or else the best hope."""
        others = [each for each in self._with("racing") if each is not leader]
        rival = max(others, key=lambda each: (each is favourite, self._hope(each)))
        for standing in others:
            if standing is not rival:
                self._retire(standing, leader)
        lost = sum(each.evaluated + each.trained * (each.status != "racing") for each in self.standings)
        last_round = _MOST_LOST - lost - favourite.evaluated  # the evaluations to come take about as much again
        if rival is not favourite and self._hope(rival) <= self._hope(leader) and self._is_behind(rival, leader):
            self._drop(rival)
        elif last_round > 1.25 * self.round:
            self.round = 2 * self.round if 2.5 * self.round < last_round else last_round
            if rival is favourite and self._hope(rival) >= self._hope(leader) and leader.gain < _STALLED * rival.gain:
                leader.round = max(leader.round, self.round)  # it waits to be caught up
        elif rival.trained < self.round:  # it has waited, and was only just caught up
            rival.round = rival.trained
        elif rival is favourite and self._hope(rival, rounds=1) >= self._hope(leader, rounds=1):
            leader.status = "reserve"
        else:
            self._retire(rival, leader)

    def _hope(self, standing: Standing, rounds: int = _PATIENCE) -> tuple[float, float]:
        """Where so many more rounds at its latest pace would take it. Limits come first."""
        gain = standing.gain if math.isfinite(standing.gain) else 0.0
        return rank(standing.metrics, self._env)[0], float(standing.scores.mean()) + rounds * gain

    def _is_behind(self, standing: Standing, leader: Standing, allowance: float = 0.0) -> bool:
        """Whether it is shown to be, by more than the `allowance`. Beyond a limit, returns show nothing."""
        if rank(standing.metrics, self._env)[0] < 0:
            return standing is not leader and self.round >= self._heats
        count = min(len(standing.scores), len(leader.scores))
        mean, low, _ = mean_interval(leader.scores[:count] - standing.scores[:count], _LEVEL, paired=True)
        return (mean if low is None else low) > allowance

    def _retire(self, standing: Standing, leader: Standing) -> None:
        if self._is_behind(standing, leader):
            self._drop(standing)
        else:
            standing.status = "reserve"

    def _drop(self, standing: Standing) -> None:
        if standing.status != "out":
            standing.status = "out"
            self.runs.pop(standing.name).close()

    def _with(self, status: str) -> list[Standing]:
        return [each for each in self.standings if each.status == status]

    @property
    def _leading(self) -> Standing:
        """Of equals, the one that is listed first."""
        return max(self._with("racing"), key=lambda each: (bool(each.metrics), rank(each.metrics, self._env)))
