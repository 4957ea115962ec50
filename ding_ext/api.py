"""The Python interface: train, load, evaluate, export."""

import contextlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from easydict import EasyDict

from ding_ext.core.errors import ConfigError, Notice, RunError
from ding_ext.core.randomness import derive_seed
from ding_ext.envs.factory import EnvFactory, env_class
from ding_ext.policies import Policy
from ding_ext.resolve import Experiment, resolve
from ding_ext.resolve.experiment import as_callback
from ding_ext.resolve.resuming import read_progress, rescore_best, restore_trainer
from ding_ext.runs.files import write_text
from ding_ext.runs.folder import RunFolder, locked
from ding_ext.runs.progress import say
from ding_ext.runs.weights import locate, read_weights
from ding_ext.settings import text
from ding_ext.settings.loading import Source
from ding_ext.settings.run import MAX_EPISODES
from ding_ext.training.process import stop_requests, torch_threads
from ding_ext.training.supervisor import Callback, Run, Supervisor
from ding_ext.training.video import record_video

__all__ = ["ConfigError", "RunError", "evaluate", "export", "load_policy", "make_env", "train"]

Overrides = Mapping[str, Any] | None


def train(
    config: Source | None = None,
    overrides: Overrides = None,
    output_dir: str | Path | None = None,
    *,
    env: str | Callable[..., Any] | None = None,
    callbacks: Sequence[Callback | str] = (),
    resume: bool = False,
    progress: bool = False,
) -> EasyDict:
    """Trains a shipped name, a config file or a dict. Returns what result.json holds, and `run_dir`.

    `env` is a name, a class or a function. It replaces the config's env, and without a config means
    `policy.type=auto`. `callbacks` follow the config's own. With `resume`, goes on with the run in `output_dir`,
    whose own config is the default.
    """
    if env is not None and config is None and not resume:
        config = {"env": env}
    elif env is not None:
        overrides = {"env": env, **(overrides or {})}
    with contextlib.ExitStack() as stack:
        if resume:
            if output_dir is None:
                raise ConfigError("--resume needs the run's folder: -o DIR.")
            folder = RunFolder.existing(output_dir)
            stack.enter_context(locked(folder.path))
            experiment = resolve(folder.config if config is None else config, overrides)
            history = read_progress(folder, experiment)
        else:
            if config is None:
                raise ConfigError("Name a config with -c, or an env with --env. `ding-ext list` shows the choices.")
            if output_dir is not None:
                RunFolder(output_dir).check_unused()
            experiment, history = resolve(config, overrides), {}

        # All that can be the user's mistake is built before there is a folder.
        settings, config_text = experiment.settings, text.dump(experiment.config)
        callbacks = [callbacks] if callable(callbacks) or isinstance(callbacks, str) else callbacks
        called = [as_callback(callback) for callback in (*settings.callbacks, *callbacks)]
        stack.enter_context(torch_threads(settings.threads))
        trainer = stack.enter_context(contextlib.closing(experiment.make_trainer(fresh=not history)))
        evaluator = stack.enter_context(contextlib.closing(experiment.make_evaluator(settings.env.n_evaluator_episode)))
        if history:
            restore_trainer(trainer, history)
        else:
            trainer.start(None)
        if history.get("best") is not None:
            rescore_best(history["best"], experiment, evaluator)
        for notice in experiment.notices():
            warnings.warn(notice, Notice, stacklevel=2)
        if progress and experiment.headline:
            say(experiment.headline)

        stop = stack.enter_context(stop_requests())
        if not resume:
            folder = RunFolder.fresh(settings.exp_name, settings.seed) if output_dir is None else RunFolder(output_dir)
            stack.enter_context(locked(folder.path))
            folder.check_unused()
        write_text(folder.config, config_text)
        folder.result.unlink(missing_ok=True)
        result = Supervisor(
            Run(settings, config_text, trainer, evaluator, folder, called), stop, history, progress
        ).run()
    return EasyDict(result, run_dir=str(folder.path))


def load_policy(run_dir: str | Path, overrides: Overrides = None) -> Policy:
    """A run's best weights, acting greedily. The path of a checkpoint picks that one."""
    return load_run(run_dir, overrides)[1]


def evaluate(
    run_dir: str | Path, overrides: Overrides = None, *, episodes: int | None = None, video: str | Path | None = None
) -> EasyDict:
    """Measures a run's policy on episodes that training never saw, and records one as `video` (.mp4 or .gif)."""
    if episodes is not None and episodes not in range(1, MAX_EPISODES + 1):
        raise ConfigError(f"episodes={episodes}: should be a whole number from 1 to {MAX_EPISODES:,}.")
    experiment, policy = load_run(run_dir, overrides)
    settings = experiment.settings
    seed = derive_seed(settings.seed, "later evaluation")
    with torch_threads(settings.threads):
        if video is not None:
            player = experiment.envs.players(1, evaluation=True)[0]()
            try:
                record_video(policy, player, seed % 2**31, settings.env.max_eval_steps, Path(video))
            finally:
                player.env.close()
        with contextlib.closing(
            experiment.make_evaluator(int(episodes or settings.env.n_evaluator_episode))
        ) as evaluator:
            return EasyDict(evaluator.measure(policy, seed))


def export(run_dir: str | Path, path: str | Path) -> dict[str, list[str]]:
    """Writes a run's greedy policy as ONNX, once the file has given its actions. Returns its inputs and outputs."""
    from ding_ext.training.export import export_policy

    experiment, policy = load_run(run_dir, None)
    with torch_threads(1):
        return export_policy(policy, experiment.evaluation_envs, Path(path).expanduser())


def make_env(name: str, /, **settings: Any) -> Any:
    """One registered BaseEnv, such as `make_env("bitflip", n_bits=8)`."""
    return EnvFactory(env_class(name, settings.pop("import_names", ())), settings).make()


def load_run(run_dir: str | Path, overrides: Overrides) -> tuple[Experiment, Policy]:
    folder = RunFolder.existing(locate(run_dir)[0])
    weights = read_weights(run_dir)
    experiment = resolve(folder.config, {"policy.cuda": False, **(overrides or {})})
    remedy = "Neither an override nor an edit of config.yaml may change the spaces or the network."
    policy = experiment.make_policy_with(weights, remedy)
    return experiment, policy.for_evaluation(derive_seed(experiment.settings.seed, "loaded policy"))
