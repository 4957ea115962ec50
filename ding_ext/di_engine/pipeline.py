"""Running one of DI-engine's pipelines under our supervisor."""

import contextlib
import functools
import gc
import math
import os
import statistics
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from ding.utils import POLICY_REGISTRY
from easydict import EasyDict

from ding_ext.core.errors import RunError, describe
from ding_ext.core.imports import quiet
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.di_engine.adapter import AdaptedEnv
from ding_ext.di_engine.config import split_config
from ding_ext.di_engine.policy import DIEnginePolicy
from ding_ext.envs.factory import EnvFactory
from ding_ext.settings.overrides import get, merge
from ding_ext.training.loop import Trainer

LOG_FOLDER = "stock"  # DI-engine's logs, within the run folder


class _Stop(BaseException):
    """Leaves the pipeline, carrying what the supervisor raised, if anything."""


class PipelineTrainer(Trainer):
    """A pipeline asks its policy for settings before every collection. That is where the supervisor gets its turn."""

    policy: DIEnginePolicy

    def __init__(self, config: Mapping[str, Any], policy: DIEnginePolicy, envs: EnvFactory) -> None:
        self._envs = envs
        self._config, self.policy, self.env_steps = config, policy, 0
        self._returns: list[float] = []

    def run(self, proceed: Callable[[], bool], folder: Path) -> None:
        with quiet():
            from ding.entry import serial_pipeline, serial_pipeline_onpolicy

        # We evaluate, on distinct episodes. DI-engine's evaluator is cut to the one episode that it insists on.
        env = {"evaluator_env_num": 1, "n_evaluator_episode": 1, "stop_value": math.inf}
        policy = {"learn": {}, "eval": {"evaluator": {"eval_freq": 2**62}}}
        config = merge(self._config, {"exp_name": LOG_FOLDER, "env": env, "policy": policy})
        main, create = map(EasyDict, split_config(config))
        name = f"{create.policy.type}_command"
        watched = self._watched(POLICY_REGISTRY[name], proceed)
        pipeline = serial_pipeline_onpolicy if self.policy.on_policy else serial_pipeline
        failure: BaseException | None = None
        with _contained(folder), _replaced(POLICY_REGISTRY, name, watched):
            try:
                pipeline((main, create), main.seed, self._env_setting(), max_env_step=2**62)
            except _Stop as stop:
                failure = stop.args[0] and stop.args[0].with_traceback(None)
            except Exception as error:
                failure = RunError(f"DI-engine's pipeline failed. {describe(error)}")
            gc.collect()  # its workers close their envs and logs only when they are collected
        (folder / LOG_FOLDER / "ckpt" / "ckpt_best.pth.tar").unlink(missing_ok=True)  # the untrained weights
        if failure is not None:
            raise failure

    def evaluation_due(self, steps: int, since: Mapping[str, Any], every: int) -> bool:
        """A config's own `eval_freq` counts the learner's iterations, as in DI-engine."""
        if frequency := get(self._config, "policy.eval.evaluator.eval_freq"):
            return self.policy.updates // frequency > since["updates"] // frequency
        return super().evaluation_due(steps, since, every)

    def take_metrics(self) -> dict[str, float]:
        returns, self._returns = self._returns, []
        return {"train_return_mean": statistics.fmean(returns)} if returns else {}

    def _env_setting(self) -> list[Any]:
        """The class of the envs, and the `cfg` of each collecting and each evaluating one."""
        envs, adapter = self._envs, self.policy.adapter
        adapter.action_space.seed(derive_seed(self._config["seed"], "warm-up"))  # for `random_collect_size`
        collecting = envs.makers(self._config["env"]["collector_env_num"])
        return [functools.partial(AdaptedEnv, adapter), collecting, envs.makers(1, evaluation=True)]

    def _watched(self, base: Any, proceed: Callable[[], bool]) -> type:
        trainer, policy, users_folder = self, self.policy, Path.cwd()

        class Watched(base):
            def _get_setting_collect(self, command_info: dict[str, Any]) -> Any:
                policy.inner, policy.updates = self, command_info["learner_step"]
                trainer.env_steps = command_info["envstep"]
                try:
                    with contextlib.chdir(users_folder):  # callbacks run in there
                        going = proceed()
                except BaseException as error:
                    raise _Stop(error) from None
                if not going:
                    raise _Stop(None)
                return super()._get_setting_collect(command_info)

            def _process_transition(self, obs: Any, output: Any, timestep: Any) -> Any:
                if timestep.done:
                    trainer._returns.append(float(timestep.info["eval_episode_return"]))
                return super()._process_transition(obs, output, timestep)

            def _forward_learn(self, *args: Any, **kwargs: Any) -> Any:
                logs = super()._forward_learn(*args, **kwargs)
                for log in logs if isinstance(logs, list) else [logs]:
                    policy.losses |= {name: float(value) for name, value in log.items() if name.endswith("loss")}
                if not all(map(math.isfinite, policy.losses.values())):
                    raise _Stop(RunError(f"A loss is NaN or infinite: {policy.losses}. Lower the learning rate."))
                return logs

        return Watched


@contextlib.contextmanager
def _contained(folder: Path) -> Iterator[None]:
    """Keeps the pipeline's files in the run folder, its chatter off the screen and its seeding to itself."""
    # Inside a repository it would also run git, and copy the user's uncommitted changes.
    no_git = _replaced(os.environ, "GIT_DIR", os.devnull)
    with contextlib.chdir(folder), no_git, quiet(), PrivateGlobals(0):
        yield


@contextlib.contextmanager
def _replaced(mapping: MutableMapping[str, Any], key: str, value: Any) -> Iterator[None]:
    before = {key: mapping[key]} if key in mapping else {}
    mapping[key] = value
    try:
        yield
    finally:
        del mapping[key]
        mapping.update(before)
