"""Each scenario's own numbers, `env.parameters`. Names and defaults are Google's."""

import math
from typing import Annotated, Any

from pydantic import Field

from ding_ext.core.settings import Count, NonNegative, Positive, Probability, Settings

Row = tuple[float, ...]
Spreads = tuple[NonNegative, ...]


class InterestEvolutionParameters(Settings):
    time_budget: Positive = 200.0  # a session ends when it is spent
    num_topics: Annotated[int, Field(ge=2, le=1000)] = 20  # the first 70% are of poor quality
    no_click_mass: Annotated[float, Field(gt=-1)] = 1.0  # no click weighs this plus 1, a video its interest plus 1
    step_penalty: Positive = 0.5  # the budget that a slate without a click costs
    video_length: Annotated[float, Field(gt=0, le=100)] = 4.0  # the watch time that a click pays and costs
    min_utility: Annotated[float, Field(ge=-90, le=0)] = -3.0  # the worst topic's mean quality
    max_utility: Annotated[float, Field(ge=0, le=90)] = 3.0  # the best topic's mean quality
    document_quality_factor: NonNegative = 1.0  # scales the budget that quality gives back
    alpha_y_intercept: Probability = 0.3  # how far a click moves a neutral interest

    def model_post_init(self, context: Any) -> None:
        if self.max_utility * self.document_quality_factor > 3.4 / 0.9:
            raise ValueError(
                "max_utility times document_quality_factor may be at most 3.77. Beyond that the best videos give "
                "back more time than they take, and a session need never end"
            )


class InterestExplorationParameters(Settings):
    no_click_mass: Annotated[float, Field(ge=-100, le=100)] = 5.0  # the logit of no click
    user_type_distribution: tuple[Probability, ...] = (0.3, 0.7)  # the share of each type of user
    user_document_mean_affinity_matrix: tuple[Row, ...] = ((0.1, 0.7), (0.7, 0.1))  # log means, by type and topic
    user_document_stddev_affinity_matrix: tuple[Spreads, ...] = ((0.1, 0.1), (0.1, 0.1))  # their log deviations
    topic_distribution: tuple[Probability, ...] = (0.2, 0.8)  # the share of each topic
    topic_quality_mean: Row = (0.8, 0.2)  # the log mean of quality, by topic
    topic_quality_stddev: Spreads = (0.1, 0.1)  # its log deviation

    def model_post_init(self, context: Any) -> None:
        types, topics = len(self.user_type_distribution), len(self.topic_distribution)
        for name in "user_type_distribution", "topic_distribution":
            if not math.isclose(sum(getattr(self, name)), 1):
                raise ValueError(f"{name} must sum to 1")
        for name in "topic_quality_mean", "topic_quality_stddev":
            if len(getattr(self, name)) != topics:
                raise ValueError(f"{name} needs a number for each of the {topics} topics")
        for name in "user_document_mean_affinity_matrix", "user_document_stddev_affinity_matrix":
            if [len(row) for row in getattr(self, name)] != [topics] * types:
                raise ValueError(f"{name} needs a row for each of the {types} types, with {topics} topics in each")


class LongTermSatisfactionParameters(Settings):
    time_budget: Count = 60  # the steps of a session
    sensitivity: NonNegative = 0.01  # satisfaction is the sigmoid of this times the exposure
    memory_discount: Annotated[float, Field(ge=0, lt=1)] = 0.7  # the share of the exposure that outlasts a step
    innovation_stddev: NonNegative = 0.05  # the noise of the exposure
    choc_mean: Annotated[float, Field(le=20)] = 5.0  # the log engagement of pure clickbait, at full satisfaction
    choc_stddev: Annotated[float, Field(ge=0, le=5)] = 1.0  # its deviation
    kale_mean: Annotated[float, Field(le=20)] = 4.0  # the log engagement of a document with no clickbait
    kale_stddev: Annotated[float, Field(ge=0, le=5)] = 1.0  # its deviation
