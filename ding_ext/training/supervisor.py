"""Everything around the steps of a run: when to evaluate, record, save and stop, and how it ends."""

import contextlib
import dataclasses
import math
import shlex
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ding_ext.core.errors import EnvError, Interrupted, Notice, RunError, describe
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.evaluation.allowance import Allowance
from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.evaluation.judging import NO_SUCCESS, rank, reaches_threshold
from ding_ext.policies import Policy
from ding_ext.policies.base import Weights
from ding_ext.runs.checkpoints import save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.metrics import MetricsLog
from ding_ext.runs.progress import Progress
from ding_ext.runs.spaces import dump_task
from ding_ext.settings.run import RunSettings
from ding_ext.training.loop import Trainer
from ding_ext.training.pacing import Budget
from ding_ext.training.process import EnvHung, StopRequest

Callback = Callable[[dict[str, Any], Policy], object]
_SHOWN = {"eval_return_mean": "return", "eval_reward_per_step": "reward a step", "eval_success": "success"}
_SAVING_SHARE = 0.05  # the timer waits longer if saves would take more of the run's time than this


class CallbackError(RunError):
    """A callback raised. The run's own state is sound."""


@dataclasses.dataclass
class Run:
    """What a Supervisor works with."""

    settings: RunSettings
    config_text: str  # stored in checkpoints, so that an edit of config.yaml shows
    trainer: Trainer
    evaluator: Evaluator
    folder: RunFolder
    callbacks: Sequence[Callback]
    with_weights: Callable[[Weights], Policy]  # builds another policy
    setup_seconds: float


