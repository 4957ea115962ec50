"""The Python interface: train, load, evaluate."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from easydict import EasyDict

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.randomness import derive_seed
from ding_ext.envs.factory import EnvFactory, env_class
from ding_ext.policies import Policy
from ding_ext.resolve import Experiment, resolve
from ding_ext.runs.checkpoints import load_checkpoint
from ding_ext.runs.files import write_text
from ding_ext.runs.folder import RunFolder, locked
from ding_ext.settings import text
from ding_ext.settings.loading import Source
from ding_ext.settings.run import MAX_EPISODES, check_budget, check_resumable
from ding_ext.training.evaluation import evaluate_policy
from ding_ext.training.process import stop_requests, torch_threads
from ding_ext.training.supervisor import Supervisor
from ding_ext.training.video import record_video

__all__ = ["ConfigError", "RunError", "evaluate", "load_policy", "make_env", "train"]

Overrides = Mapping[str, Any] | None


def train(
    config: Source | None = None,
    overrides: Overrides = None,
    output_dir: str | Path | None = None,
    *,
    resume: bool = False,
    progress: bool = False,
) -> EasyDict:
    """Trains a shipped name, a config file or a dict. Returns what result.json holds, and `run_dir`.

    With `resume`, goes on with the run in `output_dir`, whose own config is the default.
    """
    with contextlib.ExitStack() as stack:
        if resume:
            if output_dir is None:
                raise ConfigError("--resume needs the run's folder: -o DIR.")
            folder = RunFolder.existing(output_dir)
            stack.enter_context(locked(folder.path))
            experiment = resolve(folder.config if config is None else config, overrides)
            saved, history = _read_progress(folder, experiment)
        else:
            if config is None:
                raise ConfigError("Name a config with -c. `ding-ext list` shows the shipped ones.")
            if output_dir is not None:
                RunFolder(output_dir).check_unused()
            experiment, saved, history = resolve(config, overrides), None, {}

        # All that can be the user's mistake is built before there is a folder.
        settings, config_text = experiment.settings, text.dump(experiment.config)
        stack.enter_context(torch_threads(settings.threads))
        trainer = stack.enter_context(contextlib.closing(experiment.make_trainer()))
        envs = stack.enter_context(contextlib.closing(experiment.evaluation_envs(settings.env.n_evaluator_episode)))
        trainer.start(saved)
        del saved  # as large as the replay

        stop = stack.enter_context(stop_requests())
        if not resume:
            folder = RunFolder.fresh(settings.exp_name, settings.seed) if output_dir is None else RunFolder(output_dir)
            stack.enter_context(locked(folder.path))
            folder.check_unused()
        write_text(folder.config, config_text)
        folder.result.unlink(missing_ok=True)
        result = Supervisor(settings, trainer, envs, folder, stop, history, progress).run()
    return EasyDict(result, run_dir=str(folder.path))


def _read_progress(folder: RunFolder, experiment: Experiment) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The trainer's snapshot and the supervisor's history. A run that died before its first save starts again."""
    if experiment.is_stock:
        raise ConfigError(
            "A stock DI-engine policy cannot --resume, as its pipeline saves neither replay nor generators. "
            "Use batched_dqn, batched_ppo or batched_td3, which can."
        )
    folder.read_result()  # refuses a newer format
    check_resumable(resolve(folder.config, {"policy.cuda": False}).config, experiment.config)
    if not folder.last.exists():
        if (folder.read_result() or {}).get("status") not in (None, "failed"):
            raise RunError(f"{folder.last} is missing, so this run cannot go on. Nothing was changed.")
        return None, {}
    last = load_checkpoint(folder.last)
    check_budget(experiment.config, last["env_steps"])
    try:
        best = load_checkpoint(folder.best) if folder.best.exists() else None
    except RunError as error:
        raise RunError(f"{error} Delete it to go on from last.pt.") from error
    return last.pop("trainer"), last | {"best": best}


def load_policy(run_dir: str | Path, overrides: Overrides = None) -> Policy:
    """A run's best weights, acting greedily. The path of a checkpoint picks that one."""
    return _load(run_dir, overrides)[1]


def evaluate(
    run_dir: str | Path, overrides: Overrides = None, *, episodes: int | None = None, video: str | Path | None = None
) -> EasyDict:
    """Measures a run's policy on episodes that training never saw, and films one into `video` (.mp4 or .gif)."""
    if episodes is not None and episodes not in range(1, MAX_EPISODES + 1):
        raise ConfigError(f"episodes={episodes}: should be a whole number from 1 to {MAX_EPISODES:,}.")
    experiment, policy = _load(run_dir, overrides)
    settings = experiment.settings
    episodes, max_steps = int(episodes or settings.env.n_evaluator_episode), settings.env.max_eval_steps
    seed = derive_seed(settings.seed, "later evaluation")
    with torch_threads(settings.threads):
        if video is not None:
            with contextlib.closing(experiment.envs.make()) as env:
                record_video(policy, env, experiment.task.observation_space, seed % 2**31, max_steps, Path(video))
        with contextlib.closing(experiment.evaluation_envs(episodes)) as envs:
            return EasyDict(evaluate_policy(policy, envs, episodes, seed, max_steps))


def _load(run_dir: str | Path, overrides: Overrides) -> tuple[Experiment, Policy]:
    path = Path(run_dir).expanduser().absolute()
    is_checkpoint = path.suffix == ".pt" and not path.is_dir()
    folder = RunFolder.existing(
        (path.parents[1] if path.parent.name == "ckpt" else path.parent) if is_checkpoint else run_dir
    )
    checkpoint = path if is_checkpoint else folder.best
    if not checkpoint.exists():
        raise ConfigError(f"{checkpoint} does not exist. The run may have stopped before its first save.")
    weights = load_checkpoint(checkpoint)["weights"]
    experiment = resolve(folder.config, {"policy.cuda": False, **(overrides or {})})
    policy = experiment.make_policy()
    try:
        policy.set_weights(weights)
    except ValueError as error:
        raise ConfigError(f"{error} An override may not change the spaces or the network.") from None
    return experiment, policy.for_evaluation(derive_seed(experiment.settings.seed, "loaded policy"))


def make_env(name: str, /, **settings: Any) -> Any:
    """One registered BaseEnv, such as `make_env("bitflip", n_bits=8)`."""
    return EnvFactory(env_class(name, settings.pop("import_names", ())), settings).make()
