"""The settings that belong to a run, not to its env or policy."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, field_validator

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import Count, NonNegative, Settings
from ding_ext.settings.overrides import differences

EnvCount = Annotated[int, Field(ge=1, le=16_384)]
MAX_EPISODES = 1_000_000


class EnvSection(Settings):
    """The keys of `env` that the loop reads. The others go to the env."""

    type: str
    import_names: tuple[str, ...] = ()  # modules to import first, such as the one that registers your env
    collector_env_num: EnvCount = 8
    evaluator_env_num: EnvCount | None = None  # None: one for each episode, as far as that is cheap
    n_evaluator_episode: Annotated[int, Field(ge=1, le=MAX_EPISODES)] = 20
    max_eval_steps: Count = 100_000  # cuts an evaluation episode that does not end by itself
    stop_value: Annotated[float, Field(allow_inf_nan=True, le=float("inf"))] | None = None

    @field_validator("import_names", mode="before")
    @classmethod
    def _one_name_will_do(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names


class ManagerSection(Settings):
    type: str = "base"


class RunSettings(Settings):
    exp_name: str = "run"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    max_env_step: Count = 1_000_000
    eval_every: Count = 10_000  # env steps
    checkpoint_seconds: NonNegative = 30.0  # the least time between saves
    threads: Annotated[int, Field(ge=1, le=256)] = 1
    module_path: tuple[str, ...] = ()  # folders that hold the user's own modules
    env: EnvSection
    env_manager: ManagerSection = ManagerSection()
    policy: dict[str, Any]


# What a resumed run may change: nothing in a checkpoint depends on these.
RESUMABLE_CHANGES = (
    "exp_name", "max_env_step", "eval_every", "checkpoint_seconds", "threads", "env.stop_value",
    "env.evaluator_env_num", "env.n_evaluator_episode", "env.max_eval_steps", "policy.cuda",
    "module_path",
)  # fmt: skip


def check_resumable(saved: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    for key, (old, new) in differences(saved, config).items():
        if key not in RESUMABLE_CHANGES:
            raise ConfigError(
                f"Cannot resume with {key}={new!r}: the run has {old!r}. A resume needs no -c, as it starts from the "
                f"run's own config, and it may change only {', '.join(RESUMABLE_CHANGES)}."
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
