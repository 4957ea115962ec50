"""Everything around the steps of a run: when to evaluate, record, save and stop, and how it ends."""

import contextlib
import shlex
import threading
import time
from typing import Any

from ding_ext.core.errors import EnvError, Interrupted, RunError, describe
from ding_ext.core.protocols import VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.runs.checkpoints import save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.metrics import MetricsLog
from ding_ext.runs.progress import Progress
from ding_ext.settings.run import RunSettings
from ding_ext.training.evaluation import evaluate_policy
from ding_ext.training.loop import Trainer

_SAVING_SHARE = 0.05  # the timer waits longer if saves would take more of the run's time than this


class Supervisor:
    def __init__(
        self,
        settings: RunSettings,
        trainer: Trainer,
        evaluation_envs: VectorEnv,
        folder: RunFolder,
        stop: threading.Event,
        history: dict[str, Any],
        show_progress: bool,
    ) -> None:
        """`history` is empty for a new run. For a resumed one it is last.pt, with best.pt under `best`."""
        self._settings, self._trainer, self._envs = settings, trainer, evaluation_envs
        self._folder, self._stop = folder, stop
        self._log = MetricsLog(folder, history.get("metrics", ()))
        self._best: dict[str, Any] | None = history.get("best")
        self._progress = Progress(settings.max_env_step, "steps", show_progress, trainer.env_steps)
        self._started = time.perf_counter() - history.get("train_seconds", 0.0)
        self._eval_seconds: float = history.get("eval_seconds", 0.0)
        self._over = self._resumable = False
        self._next_save = time.perf_counter() + settings.checkpoint_seconds

    def run(self) -> dict[str, Any]:
        """Trains, and returns the content of result.json. However the run ends, the folder says so."""
        try:
            self._trainer.run(self._proceed, self._folder.path)
            self._save()
            result = self._finish("solved" if self._solved() else "finished", **self._evaluate_best())
        except Interrupted:
            self._save()
            self._finish("interrupted")
            how = f" To go on: ding-ext train --resume -o {shlex.quote(str(self._folder.path))}"
            raise Interrupted(
                f"Interrupted and saved at step {self._trainer.env_steps:,}.{how * self._resumable}"
            ) from None
        except Exception as error:
            with contextlib.suppress(RunError):  # the first error is the one to report
                # The learner never saw a failed env step. After any other failure its state is suspect.
                if isinstance(error, EnvError):
                    self._save(envs_intact=False)
                elif self._best is not None:
                    save_checkpoint(self._folder.best, self._best)
            with contextlib.suppress(RunError):
                self._finish("failed", error=describe(error))
            raise
        finally:
            self._progress.close()
            self._log.close()
        return result

    def _proceed(self) -> bool:
        trainer, rows = self._trainer, self._log.rows
        self._progress.advance(trainer.env_steps)
        self._poll()
        latest = dict(rows[-1]) if rows else {"env_steps": 0, "updates": 0}
        spent = trainer.env_steps >= self._settings.max_env_step
        if trainer.env_steps > latest["env_steps"] and (
            spent or trainer.evaluation_due(latest, self._settings.eval_every)
        ):
            self._record()
        if spent or self._solved():
            return False
        if time.perf_counter() >= self._next_save:
            self._save()
        return True

    def _poll(self) -> None:
        if self._stop.is_set():
            raise Interrupted

    def _solved(self) -> bool:
        stop_value, rows = self._settings.env.stop_value, self._log.rows
        return bool(rows) and stop_value is not None and rows[-1]["eval_return_mean"] >= stop_value

    def _counters(self) -> dict[str, Any]:
        seconds = round(time.perf_counter() - self._started, 4)
        return {
            "env_steps": self._trainer.env_steps,
            "updates": self._trainer.policy.updates,
            "train_seconds": seconds,
            "eval_seconds": round(self._eval_seconds, 4),
        }

    def _evaluate(self, purpose: str) -> dict[str, Any]:
        env, seed = self._settings.env, derive_seed(self._settings.seed, purpose, self._trainer.env_steps)
        policy, began = self._trainer.policy, time.perf_counter()
        figures = evaluate_policy(policy, self._envs, env.n_evaluator_episode, seed, env.max_eval_steps, self._poll)
        self._eval_seconds += time.perf_counter() - began
        return figures

    def _record(self) -> None:
        policy, figures = self._trainer.policy, self._evaluate("evaluation")
        row, mean = self._counters() | figures | policy.metrics(), figures["eval_return_mean"]
        self._log.add(row)
        best = self._best and self._best["eval_return_mean"]
        if best is None or mean >= best:
            self._best = {"weights": policy.get_weights(), "env_steps": row["env_steps"], "eval_return_mean": mean}
        line = f"step {row['env_steps']:>9,}  updates {row['updates']:>8,}  {row['train_seconds']:7.1f} s"
        self._progress.report(f"{line}  return {mean:.4g}", f"return {mean:.4g}")

    def _evaluate_best(self) -> dict[str, Any]:
        """On fresh episodes, because the evaluation that picked these weights is biased upwards."""
        self._over = True
        if self._best is not None:
            self._trainer.policy.set_weights(self._best["weights"])
        return self._evaluate("final evaluation")

    def _save(self, envs_intact: bool = True) -> None:
        if self._over:  # the last save is made, and the policy may hold other weights since
            return
        began, folder = time.perf_counter(), self._folder
        now = {"weights": self._trainer.policy.get_weights(), **self._counters()}
        snapshot = self._trainer.snapshot(envs_intact)
        self._resumable = snapshot is not None
        save_checkpoint(folder.best, self._best or {**now, "eval_return_mean": None})
        save_checkpoint(folder.last, {**now, "metrics": self._log.rows, "trainer": snapshot})
        took = time.perf_counter() - began
        self._next_save = began + took + max(self._settings.checkpoint_seconds, took / _SAVING_SHARE)

    def _finish(self, status: str, **figures: Any) -> dict[str, Any]:
        result = self._folder.write_result(status, **self._counters(), **figures)
        self._log.draw(f"{self._settings.exp_name}, seed {self._settings.seed}")
        return result
