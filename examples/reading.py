"""A RecSim env of one's own: readers who click articles of the right depth. See docs/recommenders.md."""

import numpy as np
from gym import spaces
from recsim import document, user
from recsim.simulator import environment, recsim_gym

UNIT = spaces.Box(0, 1, (1,), np.float32)


class Article(document.AbstractDocument):
    def __init__(self, doc_id: int, depth: float) -> None:
        super().__init__(doc_id)
        self.depth = depth

    def create_observation(self) -> np.ndarray:
        return np.array([self.depth])

    @classmethod
    def observation_space(cls) -> spaces.Box:
        return UNIT


class Articles(document.AbstractDocumentSampler):
    count = 0

    def sample_document(self) -> Article:
        self.count += 1
        return self._doc_ctor(self.count, self._rng.random_sample())


class Reader(user.AbstractUserState):
    def __init__(self, taste: float) -> None:
        self.taste, self.visits = taste, 0

    def create_observation(self) -> np.ndarray:
        return np.array([self.taste])

    @staticmethod
    def observation_space() -> spaces.Box:
        return UNIT


class Readers(user.AbstractUserSampler):
    def sample_user(self) -> Reader:
        return self._user_ctor(self._rng.random_sample())


class Response(user.AbstractResponse):
    def __init__(self, clicked: bool) -> None:
        self.clicked = clicked

    def create_observation(self) -> dict[str, int]:
        return {"click": int(self.clicked)}

    @staticmethod
    def response_space() -> spaces.Dict:
        return spaces.Dict({"click": spaces.Discrete(2)})


class Reading(user.AbstractUserModel):
    """A reader likes articles that are neither deeper nor shallower than their taste."""

    def simulate_response(self, documents: list[Article]) -> list[Response]:
        odds = np.array([np.exp(1 - 10 * abs(d.depth - self._user_state.taste)) for d in documents] + [1])
        chosen = np.random.choice(len(odds), p=odds / odds.sum())  # noqa: NPY002, since a run seeds this generator
        return [Response(slot == chosen) for slot in range(len(documents))]

    def update_state(self, slate_documents: list[Article], responses: list[Response]) -> None:
        self._user_state.visits += 1

    def is_terminal(self) -> bool:
        return self._user_state.visits == 10


def make(num_candidates: int = 8, slate_size: int = 2) -> recsim_gym.RecSimGymEnv:
    readers = Reading(Response, Readers(Reader), slate_size)
    simulator = environment.Environment(readers, Articles(Article), num_candidates, slate_size)
    return recsim_gym.RecSimGymEnv(simulator, lambda responses: sum(r.clicked for r in responses))
