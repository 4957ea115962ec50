"""The settings of the two simulators."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from ding_ext.core.settings import Count
from ding_ext.envs.base import EnvSettings, TaskName
from ding_ext.recommenders.recsim.scenarios import SCENARIOS, Scenario
from ding_ext.settings.run import SameProblem

ScenarioName = Literal["interest_evolution", "interest_exploration", "long_term_satisfaction"]
MAX_CANDIDATES, MAX_SLOTS = 10_000, 100
Candidates = Annotated[int, Field(ge=1, le=MAX_CANDIDATES)]
Slots = Annotated[int, Field(ge=1, le=MAX_SLOTS)]
SIMULATOR_KEYS = "num_candidates", "slate_size", "resample_documents"


class RecSimSettings(EnvSettings):
    scenario: TaskName[ScenarioName] = "interest_evolution"  # the users, the documents and their rules
    parameters: dict[str, Any] = {}  # those of the scenario's own numbers that differ from Google's
    num_candidates: Candidates = 10  # the documents on offer at each step
    slate_size: Slots = 2  # the documents shown at each step
    resample_documents: bool = True  # False keeps one set of candidates, which `seed` picks
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0  # picks fixed candidates, and seeds an env outside a run
    convert_to_discrete_action_space: SameProblem[bool] = False  # an action for each slate, masked against repeats
    max_episode_steps: Count | None = None  # None: 100 for interest_exploration, which never ends, else no limit

    def model_post_init(self, context: Any) -> None:
        if self.slate_size > self.num_candidates:
            raise ValueError(f"slate_size={self.slate_size} exceeds num_candidates={self.num_candidates}")

    @field_validator("parameters")
    @classmethod
    def _typed_for_the_scenario(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "scenario" not in info.data:  # it has an error of its own
            return given
        return SCENARIOS[info.data["scenario"]].parameters_class.parse(given).model_dump(exclude_unset=True)

    @property
    def time_limit(self) -> int | None:
        return self.max_episode_steps or (100 if self.scenario == "interest_exploration" else None)

    def make_scenario(self) -> Scenario:
        cls = SCENARIOS[self.scenario]
        return cls(cls.parameters_class.parse(self.parameters))


class GoogleRecSimSettings(RecSimSettings):
    factory: str | None = None  # "module:function" that returns your own RecSimGymEnv, in place of a scenario
    kwargs: dict[str, Any] = {}  # for the factory

    @field_validator(*SIMULATOR_KEYS, mode="wrap")
    @classmethod
    def _may_be_left_open(cls, value: Any, check: Callable[[Any], Any]) -> Any:
        return None if value is None else check(value)

    @model_validator(mode="before")
    @classmethod
    def _a_factory_has_its_own_sizes(cls, values: dict[str, Any]) -> dict[str, Any]:
        """They become None, so that a stored config tells them from sizes that the user asked for."""
        return dict.fromkeys(SIMULATOR_KEYS) | values if values.get("factory") else values

    def model_post_init(self, context: Any) -> None:
        if self.factory:
            if self.parameters or self.scenario != RecSimSettings.model_fields["scenario"].default:
                raise ValueError("a factory takes the place of scenario and parameters. Its own numbers go in kwargs")
            return
        if self.kwargs:
            raise ValueError("kwargs are for a factory. A scenario's numbers go in parameters")
        if left_open := [key for key in SIMULATOR_KEYS if getattr(self, key) is None]:
            raise ValueError(f"{left_open[0]} may be None only beside a factory")
        super().model_post_init(context)
