"""The rules of RecSim's three scenarios, for many users at once.

Users and documents are dicts of arrays: [N, ...] and [N, candidates]. `respond` uses its random numbers in the order
in which Google's simulator does, so that the two can be compared exactly.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.settings import Settings
from ding_ext.core.trees import Tree
from ding_ext.recommenders.recsim.parameters import (
    InterestEvolutionParameters,
    InterestExplorationParameters,
    LongTermSatisfactionParameters,
)

Arrays = dict[str, np.ndarray]


class Outcome(NamedTuple):
    response: Arrays  # [N, slots] for each field
    reward: np.ndarray
    terminated: np.ndarray


def _number(low: float, high: float, shape: tuple[int, ...] = ()) -> spaces.Box:
    return spaces.Box(low, high, shape, np.float32)


def _choose(weights: np.ndarray, no_click: float, rng: np.random.Generator) -> np.ndarray:
    """[N, slots] bool: at most one click per user, with odds in proportion to the weights."""
    # Slots lead in memory, since NumPy is slow along a short last axis.
    cumulative = np.ascontiguousarray(weights.T).cumsum(0)
    passed = cumulative > rng.random(len(weights)) * (cumulative[-1] + no_click)
    passed[1:] &= ~passed[:-1]
    return passed.T


def _pick(shares: tuple[float, ...], uniform: np.ndarray) -> np.ndarray:
    """The category that each uniform number falls in."""
    picked = np.zeros(uniform.shape, np.int64)
    for edge in np.cumsum(shares[:-1]):
        picked += uniform >= edge
    return picked


class Scenario(ABC):
    parameters_class: ClassVar[type[Settings]]
    topics = 1

    def __init__(self, parameters: Any) -> None:
        self.parameters = parameters

    @abstractmethod
    def parts(self) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
        """Those of the user, of one document and of one slot's response."""

    @abstractmethod
    def new_users(self, count: int, rng: np.random.Generator) -> Arrays: ...

    @abstractmethod
    def new_documents(self, shape: tuple[int, int], rng: np.random.Generator) -> Arrays: ...

    @abstractmethod
    def respond(self, users: Arrays, shown: Arrays, rng: np.random.Generator) -> Outcome:
        """Shows each user a slate, and updates `users` in place."""

    @abstractmethod
    def observe_documents(self, documents: Arrays) -> Tree:
        """What an agent sees of them: leaves are [N, candidates, ...]."""

    def observe_users(self, users: Arrays) -> np.ndarray:
        return np.zeros((len(next(iter(users.values()))), 0), np.float32)


class InterestEvolution(Scenario):
    """Users watch videos until a hidden time budget runs out. Good videos refund part of their time."""

    parameters_class = InterestEvolutionParameters

    def __init__(self, parameters: InterestEvolutionParameters) -> None:
        super().__init__(parameters)
        self.topics, poor = parameters.num_topics, parameters.num_topics * 7 // 10
        means = np.linspace(parameters.min_utility, 0, poor), np.linspace(0, parameters.max_utility, self.topics - poor)
        self.topic_quality, self._one_hot = np.concatenate(means), np.eye(self.topics, dtype=np.float32)

    def parts(self) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
        response = {
            "click": spaces.Discrete(2),
            "liked": spaces.Discrete(2),
            "cluster_id": spaces.Discrete(self.topics),
        }
        response |= {"watch_time": _number(0, 100), "quality": _number(-100, 100)}
        return _number(-1, 1, (self.topics,)), _number(-1, 1, (self.topics,)), spaces.Dict(response)

    def new_users(self, count: int, rng: np.random.Generator) -> Arrays:
        budget = np.full(count, self.parameters.time_budget)
        return {"interests": rng.uniform(-1, 1, (count, self.topics)), "budget": budget}

    def new_documents(self, shape: tuple[int, int], rng: np.random.Generator) -> Arrays:
        topic = rng.integers(self.topics, size=shape)
        return {"topic": topic, "quality": self.topic_quality[topic] + 0.1 * rng.standard_normal(shape, np.float32)}

    def respond(self, users: Arrays, shown: Arrays, rng: np.random.Generator) -> Outcome:
        p, interests, budget, topic = self.parameters, users["interests"], users["budget"], shown["topic"]
        click = _choose(np.take_along_axis(interests, topic, 1) + 1, p.no_click_mass + 1, rng)
        user, slot = click.nonzero()
        reward, cost = np.zeros(len(budget)), np.full(len(budget), p.step_penalty)
        reward[user] = np.minimum(budget[user], p.video_length)
        cost[user] = reward[user] * (1 - 0.9 / 3.4 * p.document_quality_factor * shown["quality"][user, slot])
        budget -= cost

        x = interests[user, topic[user, slot]]
        direction = np.where(rng.random(len(user)) < (x + 1) / 2, 1, -1)
        move = direction * p.alpha_y_intercept * (1 - abs(x)) * (1 - x)
        interests[user, topic[user, slot]] = (x + move).clip(-1, 1)
        response = {"click": click, "liked": np.zeros_like(topic), "cluster_id": topic}
        response |= {"watch_time": click * reward[:, None], "quality": shown["quality"]}
        return Outcome(response, reward, budget <= 0)

    def observe_documents(self, documents: Arrays) -> Tree:
        return self._one_hot.take(documents["topic"], axis=0)

    def observe_users(self, users: Arrays) -> np.ndarray:
        return users["interests"].astype(np.float32)


