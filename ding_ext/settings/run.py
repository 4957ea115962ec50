"""The settings that belong to a run, not to its env or policy."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, field_validator

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import Count, Fact, Names, NonNegative, Positive, Settings, Share, keys_with
from ding_ext.core.spaces import LARGEST_REAL_BOUND
from ding_ext.settings.overrides import assign, differences

EnvCount = Annotated[int, Field(ge=1, le=16_384)]
MAX_EPISODES = 1_000_000
_OWN_METRICS = (
    "return",
    "return_mean",
    "return_sem",
    "episode_length",
    "success",
    "seconds",
    "cut",
    "late",
    "cut_share",
    "worst",
)
MOST_FINAL_EPISODES = 100_000  # where the user sets no number
RACE = "race"  # the key under which the files of an unfinished race keep all its runs
FORMAT = 4  # of the run folder; stored in config.yaml, result.json and checkpoints


T = TypeVar("T")
Resumable = Annotated[T, Fact.RESUMABLE]
Incidental = Annotated[T, Fact.RESUMABLE | Fact.INCIDENTAL]
SameProblem = Annotated[T, Fact.SAME_PROBLEM]
OfEvaluation = Annotated[T, Fact.RESUMABLE | Fact.SAME_PROBLEM]
OfScores = Annotated[T, Fact.RESUMABLE | Fact.SAME_PROBLEM | Fact.CHANGES_SCORES]
ForDIEngine = Annotated[T, Fact.SAME_PROBLEM | Fact.FOR_DI_ENGINE]
Episodes = Annotated[int, Field(ge=1, le=MAX_EPISODES)]
Threshold = Annotated[float, Field(allow_inf_nan=True, le=math.inf)]


class EnvSection(Settings):
    """The keys of `env` that the loop reads. The others go to the env."""

    type: str  # a name in ENV_REGISTRY, or module:Class of a BaseEnv
    import_names: SameProblem[Names] = ()  # modules to import first, such as the one that registers your env
    collector_env_num: SameProblem[EnvCount] = 8  # envs that train side by side
    evaluator_env_num: OfEvaluation[EnvCount | None] = None  # None: one for each episode, as far as that is cheap
    n_evaluator_episode: OfScores[Episodes] = 20  # distinct episodes in each evaluation
    max_evaluator_episode: OfEvaluation[Episodes | None] = None  # the final one may grow to so many, within the budget
    track: OfEvaluation[Names] = ()  # keys of a step's `info` to sum over each episode: `bill` gives `eval_bill`
    limits: dict[str, float] = {}  # for keys of `info`, bounds on their expected sums over an episode
    choose_from: SameProblem[str | None] = None  # the key of a Sequence observation that a Discrete action indexes
    act_on: SameProblem[str | None] = None  # the key of a Sequence observation whose elements each get an action
    obs_names: OfEvaluation[Names] = ()  # a name for each number of a flat observation, or of an item's row
    ignore_obs: SameProblem[Names] = ()  # keys of the observation, such as text, that the policy does without
    test_kwargs: dict[str, Any] = {}  # laid over env.kwargs for the final evaluation and the verdict alone
    cuts_end: SameProblem[bool] = False  # learns as if a truncation were an end: for an env that cuts by its own clock
    max_eval_steps: OfScores[Count] = 100_000  # an evaluation episode that lasts longer counts as endless
    largest_bound: SameProblem[Positive | None] = LARGEST_REAL_BOUND  # an action's bound of this size counts as none
    judged_by: OfScores[Literal["return", "success"]] = "return"  # the metric that picks the weights and stops the run
    stop_value: OfEvaluation[Threshold | None] = None  # that metric's threshold
    stop_margin: OfEvaluation[NonNegative] = 0.0  # standard errors by which an evaluation must pass it

    def model_post_init(self, context: Any) -> None:
        for key in self.tracked_keys:
            if key in _OWN_METRICS:
                raise ValueError(f"eval_{key} is one of our metrics, so give {key} another name in `info`")
        value = self.stop_value
        if self.judged_by == "success" and value is not None and (value < 0 or 1 < value < math.inf):
            raise ValueError(f"stop_value={value} is no success rate. For a return, set env.judged_by=return")

    @property
    def tracked_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.track, *self.limits]))

    def excess(self, uses: Mapping[str, float]) -> float:
        """How far these are over their limits, relative to their sizes. 0 if all are kept."""
        over = {key: uses[key] - bound for key, bound in self.limits.items() if uses[key] > bound}
        return float(sum(amount / (abs(uses[key]) + abs(self.limits[key])) for key, amount in over.items()))

    @property
    def has_threshold(self) -> bool:
        return self.stop_value is not None and math.isfinite(self.stop_value)


class PipelineSection(Settings):
    """The keys of `env` that only DI-engine's pipelines read."""

    section = "env."
    manager: ForDIEngine[Any] = None
    cfg_type: ForDIEngine[Any] = None
    replay_path: ForDIEngine[Any] = None
    is_train: ForDIEngine[Any] = None


