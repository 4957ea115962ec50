"""Everything around the steps of a run: when to evaluate, record, save and stop, and how it ends."""

import contextlib
import dataclasses
import shlex
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ding_ext.core.errors import EnvError, Interrupted, Notice, RunError, describe
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.policies import Policy
from ding_ext.runs.checkpoints import save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.metrics import MetricsLog
from ding_ext.runs.progress import Progress
from ding_ext.settings.run import RunSettings
from ding_ext.training.evaluation import Evaluator, Figures
from ding_ext.training.judging import NO_SUCCESS, fell_back, is_solved, rank
from ding_ext.training.loop import Trainer
from ding_ext.training.pacing import can_afford, work_of
from ding_ext.training.process import StopRequest

Callback = Callable[[dict[str, Any], Policy], object]
_SAVING_SHARE = 0.05  # the timer waits longer if saves would take more of the run's time than this
_OVERDUE = 3  # times eval_share, once the steps have doubled since the latest evaluation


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


class Supervisor:
    def __init__(self, run: Run, stop: StopRequest, history: dict[str, Any], show_progress: bool) -> None:
        """`history` is empty for a new run. For a resumed one it is last.pt, with best.pt under `best`."""
        self._run, self._stop = run, stop
        self._settings, self._trainer, self._folder = run.settings, run.trainer, run.folder
        self._log = MetricsLog(run.folder, history.get("metrics", ()))
        self._best: dict[str, Any] | None = history.get("best")
        by_time = run.settings.max_seconds is not None
        total = round(run.settings.max_seconds or run.settings.max_env_step)
        self._progress = Progress(max(total, 1), "s" if by_time else "steps", show_progress)
        self._started = time.perf_counter() - history.get("train_seconds", 0.0)
        self._eval_seconds: float = history.get("eval_seconds", 0.0)
        self._eval_work, self._latest_eval_work = history.get("eval_work", (0, 0))
        self._latest_eval_seconds = 0.0
        self._over = self._resumable = self._called_off = False
        self._next_save = time.perf_counter() + run.settings.checkpoint_seconds

    def run(self) -> dict[str, Any]:
        """Trains, and returns the content of result.json. However the run ends, the folder says so."""
        try:
            self._trainer.run(self._proceed, self._folder.path)
            self._save()
            return self._finish("solved" if self._solved() else "finished", **self._closing_figures())
        except Interrupted:
            self._save()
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
        settings, steps, seconds = self._settings, self._trainer.env_steps, self._seconds()
        self._progress.advance(steps if settings.max_seconds is None else int(seconds))
        self._poll()
        latest = dict(self._log.rows[-1]) if self._log.rows else {"env_steps": 0, "updates": 0}
        out_of_time = settings.max_seconds is not None and seconds >= settings.max_seconds
        spent = steps >= settings.max_env_step or (out_of_time and steps > 0)
        if steps > latest["env_steps"] and (spent or self._evaluation_due(latest)):
            self._record()
        if spent or self._called_off or self._solved():
            return False
        if time.perf_counter() >= self._next_save:
            self._save()
        return True

    def _evaluation_due(self, latest: dict[str, Any]) -> bool:
        settings, steps = self._settings, self._trainer.env_steps
        if not self._trainer.evaluation_due(latest, settings.eval_every):
            return False
        if (share := settings.eval_share) is None:
            return True
        if settings.env.has_threshold and steps >= 2 * latest["env_steps"]:
            share *= _OVERDUE  # so that a run that has learned does not go on for long
        progress = steps / settings.max_env_step
        if settings.max_seconds is not None:
            seconds, spent = self._seconds(), self._eval_seconds
            progress = max(progress, seconds / settings.max_seconds)
            return can_afford(share, seconds - spent, spent, self._latest_eval_seconds, progress)
        training = work_of(steps, steps // settings.env.collector_env_num, self._trainer.policy.updates)
        return can_afford(share, training, self._eval_work, self._latest_eval_work, progress)

    def _poll(self) -> None:
        if self._stop.signal_name is not None:
            raise Interrupted

    def _solved(self) -> bool:
        return bool(self._log.rows) and is_solved(self._log.rows[-1], self._settings.env)

    def _seconds(self) -> float:
        return time.perf_counter() - self._started

    def _counters(self) -> dict[str, Any]:
        return {
            "env_steps": self._trainer.env_steps,
            "updates": self._trainer.policy.updates,
            "train_seconds": round(self._seconds(), 4),
            "eval_seconds": round(self._eval_seconds, 4),
        }

    def _evaluate(self, purpose: str) -> Figures:
        evaluator, began = self._run.evaluator, time.perf_counter()
        seed, work = derive_seed(self._settings.seed, purpose, self._trainer.env_steps), evaluator.work
        figures = evaluator.measure(self._trainer.policy, seed, self._poll)
        self._latest_eval_seconds = time.perf_counter() - began
        self._eval_seconds += self._latest_eval_seconds
        self._latest_eval_work = evaluator.work - work
        self._eval_work += self._latest_eval_work
        return figures

    def _record(self) -> None:
        policy, env, figures = self._trainer.policy, self._settings.env, self._evaluate("evaluation")
        row = self._counters() | figures | self._trainer.take_figures() | policy.metrics()
        self._log.add(row)
        if env.judged_by == "success" and "eval_success" not in figures and len(self._log.rows) == 1:
            warnings.warn(NO_SUCCESS, Notice, stacklevel=1)
        best = self._best
        if best is None or best["eval_return_mean"] is None or rank(figures, env) >= rank(best, env):
            self._best = self._checkpoint() | figures
        score = f"return {figures['eval_return_mean']:.4g}"
        if "eval_success" in figures:
            score += f"  success {figures['eval_success']:.3g}"
        line = f"step {row['env_steps']:>9,}  updates {row['updates']:>8,}  {row['train_seconds']:7.1f} s"
        self._progress.report(f"{line}  {score}", score)
        for callback in self._run.callbacks:
            self._called_off |= self._call(callback)

    def _call(self, callback: Callback) -> bool:
        """It gets a greedy view of the policy, so that acting with it cannot disturb the run."""
        seed = derive_seed(self._settings.seed, "callback", self._trainer.env_steps)
        try:
            with PrivateGlobals(seed % 2**31):
                return bool(callback(dict(self._log.rows[-1]), self._trainer.policy.for_evaluation(seed)))
        except (Exception, SystemExit) as error:
            name = getattr(callback, "__name__", type(callback).__name__)
            raise CallbackError(f"The callback {name} failed. {describe(error)}") from error

    def _closing_figures(self) -> Figures:
        """The best weights on fresh episodes, because the evaluation that picked them is biased upwards."""
        self._over, best, rows = True, self._best, self._log.rows
        if best is not None:
            self._trainer.policy.set_weights(best["weights"])
        figures = self._evaluate("final evaluation")
        last = figures if best is None or best["env_steps"] == self._trainer.env_steps else rows[-1]
        if fell_back(figures, last, rows):
            warnings.warn(
                f"The last weights earn {last['eval_return_mean']:.4g}, far below the best ones' "
                f"{figures['eval_return_mean']:.4g}. The results are those of the best weights; a resume goes on "
                "from the last.",
                Notice,
                stacklevel=1,
            )
        return figures | {"last_return_mean": last["eval_return_mean"]}

    def _checkpoint(self) -> dict[str, Any]:
        return {"weights": self._trainer.policy.get_weights(), "config": self._run.config_text, **self._counters()}

    def _save(self, envs_intact: bool = True) -> None:
        if self._over:  # the last save is made, and the policy may hold other weights since
            return
        began, now = time.perf_counter(), self._checkpoint()
        snapshot = self._trainer.snapshot(envs_intact)
        self._resumable = snapshot is not None
        history = {"metrics": self._log.rows, "eval_work": (self._eval_work, self._latest_eval_work)}
        files = [
            (self._folder.best, self._best or {**now, "eval_return_mean": None}),
            (self._folder.last, {**now, **history, "trainer": snapshot}),
        ]
        # The small file first, in case the disk fills. But best.pt alone cannot be resumed, so not the first time.
        for path, content in files if self._folder.last.exists() else reversed(files):
            save_checkpoint(path, content)
        took = time.perf_counter() - began
        self._next_save = began + took + max(self._settings.checkpoint_seconds, took / _SAVING_SHARE)

    def _finish(self, status: str, **figures: Any) -> dict[str, Any]:
        result = self._folder.write_result(status, **self._counters(), **figures)
        self._log.draw(f"{self._settings.exp_name}, seed {self._settings.seed}")
        return result