class InterestExploration(Scenario):
    """Each user is of a hidden type, which likes some topics more. A click earns 1."""

    parameters_class = InterestExplorationParameters

    def __init__(self, parameters: InterestExplorationParameters) -> None:
        super().__init__(parameters)
        self.topics, p = len(parameters.topic_distribution), parameters
        self._log_affinity = np.array([p.user_document_mean_affinity_matrix, p.user_document_stddev_affinity_matrix])
        self._log_quality = np.array([p.topic_quality_mean, p.topic_quality_stddev], np.float32)

    def parts(self) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
        document = {"quality": _number(0, np.inf), "cluster_id": spaces.Discrete(self.topics)}
        return _number(0, np.inf, (0,)), spaces.Dict(document), spaces.Dict(document | {"click": spaces.Discrete(2)})

    def new_users(self, count: int, rng: np.random.Generator) -> Arrays:
        mean, deviation = self._log_affinity[:, _pick(self.parameters.user_type_distribution, rng.random(count))]
        return {"affinity": rng.lognormal(mean, deviation)}

    def new_documents(self, shape: tuple[int, int], rng: np.random.Generator) -> Arrays:
        topic = _pick(self.parameters.topic_distribution, rng.random(shape, np.float32))
        mean, deviation = self._log_quality.take(topic, axis=1)
        return {"topic": topic, "quality": np.exp(mean + deviation * rng.standard_normal(shape, np.float32))}

    def respond(self, users: Arrays, shown: Arrays, rng: np.random.Generator) -> Outcome:
        logits = np.take_along_axis(users["affinity"], shown["topic"], 1) + shown["quality"]
        click = _choose(np.exp(logits), np.exp(self.parameters.no_click_mass), rng)
        response = {"click": click, "quality": shown["quality"], "cluster_id": shown["topic"]}
        return Outcome(response, click.any(1) * 1.0, np.zeros(len(click), bool))

    def observe_documents(self, documents: Arrays) -> Tree:
        return {"cluster_id": documents["topic"], "quality": documents["quality"].astype(np.float32, copy=False)}


class LongTermSatisfaction(Scenario):
    """The first slot is always clicked. Clickbait engages more now, and lowers a hidden satisfaction."""

    parameters_class = LongTermSatisfactionParameters

    def parts(self) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
        response = spaces.Dict({"click": spaces.Discrete(2), "engagement": _number(0, 100)})
        return _number(0, np.inf, (0,)), _number(0, 1, (1,)), response

    def new_users(self, count: int, rng: np.random.Generator) -> Arrays:
        reach = 5 / (10 - 10 * self.parameters.memory_discount)  # this form rounds to exactly 5 / 3 at the default
        return {"exposure": rng.uniform(-reach, reach, count), "budget": np.full(count, self.parameters.time_budget)}

    def new_documents(self, shape: tuple[int, int], rng: np.random.Generator) -> Arrays:
        return {"clickbait": rng.random(shape, np.float32)}

    def respond(self, users: Arrays, shown: Arrays, rng: np.random.Generator) -> Outcome:
        from scipy.special import expit  # slow to import

        p, clickbait, exposure = self.parameters, shown["clickbait"][:, 0], users["exposure"]
        mean = (p.kale_mean + (p.choc_mean - p.kale_mean) * clickbait) * expit(p.sensitivity * exposure)
        deviation = p.kale_stddev + (p.choc_stddev - p.kale_stddev) * clickbait
        reward = np.exp(mean + deviation * rng.standard_normal(len(exposure)))
        innovation = p.innovation_stddev * rng.standard_normal(len(exposure))
        exposure[:] = p.memory_discount * exposure - 2 * (clickbait - 0.5) + innovation
        users["budget"] -= 1
        click, engagement = np.zeros(shown["clickbait"].shape, bool), np.zeros(shown["clickbait"].shape)
        click[:, 0], engagement[:, 0] = True, np.minimum(reward, 100)
        return Outcome({"click": click, "engagement": engagement}, reward, users["budget"] <= 0)

    def observe_documents(self, documents: Arrays) -> Tree:
        return documents["clickbait"].astype(np.float32, copy=False)[..., None]


SCENARIOS: dict[str, type[Scenario]] = {
    "interest_evolution": InterestEvolution,
    "interest_exploration": InterestExploration,
    "long_term_satisfaction": LongTermSatisfaction,
}
