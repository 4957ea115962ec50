"""The settings that both simulators share."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ding_ext.core.settings import Count
from ding_ext.envs.base import EnvSettings


class RecSimSettings(EnvSettings):
    scenario: Literal["interest_evolution", "interest_exploration", "long_term_satisfaction"] = "interest_evolution"
    num_candidates: Annotated[int, Field(ge=1, le=10_000)] = 10
    slate_size: Annotated[int, Field(ge=1, le=100)] = 2
    resample_documents: bool = True  # False keeps one set of candidates, which `seed` picks
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    convert_to_discrete_action_space: bool = False
    max_episode_steps: Count | None = None  # None: 100 for interest_exploration, which never ends, else no limit

    def model_post_init(self, context: Any) -> None:
        if self.slate_size > self.num_candidates:
            raise ValueError(f"slate_size={self.slate_size} exceeds num_candidates={self.num_candidates}")

    @property
    def time_limit(self) -> float:
        return self.max_episode_steps or (100 if self.scenario == "interest_exploration" else float("inf"))
