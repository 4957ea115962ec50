"""Driving a race to its result: when to evaluate, record, save and stop."""

import contextlib
import math
import shlex
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ding_ext.core.errors import Diverged, EnvError, Interrupted, Notice, RunError, describe
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.evaluation.allowance import Allowance
from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.judges import Judges
from ding_ext.evaluation.judging import NO_SUCCESS, is_plainly_behind, rank, reaches_threshold
from ding_ext.evaluation.plots import draw_items
from ding_ext.policies import Policy
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.metrics import MetricsLog
from ding_ext.runs.progress import Progress
from ding_ext.training.keeper import Keeper
from ding_ext.training.pacing import Budget
from ding_ext.training.process import EnvHung, StopRequest
from ding_ext.training.race import CLONE, FIRST_ROUND, Race
from ding_ext.training.run import Run

Callback = Callable[[dict[str, Any], Policy], object]
_FEWEST_UPDATES = 2  # for a turn to be worth its evaluation
_SHOWN = {"eval_return_mean": "return", "eval_reward_per_step": "reward a step", "eval_success": "success"}


class CallbackError(RunError):
    """A callback raised. The run's own state is sound."""


class Supervisor:
    def __init__(
        self,
        race: Race,
        judges: Judges,
        folder: RunFolder,
        budget: Budget,
        stop: StopRequest,
        callbacks: Sequence[Callback],
        rows: Sequence[Mapping[str, Any]],
        show_progress: bool,
    ) -> None:
        """`rows` are the evaluations so far."""
        self._race, self._judges, self._folder, self._budget = race, judges, folder, budget
        self._stop, self._callbacks, self._run = stop, callbacks, race.leader  # the one whose turn it is
        self._keeper, self._log, settings = Keeper(folder, race), MetricsLog(folder, rows), race.leader.settings
        self._settings, total = settings, round(settings.max_seconds or settings.max_env_step)
        self._progress = Progress(max(total, 1), "steps" if settings.max_seconds is None else "s", show_progress)
        self._called_off = self._solved = self._spent = False

    def run(self) -> dict[str, Any]:
        """Trains, and returns the content of result.json. However the run ends, the folder says so."""
        try:
            self._stop.give_up_after(2 * self._budget.total + 10)
            self._train()
            self._save()
            self._check_learned()
            return self._finish("solved" if self._solved else "finished", **self._conclude())
        except Interrupted as interrupt:
            self._save(envs_intact=not isinstance(interrupt, EnvHung))
            self._finish("interrupted", signal=self._stop.signal_name)
            message = f"Interrupted by {self._stop.signal_name} and saved at step {self._steps:,}."
            if self._keeper.can_resume:
                message += f" To go on: ding-ext train --resume -o {shlex.quote(str(self._folder.path))}"
            raise Interrupted(message) from None
        except Exception as error:
            self._fail(error)
            raise
        except SystemExit as error:  # not ours, and it must not pass for a success
            self._fail(failure := RunError(f"The run was ended from within. {describe(error)}"))
            raise failure from error
        finally:
            self._progress.close()
            self._log.close()

    def _train(self) -> None:
        race = self._race
        if race.is_decided and self._log.rows and self._log.rows[-1]["env_steps"] == self._steps:
            self._check_solved(self._log.rows[-1])  # as a resumed run may be
        for clone in [run for run in race.reserves if run.best is None]:
            race.standing(clone).metrics = metrics = self._score(clone, self._budget.for_evaluation(self._poll))[0]
            clone.note(metrics, self._counters())
        while not race.is_decided and not self._is_over:
            try:
                self._take_turn(race.next_turn())
            except Diverged as error:
                warnings.warn(f"{self._run.name} is out of the race. {error}", Notice, stacklevel=1)
                race.disqualify(self._run)
        race.award(self._run if self._solved else race.leader, keep_reserves=not self._solved)
        self._run = race.leader
        try:
            if not self._is_over:
                self._advance(self._run)
        except Diverged as error:
            if not race.reserves:
                raise
            warnings.warn(f"{self._run.name} is out of the race. {error}", Notice, stacklevel=1)
            self._run = max(race.reserves, key=lambda run: rank(run.best or {}, self._settings.env))
            race.award(self._run)
            self._called_off = True
            self._note(self._score(self._run, self._closing(0.15))[0])

    def _advance(self, run: Run, until: float = math.inf) -> None:
        """Until it has trained for that share of the budget."""
        standing, began = self._race.standing(run), time.perf_counter()
        self._run, before = run, standing.trained

        def proceed() -> bool:
            standing.env_steps = run.trainer.env_steps
            by_clock = before + (time.perf_counter() - began) / self._budget.total
            standing.trained = max(standing.env_steps / run.settings.max_env_step, by_clock)
            has_begun = standing.env_steps and (
                run.policy.updates >= _FEWEST_UPDATES or standing.trained >= FIRST_ROUND
            )
            return self._proceed() and (standing.trained < until or not has_begun)

        run.advance(proceed, self._folder.path)

    def _take_turn(self, run: Run) -> None:
        race, budget, standing = self._race, self._budget, self._race.standing(run)
        self._advance(run, race.round)
        if self._is_over:
            return
        work = budget.eval_work
        metrics, scores = self._score(run, budget.for_evaluation(self._poll))
        standing.evaluated += (cost := (budget.latest_seconds or 0) / budget.total)
        standing.metrics = metrics
        self._note(metrics, as_row=run is race.leader)
        if not self._is_over:
            most = max(each.settings.max_env_step for each in race.runs.values())
            race.score(run, metrics, scores, cost or (budget.eval_work - work) / most)
            self._run = race.leader

    def _proceed(self) -> bool:
        settings, budget, run, steps = self._settings, self._budget, self._run, self._steps
        self._progress.advance(steps if settings.max_seconds is None else int(budget.seconds()))
        self._poll()
        latest = self._log.rows[-1] if self._log.rows else {"env_steps": 0, "updates": 0}
        left = budget.left(run, self._race.steps_of_others(run))
        self._spent = steps > 0 and not left
        if steps > latest["env_steps"]:
            due = run.trainer.evaluation_due(steps, latest, settings.eval_every)
            # A race's rounds are evaluations enough, unless one may end the run or the user has set the cadence.
            is_paced = not (self._race.is_decided or settings.env.has_threshold or settings.eval_share is None)
            is_paced |= not (self._race.is_decided or run.policy.updates)
            if self._spent:
                self._note(self._score(run, self._closing(0.15))[0])
            elif due and not is_paced and budget.affords_evaluation(run, steps, latest["env_steps"]):
                self._note(self._score(run, budget.for_evaluation(self._poll))[0])
        if self._is_over:
            return False
        if self._keeper.is_due:
            self._save()
        run.policy.pace(left, budget.is_overdue(run.policy.updates), budget.deadline())
        return True

    @property
    def _is_over(self) -> bool:
        return self._spent or self._called_off or self._solved

    @property
    def _steps(self) -> int:
        """Of all the runs together."""
        return self._run.trainer.env_steps + self._race.steps_of_others(self._run)

    def _poll(self) -> None:
        if self._stop.signal_name is not None:
            raise Interrupted

    def _closing(self, share: float, evaluations: int = 1) -> Allowance:
        return self._budget.for_closing(share, evaluations, self._run, self._steps, self._poll)

    def _counters(self) -> Metrics:
        return {
            "env_steps": self._steps,
            "updates": self._run.policy.updates,
            "train_seconds": round(self._budget.seconds(), 4),
            "eval_seconds": round(self._budget.eval_seconds, 4),
        }

    @contextlib.contextmanager
    def _evaluating(self, purpose: str, index: int | None = None) -> Iterator[int]:
        """Counts the cost, and gives a seed. With no `index`, it is for episodes that no other evaluation plays."""
        began, work = time.perf_counter(), self._judges.usual.work
        yield derive_seed(self._settings.seed, purpose, self._steps if index is None else index)
        self._budget.charge(time.perf_counter() - began, self._judges.usual.work - work, is_usual=index is not None)

    def _score(self, run: Run, allowance: Allowance) -> tuple[Metrics, np.ndarray]:
        """These evaluations all play the same episodes, so that chance does not decide between them."""
        with self._evaluating("evaluation", index=0) as seed:
            return self._judges.usual.score(run.policy, seed, allowance._replace(work=math.inf))

    def _note(self, metrics: Metrics, as_row: bool = True) -> None:
        run, env, counters = self._run, self._settings.env, self._counters()
        run.note(metrics, counters)
        if self._race.is_decided:
            self._race.standing(run).metrics = metrics
        if self._log.rows and self._log.rows[-1]["env_steps"] == self._steps:
            return
        if not as_row and not reaches_threshold(metrics, env):
            return
        self._log.add(counters | metrics | run.trainer.take_metrics() | run.policy.metrics())
        if env.judged_by == "success" and "eval_success" not in metrics and len(self._log.rows) == 1:
            warnings.warn(NO_SUCCESS, Notice, stacklevel=1)
        if self._check_solved(metrics):
            run.best = run.checkpoint(self._counters()) | metrics
        scores = {label: metrics.get(name) for name, label in _SHOWN.items()}
        scores |= {key: metrics.get(f"eval_{key}") for key in env.limits}
        short = "  ".join(f"{label} {value:.4g}" for label, value in scores.items() if value is not None)
        short += f"  {run.name}" if len(self._race.standings) > 1 else ""
        line = (
            f"step {counters['env_steps']:>9,}  updates {counters['updates']:>8,}  {counters['train_seconds']:7.1f} s"
        )
        self._progress.report(f"{line}  {short}", short)
        for callback in self._callbacks:
            self._called_off |= self._call(callback)

    def _check_solved(self, metrics: Mapping[str, Any]) -> bool:
        """Of the latest evaluation, which may have been lucky."""
        if reaches_threshold(metrics, self._settings.env):
            with self._evaluating("confirmation") as seed:
                allowance = self._budget.for_evaluation(self._poll, to_confirm=True)
                self._solved = self._judges.usual.confirms(self._run.policy, seed, allowance)
        return self._solved

    def _call(self, callback: Callback) -> bool:
        """It gets a greedy view of the policy, so that acting with it cannot disturb the run."""
        seed = derive_seed(self._settings.seed, "callback", self._steps)
        try:
            with PrivateGlobals(seed % 2**31):
                return bool(callback(dict(self._log.rows[-1]), self._run.policy.for_evaluation(seed)))
        except (Exception, SystemExit) as error:
            name = getattr(callback, "__name__", type(callback).__name__)
            raise CallbackError(f"The callback {name} failed. {describe(error)}") from error

    def _check_learned(self) -> None:
        policy = self._run.policy
        if policy.updates or self._solved or self._called_off or self._race.reserves or not policy.needs_updates:
            return
        budget = "max_env_step" if self._steps >= self._run.settings.max_env_step else "max_seconds"
        raise RunError(
            f"Nothing was learned: the budget ended after {self._steps:,} steps and {self._budget.seconds():.1f} s, "
            f"before the first update. Raise {budget}, or lower policy.random_collect_size or policy.collect.n_sample."
        )

    def _conclude(self) -> Metrics:
        """Measures the weights that are handed over on fresh episodes, since those that picked them flatter them."""
        last, trained, policy = self._log.rows[-1], self._run, self._pick_weights()
        with self._evaluating("final evaluation") as seed:
            metrics = self._judges.conclude(policy, seed, self._closing)
        chosen = (self._run.best or last)["env_steps"]
        of_last = metrics if chosen == last["env_steps"] else last
        of_last = of_last if self._run is trained else self._race.standing(self._run).metrics
        metrics |= {"last_return_mean": of_last.get("eval_return_mean"), "best_env_steps": chosen}
        is_compared = "gain" in metrics and not metrics.get("estimated")  # an estimate's is over the logging policy
        return metrics | ({"baseline": self._settings.baseline} if is_compared else {})

    def _pick_weights(self) -> Policy:
        """The winner's last, unless its best or a reserve's are better on evidence. Their run becomes the folder.

        A rule's clone needs no evidence: it is for the others to show that they have improved on it.
        """
        run, policy, row = self._run, self._run.policy, self._log.rows[-1]
        chosen = run.checkpoint(self._counters()) | {name: x for name, x in row.items() if name.startswith("eval")}
        rivals = [] if self._solved else [run, *self._race.reserves]
        others = [(each, each.best) for each in rivals if each.best and each.best["env_steps"] != chosen["env_steps"]]
        others = [(each, best) for each, best in others if not is_plainly_behind(best, chosen, self._settings.env)]
        for index, (other, best) in enumerate(others):
            rival, allowance = other.with_weights(best["weights"]), self._closing(0.35 / (len(others) - index), 2)
            with self._evaluating("choice of weights") as seed:
                is_better = self._prefers(rival, policy, seed, allowance, unless_beaten=other.name == CLONE)
            if rank(best, self._settings.env) > rank(chosen, self._settings.env) if is_better is None else is_better:
                run, policy, chosen = other, rival, best
        had_reserves, self._run, run.best = bool(self._race.reserves), run, chosen
        self._race.award(run)
        if had_reserves:
            self._save()
        self._keeper.save_best()
        return policy

    def _prefers(
        self, rival: Policy, held: Policy, seed: int, allowance: Allowance, unless_beaten: bool
    ) -> bool | None:
        if not unless_beaten:
            return self._judges.usual.prefers(rival, held, seed, allowance)
        return (
            None if (is_beaten := self._judges.usual.prefers(held, rival, seed, allowance)) is None else not is_beaten
        )

    def _save(self, envs_intact: bool = True) -> None:
        history = {"metrics": self._log.rows, **self._budget.state_dict()}
        self._keeper.save(self._counters(), history, envs_intact)

    def _fail(self, error: Exception) -> None:
        with contextlib.suppress(RunError):  # the first error is the one to report
            # The learner never saw a failed env step. After a failure of its own, its state is suspect.
            if isinstance(error, EnvError | CallbackError):
                self._save(envs_intact=isinstance(error, CallbackError))
            else:
                self._keeper.save_best()
        with contextlib.suppress(RunError):
            self._finish("failed", error=describe(error))

    def _finish(self, status: str, **metrics: Any) -> dict[str, Any]:
        metrics["race"] = self._race.table(metrics.get("eval_return_mean"))
        result = self._folder.write_result(status, **self._counters(), **metrics)
        self._log.draw(f"{self._settings.exp_name}, seed {self._settings.seed}", metrics)
        if "item_gains" in metrics and self._settings.baseline != "random":
            draw_items(metrics["item_gains"], self._folder.path / "items.png")
        return result
