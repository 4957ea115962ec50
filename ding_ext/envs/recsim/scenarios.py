"""The rules of RecSim's three scenarios, for many users at once.

Users and documents are dicts of arrays: [N, ...] and [N, candidates]. `respond` uses its random numbers in the order
in which Google's simulator does, so that the two can be compared exactly.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.trees import Tree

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


class Scenario(ABC):
    topics: ClassVar[int]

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

    topics = 20
    _QUALITY = np.concatenate([np.linspace(-3, 0, 14), np.linspace(0, 3, 6)])  # each topic's mean
    _ONE_HOT = np.eye(topics, dtype=np.float32)

    def parts(self) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
        response = {"click": spaces.Discrete(2), "liked": spaces.Discrete(2), "cluster_id": spaces.Discrete(20)}
        response |= {"watch_time": _number(0, 100), "quality": _number(-100, 100)}
        return _number(-1, 1, (self.topics,)), _number(-1, 1, (self.topics,)), spaces.Dict(response)

    def new_users(self, count: int, rng: np.random.Generator) -> Arrays:
        return {"interests": rng.uniform(-1, 1, (count, self.topics)), "budget": np.full(count, 200.0)}

    def new_documents(self, shape: tuple[int, int], rng: np.random.Generator) -> Arrays:
        topic = rng.integers(self.topics, size=shape)
        return {"topic": topic, "quality": self._QUALITY[topic] + 0.1 * rng.standard_normal(shape, np.float32)}

    def respond(self, users: Arrays, shown: Arrays, rng: np.random.Generator) -> Outcome:
        interests, budget, topic = users["interests"], users["budget"], shown["topic"]
        click = _choose(np.take_along_axis(interests, topic, 1) + 1, 2.0, rng)
        user, slot = click.nonzero()
        reward, cost = np.zeros(len(budget)), np.full(len(budget), 0.5)
        reward[user] = np.minimum(budget[user], 4.0)
        cost[user] = reward[user] * (1 - 0.9 / 3.4 * shown["quality"][user, slot])
        budget -= cost

        x = interests[user, topic[user, slot]]
        direction = np.where(rng.random(len(user)) < (x + 1) / 2, 1, -1)
        interests[user, topic[user, slot]] = (x + direction * 0.3 * (1 - abs(x)) * (1 - x)).clip(-1, 1)
        response = {"click": click, "liked": np.zeros_like(topic), "cluster_id": topic}
        response |= {"watch_time": click * reward[:, None], "quality": shown["quality"]}
        return Outcome(response, reward, budget <= 0)

    def observe_documents(self, documents: Arrays) -> Tree:
        return self._ONE_HOT.take(documents["topic"], axis=0)

    def observe_users(self, users: Arrays) -> np.ndarray:
        return users["interests"].astype(np.float32)


class InterestExploration(Scenario):
    """Each user is of one of two hidden types, and likes one of two topics more. A click pays 1."""

    topics = 2
    _LOG_AFFINITY = np.array([[0.1, 0.7], [0.7, 0.1]])  # by user type and topic
    _LOG_QUALITY = np.array([0.8, 0.2], np.float32)

    def parts(self) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
        document = {"quality": _number(0, np.inf), "cluster_id": spaces.Discrete(self.topics)}
        return _number(0, np.inf, (0,)), spaces.Dict(document), spaces.Dict(document | {"click": spaces.Discrete(2)})

    def new_users(self, count: int, rng: np.random.Generator) -> Arrays:
        return {"affinity": rng.lognormal(self._LOG_AFFINITY[(rng.random(count) >= 0.3) * 1], 0.1)}

    def new_documents(self, shape: tuple[int, int], rng: np.random.Generator) -> Arrays:
        topic = (rng.random(shape, np.float32) >= 0.2).astype(np.int64)
        log_quality = self._LOG_QUALITY.take(topic) + np.float32(0.1) * rng.standard_normal(shape, np.float32)
        return {"topic": topic, "quality": np.exp(log_quality)}

    def respond(self, users: Arrays, shown: Arrays, rng: np.random.Generator) -> Outcome:
        logits = np.take_along_axis(users["affinity"], shown["topic"], 1) + shown["quality"]
        click = _choose(np.exp(logits), np.exp(5.0), rng)
        response = {"click": click, "quality": shown["quality"], "cluster_id": shown["topic"]}
        return Outcome(response, click.any(1) * 1.0, np.zeros(len(click), bool))

    def observe_documents(self, documents: Arrays) -> Tree:
        return {"cluster_id": documents["topic"], "quality": documents["quality"].astype(np.float32, copy=False)}


class LongTermSatisfaction(Scenario):
    """The first slot is always clicked. Clickbait engages more now, and lowers a hidden satisfaction."""

    topics = 1

    def parts(self) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
        response = spaces.Dict({"click": spaces.Discrete(2), "engagement": _number(0, 100)})
        return _number(0, np.inf, (0,)), _number(0, 1, (1,)), response

    def new_users(self, count: int, rng: np.random.Generator) -> Arrays:
        return {"exposure": rng.uniform(-5 / 3, 5 / 3, count), "budget": np.full(count, 60)}

    def new_documents(self, shape: tuple[int, int], rng: np.random.Generator) -> Arrays:
        return {"clickbait": rng.random(shape, np.float32)}

    def respond(self, users: Arrays, shown: Arrays, rng: np.random.Generator) -> Outcome:
        clickbait, exposure = shown["clickbait"][:, 0], users["exposure"]
        satisfaction = 1 / (1 + np.exp(-0.01 * exposure))
        reward = np.exp((4 + clickbait) * satisfaction + rng.standard_normal(len(exposure)))
        exposure[:] = 0.7 * exposure - 2 * (clickbait - 0.5) + 0.05 * rng.standard_normal(len(exposure))
        users["budget"] -= 1
        click, engagement = np.zeros(shown["clickbait"].shape, bool), np.zeros(shown["clickbait"].shape)
        click[:, 0], engagement[:, 0] = True, np.minimum(reward, 100)
        return Outcome({"click": click, "engagement": engagement}, reward, users["budget"] <= 0)

    def observe_documents(self, documents: Arrays) -> Tree:
        return documents["clickbait"].astype(np.float32, copy=False)[..., None]


SCENARIOS: dict[str, Scenario] = {
    "interest_evolution": InterestEvolution(),
    "interest_exploration": InterestExploration(),
    "long_term_satisfaction": LongTermSatisfaction(),
}
