"""The settings that belong to a run, not to its env or policy."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import Count, Names, NonNegative, Positive, Settings
from ding_ext.core.spaces import LARGEST_REAL_BOUND
from ding_ext.settings.overrides import assign, differences

EnvCount = Annotated[int, Field(ge=1, le=16_384)]
MAX_EPISODES = 1_000_000


class EnvSection(Settings):
    """The keys of `env` that the loop reads. The others go to the env."""

    type: str  # a name in ENV_REGISTRY, or module:Class of a BaseEnv
    import_names: Names = ()  # modules to import first, such as the one that registers your env
    collector_env_num: EnvCount = 8  # envs that train side by side
    evaluator_env_num: EnvCount | None = None  # None: one for each episode, as far as that is cheap
    n_evaluator_episode: Annotated[int, Field(ge=1, le=MAX_EPISODES)] = 20  # distinct episodes in each evaluation
    max_eval_steps: Count = 100_000  # cuts an evaluation episode that does not end by itself
    largest_bound: Positive | None = LARGEST_REAL_BOUND  # an action's bound of this size or more counts as none
    judged_by: Literal["return", "success"] = "return"  # the figure that picks the best weights and stops the run
    stop_value: Annotated[float, Field(allow_inf_nan=True, le=float("inf"))] | None = None  # that figure's pass mark
    stop_margin: NonNegative = 0.0  # standard errors by which an evaluation must pass it

    def model_post_init(self, context: Any) -> None:
        mark = self.stop_value
        if self.judged_by == "success" and mark is not None and (mark < 0 or 1 < mark < math.inf):
            raise ValueError(f"stop_value={mark} is no success rate. For a return, set env.judged_by=return")

    @property
    def has_pass_mark(self) -> bool:
        return self.stop_value is not None and math.isfinite(self.stop_value)


class ManagerSection(Settings):
    type: str = "base"  # or subprocess, which gives each env a process
    overlap: bool = False  # the envs step in another process while the learner updates, one step behind


class RunSettings(Settings):
    exp_name: str = "run"  # names the run's folder; by default the config file's name
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0  # every generator is derived from it
    max_env_step: Count = 1_000_000  # the budget, rounded up to a whole step of all envs
    max_seconds: Positive | None = None  # a budget of train_seconds; the closing evaluations follow it
    eval_every: Count = 10_000  # env steps between evaluations
    eval_share: Annotated[float, Field(gt=0, le=1)] | None = (
        None  # evaluates less often, to keep to this share of the work
    )
    checkpoint_seconds: NonNegative = 30.0  # the least time between saves
    threads: Annotated[int, Field(ge=1, le=256)] = 1  # of torch; more only pays for large networks
    callbacks: Names = ()  # each module:callable gets (row, policy) after an evaluation, and may end the run
    init_from: str | None = None  # a run folder or a checkpoint whose weights start this run
    module_path: tuple[str, ...] = ()  # folders that hold your own modules; found by itself
    env: EnvSection
    env_manager: ManagerSection = ManagerSection()
    policy: dict[str, Any]

    @field_validator("init_from")
    @classmethod
    def _from_any_folder(cls, path: str | None) -> str | None:
        return path and str(Path(path).expanduser().absolute())


EVAL_SHARE = 0.12  # where the user sets no cadence
# A score can be compared only with one that was measured with the same values of these.
EVALUATION_SETTINGS = "env.n_evaluator_episode", "env.max_eval_steps", "env.judged_by"
# What a resumed run may change: nothing in a checkpoint depends on these.
RESUMABLE_CHANGES = (
    "exp_name", "max_env_step", "max_seconds", "eval_every", "eval_share", "checkpoint_seconds", "threads", "callbacks",
    "module_path", "env.stop_value", "env.stop_margin", "env.evaluator_env_num", *EVALUATION_SETTINGS, "policy.cuda",
)  # fmt: skip


def check_overrides(overrides: Mapping[str, Any]) -> None:
    """Checks the values of those that set the run's own settings. The others need the env and the learner."""
    own = set(RunSettings.dotted_keys()) - {"env", "env_manager", "policy"}
    tree = {"env": {"type": ""}, "policy": {}}
    for key in own & overrides.keys():
        assign(tree, key, overrides[key])
    RunSettings.parse(tree)


def check_resumable(saved: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    for key, (old, new) in differences(saved, config).items():
        if key not in RESUMABLE_CHANGES:
            raise ConfigError(
                f"Cannot resume with {key}={new!r}: the run has {old!r}. A resume needs no -c and no edit of "
                f"config.yaml, and it may change only {', '.join(RESUMABLE_CHANGES)}."
            )


def check_budget(config: Mapping[str, Any], steps_taken: int) -> None:
    """A run passes its budget by less than one step of all envs."""
    if (budget := config["max_env_step"]) + config["env"]["collector_env_num"] <= steps_taken:
        raise ConfigError(f"Cannot resume with max_env_step={budget}: the run has taken {steps_taken} steps.")


def task_names(values: Mapping[str, Any]) -> dict[str, str]:
    """Those of the dotted `values` that pick an env's task, and so the units of its returns."""
    keys = "env.env_id", "env.scenario", "env.factory", "env.domain", "env.task", "env.bsuite_id"
    # A bsuite id is a family, then a number for its size or noise.
    return {key: re.sub(r"/\d+$", "", str(values[key])) for key in keys if key in values}