class Supervisor:
    def __init__(self, run: Run, stop: StopRequest, history: dict[str, Any], show_progress: bool) -> None:
        """`history` is empty for a new run. For a resumed one it is last.pt, with best.pt under `best`."""
        self._run, self._stop = run, stop
        self._settings, self._trainer, self._folder = run.settings, run.trainer, run.folder
        self._log, self._task = MetricsLog(run.folder, history.get("metrics", ())), dump_task(run.trainer.policy.task)
        self._best: dict[str, Any] | None = history.get("best")  # the checkpoint of the best evaluation so far
        self._budget = Budget(run.settings, history, run.setup_seconds, run.evaluator.closing_share)
        total = round(run.settings.max_seconds or run.settings.max_env_step)
        self._progress = Progress(max(total, 1), "steps" if run.settings.max_seconds is None else "s", show_progress)
        self._resumable = self._called_off = self._solved = False
        self._next_save = time.perf_counter() + run.settings.checkpoint_seconds

    def run(self) -> dict[str, Any]:
        """Trains, and returns the content of result.json. However the run ends, the folder says so."""
        try:
            self._stop.give_up_after(2 * self._budget.total + 10)
            if not (self._log.rows and self._check_solved()):  # as a resumed run may be
                self._trainer.run(self._proceed, self._folder.path)
            self._save()
            self._check_learned()
            return self._finish("solved" if self._solved else "finished", **self._conclude())
        except Interrupted as interrupt:
            self._save(envs_intact=not isinstance(interrupt, EnvHung))
            self._finish("interrupted", signal=self._stop.signal_name)
            message = f"Interrupted by {self._stop.signal_name} and saved at step {self._trainer.env_steps:,}."
            if self._resumable:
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

    def _fail(self, error: Exception) -> None:
        with contextlib.suppress(RunError):  # the first error is the one to report
            # The learner never saw a failed env step. After a failure of its own, its state is suspect.
            if isinstance(error, EnvError | CallbackError):
                self._save(envs_intact=isinstance(error, CallbackError))
            elif self._best is not None:
                save_checkpoint(self._folder.best, self._best)
        with contextlib.suppress(RunError):
            self._finish("failed", error=describe(error))

    def _proceed(self) -> bool:
        settings, budget, policy, steps = self._settings, self._budget, self._trainer.policy, self._trainer.env_steps
        self._progress.advance(steps if settings.max_seconds is None else int(budget.seconds()))
        self._poll()
        latest = dict(self._log.rows[-1]) if self._log.rows else {"env_steps": 0, "updates": 0}
        left = budget.left(steps)
        spent = steps > 0 and not left
        due = self._trainer.evaluation_due(latest, settings.eval_every) and steps > latest["env_steps"]
        if spent and steps > latest["env_steps"]:
            self._record(self._closing(0.15))
        elif due and budget.affords_evaluation(steps, policy.updates, latest["env_steps"]):
            self._record(budget.for_evaluation(self._poll))
        if spent or self._called_off or self._solved:
            return False
        if time.perf_counter() >= self._next_save:
            self._save()
        policy.pace(left, budget.is_overdue(policy.updates))
        return True

    def _poll(self) -> None:
        if self._stop.signal_name is not None:
            raise Interrupted

    def _closing(self, share: float) -> Allowance:
        return self._budget.for_closing(share, self._trainer.env_steps, self._trainer.policy.updates, self._poll)

    def _counters(self) -> dict[str, Any]:
        return {
            "env_steps": self._trainer.env_steps,
            "updates": self._trainer.policy.updates,
            "train_seconds": round(self._budget.seconds(), 4),
            "eval_seconds": round(self._budget.eval_seconds, 4),
        }

    @contextlib.contextmanager
    def _evaluating(self, purpose: str) -> Iterator[int]:
        """Gives a seed for episodes that no other evaluation plays, and counts the cost."""
        began, work = time.perf_counter(), self._run.evaluator.work
        yield derive_seed(self._settings.seed, purpose, self._trainer.env_steps)
        self._budget.eval_seconds += time.perf_counter() - began
        self._budget.eval_work += self._run.evaluator.work - work

    def _record(self, allowance: Allowance) -> None:
        """These evaluations all play the same episodes, so that chance does not decide between them."""
        policy, env, before = self._trainer.policy, self._settings.env, self._budget.eval_seconds
        with self._evaluating("evaluation"):
            seed = derive_seed(self._settings.seed, "evaluation")
            metrics = self._run.evaluator.measure(policy, seed, allowance._replace(work=math.inf))
        self._budget.latest_seconds = self._budget.eval_seconds - before
        row = self._counters() | metrics | self._trainer.take_figures() | policy.metrics()
        self._log.add(row)
        if env.judged_by == "success" and "eval_success" not in metrics and len(self._log.rows) == 1:
            warnings.warn(NO_SUCCESS, Notice, stacklevel=1)
        if self._check_solved() or self._best is None or rank(metrics, env) >= rank(self._best, env):
            self._best = self._checkpoint() | metrics
        scores = {label: metrics.get(name) for name, label in _SHOWN.items()}
        scores |= {key: metrics.get(f"eval_{key}") for key in env.limits}
        short = "  ".join(f"{label} {value:.4g}" for label, value in scores.items() if value is not None)
        line = f"step {row['env_steps']:>9,}  updates {row['updates']:>8,}  {row['train_seconds']:7.1f} s"
        self._progress.report(f"{line}  {short}", short)
        for callback in self._run.callbacks:
            self._called_off |= self._call(callback)

    def _check_solved(self) -> bool:
        """Of the latest evaluation, which may have been lucky."""
        row = self._log.rows[-1]
        if row["env_steps"] == self._trainer.env_steps and reaches_threshold(row, self._settings.env):
            with self._evaluating("confirmation") as seed:
                allowance = self._budget.for_evaluation(self._poll, to_confirm=True)
                self._solved = self._run.evaluator.confirms(self._trainer.policy, seed, allowance)
        return self._solved

    def _check_learned(self) -> None:
        policy, steps = self._trainer.policy, self._trainer.env_steps
        if policy.updates or self._solved or self._called_off or not policy.needs_updates:
            return
        budget = "max_env_step" if steps >= self._settings.max_env_step else "max_seconds"
        raise RunError(
            f"Nothing was learned: the budget ended after {steps:,} steps and {self._budget.seconds():.1f} s, before "
            f"the first update. Raise {budget}, or lower policy.random_collect_size or policy.collect.n_sample."
        )

    def _conclude(self) -> Metrics:
        """Picks the weights to hand over, and measures them on fresh episodes: those that picked them flatter them."""
        policy, best, evaluator = self._trainer.policy, self._best, self._run.evaluator
        last = self._checkpoint() | {
            name: value for name, value in self._log.rows[-1].items() if name.startswith("eval")
        }
        if best is not None and best["env_steps"] != last["env_steps"] and not self._solved:
            earlier = self._run.with_weights(best["weights"])
            with self._evaluating("choice of weights") as seed:
                policy = earlier if evaluator.prefers(earlier, policy, seed, self._closing(0.35)) else policy
        if policy is self._trainer.policy:
            self._best = last
            save_checkpoint(self._folder.best, last)
        with self._evaluating("final evaluation") as seed:
            metrics = evaluator.conclude(policy, seed, self._closing(1.0))
        of_last = metrics if policy is self._trainer.policy else last
        chosen = {
            "last_return_mean": of_last.get("eval_return_mean"),
            "best_env_steps": (self._best or last)["env_steps"],
        }
        is_compared = "gain" in metrics and not metrics.get("estimated")  # an estimate's is over the logging policy
        return metrics | chosen | ({"baseline": self._settings.baseline} if is_compared else {})

    def _call(self, callback: Callback) -> bool:
        """It gets a greedy view of the policy, so that acting with it cannot disturb the run."""
        seed = derive_seed(self._settings.seed, "callback", self._trainer.env_steps)
        try:
            with PrivateGlobals(seed % 2**31):
                return bool(callback(dict(self._log.rows[-1]), self._trainer.policy.for_evaluation(seed)))
        except (Exception, SystemExit) as error:
            name = getattr(callback, "__name__", type(callback).__name__)
            raise CallbackError(f"The callback {name} failed. {describe(error)}") from error

    def _checkpoint(self) -> dict[str, Any]:
        weights = self._trainer.policy.get_weights()
        return {"weights": weights, "config": self._run.config_text, "task": self._task, **self._counters()}

    def _save(self, envs_intact: bool = True) -> None:
        began, now = time.perf_counter(), self._checkpoint()
        snapshot = self._trainer.snapshot(envs_intact)
        self._resumable = snapshot is not None
        history = {"metrics": self._log.rows, "eval_work": self._budget.eval_work}
        files = [
            (self._folder.best, self._best or now),
            (self._folder.last, {**now, **history, "trainer": snapshot}),
        ]
        # The small file first, in case the disk fills. But best.pt alone cannot be resumed, so not the first time.
        for path, content in files if self._folder.last.exists() else reversed(files):
            save_checkpoint(path, content)
        took = time.perf_counter() - began
        self._next_save = began + took + max(self._settings.checkpoint_seconds, took / _SAVING_SHARE)

    def _finish(self, status: str, **metrics: Any) -> dict[str, Any]:
        result = self._folder.write_result(status, **self._counters(), **metrics)
        self._log.draw(f"{self._settings.exp_name}, seed {self._settings.seed}", metrics)
        return result