def loop_keys() -> set[str]:
    """The keys of `env` that are not addressed to the env itself."""
    return {*EnvSection.model_fields, *PipelineSection.model_fields}


class ManagerSection(Settings):
    type: str = "base"  # or subprocess, which gives each env a process
    overlap: bool = False  # the envs step in another process while the learner updates, one step behind


class RunSettings(Settings):
    section = ""
    format: Incidental[int] = FORMAT  # of the run folder that this config comes from
    exp_name: Incidental[str] = "run"  # names the run's folder; by default the config file's name
    seed: Annotated[int, Field(ge=0, lt=2**31), Fact.INCIDENTAL] = 0  # every generator is derived from it
    max_env_step: Resumable[Count] = 1_000_000  # the budget, rounded up to a whole step of all envs
    max_seconds: Resumable[Positive | None] = None  # a budget in seconds, evaluations included
    eval_every: Resumable[Count] = 10_000  # env steps between evaluations
    eval_share: Resumable[Share | None] = None  # evaluates less often, to keep to this share of the work
    checkpoint_seconds: Incidental[NonNegative] = 30.0  # the least time between saves
    threads: Incidental[Annotated[int, Field(ge=1, le=256)]] = 1  # of torch; more only pays for large networks
    callbacks: Resumable[Names] = ()  # each module:callable gets (row, policy) after an evaluation, and may end the run
    baseline: Incidental[str] = "random"  # what the final policy is compared with: a rule, or a run folder
    init_from: str | None = None  # a run folder or a checkpoint whose weights start this run, or a rule to clone
    demonstrations: str | None = None  # a control log whose steps help a run on a simulator
    module_path: Incidental[tuple[str, ...]] = ()  # folders that hold your own modules; found by itself
    env: EnvSection
    env_manager: ManagerSection = ManagerSection()
    policy: dict[str, Any]

    @field_validator("baseline", "init_from", "demonstrations", mode="before")
    @classmethod
    def _from_any_folder(cls, name: Any) -> Any:
        """Makes a path absolute, also that of a rule's file."""
        if not isinstance(name, str) or name in ("", "random"):
            return name
        file, suffix, rest = name.partition(".py")
        if suffix and rest[:1] in ("", ":", "(") and (path := Path(file + suffix).expanduser()).is_file():
            return f"{path.absolute()}{rest}"
        return name if re.match(r"[\w.]+:\w", name) else str(Path(name).expanduser().absolute())


EVAL_SHARE = 0.06  # where the user sets no cadence


def check_overrides(overrides: Mapping[str, Any]) -> None:
    """Checks the values of those that set the run's own settings. The others need the env and the learner."""
    own = set(RunSettings.dotted_keys()) - {"env", "env_manager", "policy"}
    tree = {"env": {"type": ""}, "policy": {}}
    for key in own & overrides.keys():
        assign(tree, key, overrides[key])
    RunSettings.parse(tree)


def check_resumable(saved: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    resumable = keys_with(Fact.RESUMABLE)
    for key, (old, new) in differences(saved, config).items():
        if key not in resumable:
            raise ConfigError(
                f"Cannot resume with {key}={new!r}: the run has {old!r}. A resume needs no -c and no edit of "
                f"config.yaml, and it may change only {', '.join(sorted(resumable))}."
            )


def check_budget(saved: Mapping[str, Any], config: Mapping[str, Any], steps_taken: int) -> None:
    """A run may pass its own budget, by a step of all envs or a round of updates."""
    if (budget := config["max_env_step"]) < min(saved["max_env_step"], steps_taken):
        raise ConfigError(f"Cannot resume with max_env_step={budget}: the run has taken {steps_taken} steps.")


def task_names(values: Mapping[str, Any]) -> dict[str, str]:
    """Those of the dotted `values` that pick an env's task, and so the units of its returns."""
    # A bsuite id is a family, then a number for its size or noise.
    return {key: re.sub(r"/\d+$", "", str(values[key])) for key in sorted(keys_with(Fact.NAMES_TASK)) if key in values}
