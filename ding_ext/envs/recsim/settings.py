"""The settings of the two simulators."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from ding_ext.core.settings import Count
from ding_ext.envs.base import EnvSettings
from ding_ext.envs.recsim.scenarios import SCENARIOS, Scenario

ScenarioName = Literal["interest_evolution", "interest_exploration", "long_term_satisfaction"]


class RecSimSettings(EnvSettings):
    scenario: ScenarioName = "interest_evolution"  # the users, the documents and their rules
    parameters: dict[str, Any] = {}  # those of the scenario's own numbers that differ from Google's
    num_candidates: Annotated[int, Field(ge=1, le=10_000)] = 10  # the documents on offer at each step
    slate_size: Annotated[int, Field(ge=1, le=100)] = 2  # the documents shown at each step
    resample_documents: bool = True  # False keeps one set of candidates, which `seed` picks
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0  # picks fixed candidates, and seeds an env outside a run
    convert_to_discrete_action_space: bool = False  # one action for each slate, with a mask against repeats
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

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.factory is None and self.kwargs:
            raise ValueError("kwargs are for a factory. A scenario's numbers go in parameters")
        if self.factory and (self.parameters or self.scenario != RecSimSettings.model_fields["scenario"].default):
            raise ValueError("a factory takes the place of scenario and parameters. Its own numbers go in kwargs")
