"""DI-engine's env contract, written once for all our envs."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from ding.envs import BaseEnv, BaseEnvTimestep
from gym import spaces

from ding_ext.core.actions import ActionScale
from ding_ext.core.conversion import fit, without_huge_bounds
from ding_ext.core.encoding import Encoder
from ding_ext.core.protocols import Goal, Interface
from ding_ext.core.randomness import draw_seed
from ding_ext.core.settings import Fact, Settings
from ding_ext.core.spaces import action_mask
from ding_ext.core.trees import Tree, tree_map
from ding_ext.settings.run import ForDIEngine, loop_keys

T = TypeVar("T")
TaskName = Annotated[T, Fact.NAMES_TASK]
OfOneTask = Annotated[T, Fact.OF_ONE_TASK]
TRUNCATED = "TimeLimit.truncated"


class EnvSettings(Settings):
    section = "env."
    flatten_obs: ForDIEngine[bool] = False  # one float32 vector and no action mask, as DI-engine's models need
    rescale_actions: ForDIEngine[bool] = False  # take a bounded Box's actions in [-1, 1], as its policies give them


class Env(BaseEnv):
    """A subclass gives its settings, its spaces, `_reset` and `_step`. Seeding, returns and checks are done here.

    An env with a vectorised form also has `make_twin(num_envs)`, which returns a VectorEnv or None.
    """

    settings_class: ClassVar[type[EnvSettings]] = EnvSettings
    goal: Goal | None = None
    time_limit: Any = None  # steps after which an episode is truncated, if that is known
    reward_threshold: float | None = None  # the return at which its authors call it solved
    interface = Interface()
    reward_bounds = (-np.inf, np.inf)
    settings: Any  # of its settings_class

    def __init__(self, cfg: Mapping[str, Any] | None = None) -> None:
        own = {key: value for key, value in (cfg or {}).items() if key not in loop_keys()}  # DI-engine passes all
        self.settings = self.settings_class.parse(own, "env")
        self.rng, self._action_rng = np.random.default_rng(), np.random.default_rng()
        self.observation_space, self.action_space = self._build()
        self._declared_space = self.observation_space
        self.reward_space = spaces.Box(*self.reward_bounds, (1,), np.float32)
        self._flatten: Encoder | None = None
        if self.settings.flatten_obs:
            self.interface = self.interface._replace(bare=False)
            self._flatten, self.goal = Encoder(self.observation_space, rescale=False), None
            self.observation_space = spaces.Box(-np.inf, np.inf, (self._flatten.size,), np.float32)
        self._scale: ActionScale | None = None
        box = without_huge_bounds(self.action_space)
        if self.settings.rescale_actions and isinstance(box, spaces.Box) and box.dtype.kind == "f" and box.is_bounded():
            units = self.interface.action_space
            self.interface = self.interface._replace(action_space=box if units is None else units, rescaled=True)
            self._scale, self.action_space = ActionScale(box), spaces.Box(-1, 1, box.shape)
        self._return: float | None = None  # None between episodes
        self._latest: Tree = None

    @abstractmethod
    def _build(self) -> tuple[spaces.Space, spaces.Space]:
        """Sets up, and returns the observation and action spaces."""

    @abstractmethod
    def _reset(self) -> Tree: ...

    @abstractmethod
    def _step(self, action: Any) -> tuple[Tree, float, bool, dict[str, Any]]:
        """The observation, the reward, done, and info. A Discrete action arrives as a checked int."""

    def _reseed(self) -> None:
        """Passes a seed drawn from `rng` on to a wrapped library."""

    def seed(self, seed: int, dynamic_seed: bool = True) -> None:
        """Starts a reproducible stream of distinct episodes.

        DI-engine gives collectors and evaluators the same seeds and differs only in `dynamic_seed`, so that picks
        between two streams, and an evaluation never replays the training episodes.
        """
        self.rng, self._action_rng = np.random.default_rng([seed, bool(dynamic_seed)]).spawn(2)
        self.action_space.seed(draw_seed(self._action_rng))
        self._reseed()

    def reset(self) -> Tree:
        self._return = 0.0
        return self._present(self._reset())

    def step(self, action: Any) -> BaseEnvTimestep:
        if isinstance(self.action_space, spaces.Discrete):
            action = discrete_action(action, self.action_space)
        elif (scale := self._scale) is not None:
            action = scale.to_env(np.reshape(action, (1, -1)))[0].clip(scale.space.low, scale.space.high)
        if self._return is None:
            raise RuntimeError(f"{self!r} has no episode in progress. Call reset() first.")
        obs, reward, done, info = self._step(action)
        reward = float(reward)
        self._return += reward
        if done:
            info["eval_episode_return"], self._return = self._return, None
        return BaseEnvTimestep(self._present(obs), np.array([reward], np.float32), bool(done), info)

    def random_action(self) -> Any:
        """A legal action. A Discrete one has shape (1,), as DI-engine's collectors expect."""
        space = self.action_space
        if not isinstance(space, spaces.Discrete):
            return copy.deepcopy(space.sample())
        mask = action_mask(self._latest)
        return space.start + self._action_rng.choice(space.n if mask is None else np.flatnonzero(mask), size=1)

    def unreadable_but(self, ignore: Collection[str]) -> list[str]:
        """The keys of a wrapped env's observation that this one leaves out, but for those in `ignore`."""
        return []

    def enable_render(self) -> None:
        """Called before the first reset of an episode that becomes a video."""

    def close(self) -> None:
        self._return = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.settings})"

    def _present(self, obs: Tree) -> Tree:
        self._latest = obs = fit(self._declared_space, obs)
        if self._flatten is None:
            return obs
        return self._flatten(tree_map(lambda leaf: np.asarray(leaf)[None], obs))[0].astype(np.float32)


def discrete_action(action: Any, space: spaces.Discrete) -> int:
    """An action of shape () or (1,) as an int, if it is in the space."""
    if type(action) is int and space.start <= action < space.start + space.n:
        return action
    array = np.asarray(action)
    if array.size == 1 and array.dtype.kind in "iuf":
        value = array.item()
        if space.start <= value < space.start + space.n and value == int(value):
            return int(value)
    raise ValueError(f"The action {action!r} is out of range: it must be a whole number in {space}.")
