"""The first stage of a search: trials on one seed each, chosen by Optuna, of which the weak stop early."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError, Notice
from ding_ext.core.randomness import derive_seed
from ding_ext.evaluation.judging import NO_SUCCESS
from ding_ext.plan.source import Plan
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.progress import Progress
from ding_ext.studies.contrast import in_short
from ding_ext.studies.plan import Job, check_variant
from ding_ext.studies.reading import JUDGED, Run, read_run
from ding_ext.studies.record import TRIALS, Record, Trial
from ding_ext.studies.space import Range, propose
from ding_ext.studies.stopping import MedianRule
from ding_ext.studies.sweep import is_missing
from ding_ext.studies.work import record_failure
from ding_ext.studies.workers import Workers


class Trials:
    """A trial is in the record before it starts, and the sampler keeps no other state."""

    def __init__(self, start: Plan, space: Mapping[str, Range], root: Path, record: Record, stop_early: bool) -> None:
        self.record, self._start, self._space, self._root, self._stop_early = record, start, space, root, stop_early
        self._trials = record.trials
        ended = [number for number, trial in enumerate(self._trials) if trial.complete]
        self._runs = [self._read(number) for number in ended]

    def run(self, count: int, pool: Workers, progress: bool) -> None:
        count = max(count, len(self._trials))
        with contextlib.closing(Progress(count, "trials", progress, len(self.ranking()))) as bar:
            for job, error in pool.run(self._jobs(count)):
                if error is not None:
                    record_failure(job, self._root / job.name, error)
                trial = self._settle(int(Path(job.name).name), job, error)
                done, metric = len(self.ranking()), self._start.settings.env.judged_by
                outcome = trial.error or (f"no {metric}" if trial.score is None else f"{metric} {trial.score:.4g}")
                line = f"[{done}/{count}] {job.name} ({in_short(trial.settings)}): {trial.status}, {outcome}"
                bar.report(line, trial.status)
                bar.advance(done)
        if self._runs and self._lacks_success():
            raise ConfigError(f"{NO_SUCCESS} The trials cannot be ranked: search with env.judged_by=return.")

    def ranking(self) -> list[int]:
        """The trials that have ended, best first: the solved by their steps, the rest by score, then the failed."""

        def merit(number: int) -> tuple[float, ...]:
            trial = self._trials[number]
            if trial.status == "solved":
                return 2, -trial.env_steps
            return trial.complete, *score_order(trial.score, trial.step_reward)

        ended = [number for number, trial in enumerate(self._trials) if trial.status != "running"]
        return sorted(ended, key=merit, reverse=True)

    def _jobs(self, count: int) -> Iterator[Job]:
        """Lazily, so that each proposal and each stopping rule knows all trials that have ended by then."""
        settings = self._start.settings
        for number in range(count):
            if number == len(self._trials):
                tried = [self._trials[other].settings for other in self.ranking()]
                taken = [trial.settings for trial in self._trials]
                proposal = propose(self._space, tried, taken, derive_seed(settings.seed, "search", number))
                if proposal is None:
                    return
                self._trials.append(Trial(settings=proposal))
                self.record.write(self._root)
            if self._trials[number].status != "running":
                continue
            try:
                plan = check_variant(self._start.config, {}, self._trials[number].settings)
            except ConfigError as error:  # values that are each allowed, but not together
                self._update(number, status="failed", error=str(error))
                continue
            config = plan.config | {"seed": offset_seed(self._start, number)}
            metric, stop_value = JUDGED[settings.env.judged_by], settings.env.stop_value
            rule = MedianRule.set_by(self._runs, metric, stop_value) if self._stop_early else None
            job = Job(f"{TRIALS}/{number}", config, plan.policy_class is not None, rule)
            if is_missing(job, self._root):
                yield job
            else:
                self._settle(number, job, None)

    def _settle(self, number: int, job: Job, error: str | None) -> Trial:
        run = self._read(number)
        status, steps = run.result["status"], run.result.get("env_steps", 0)
        if not run.complete:
            return self._update(number, status="failed", env_steps=steps, error=str(error)[:300])
        self._runs.append(run)
        if len(self._runs) == 1 and self._lacks_success():  # an env may speak up only when it succeeds, so go on
            warnings.warn(f"{NO_SUCCESS} Until one does, every trial scores 0.", Notice, stacklevel=1)
        outcome = {"score": run.judged_score, "step_reward": run.step_reward, "env_steps": steps}
        left = _steps_left(run)
        if status == "finished" and left > 0 and job.stopping and job.stopping.stops(run.metrics):
            return self._update(number, status="stopped early", steps_left=left, **outcome)
        return self._update(number, status=status, **outcome)

    def _lacks_success(self) -> bool:
        reported = any(run.final(JUDGED["success"]) is not None for run in self._runs)
        return self._start.settings.env.judged_by == "success" and not reported

    def _update(self, number: int, **outcome: Any) -> Trial:
        self._trials[number] = self._trials[number].model_copy(update=outcome)
        self.record.write(self._root)
        return self._trials[number]

    def _read(self, number: int) -> Run:
        return read_run(str(number), RunFolder(self._root / TRIALS / str(number)))


def score_order(score: float | None, step_reward: float | None) -> tuple[bool, float]:
    """Any score beats none. Without one, the reward per step decides."""
    if score is not None:
        return True, score
    return False, -math.inf if step_reward is None else step_reward


def _steps_left(run: Run) -> int:
    """Of its budget, or as many as it had time left for at its pace."""
    steps, budget = run.result["env_steps"], run.config["max_env_step"]
    if (seconds := run.config.get("max_seconds")) is not None:
        budget = min(budget, int(steps * seconds / run.result["train_seconds"]))
    return budget - steps


def offset_seed(start: Plan, offset: int) -> int:
    return (start.settings.seed + offset) % 2**31
