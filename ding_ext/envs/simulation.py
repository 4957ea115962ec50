"""A model that calls its rule, as a Gymnasium env. The model runs in a greenlet, which waits at each decision."""

import contextlib
import copy
import datetime
import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from greenlet import getcurrent, greenlet
from gymnasium import spaces

from ding_ext.core.randomness import PrivateGlobals
from ding_ext.core.spaces import ACTION_MASK
from ding_ext.envs.info import NO_DECISION, SUCCESS_KEYS

_THROWS = 1000  # SimPy catches the exception that ends an abandoned episode, and other processes may decide meanwhile
_ASIDE = PrivateGlobals(0)  # what an abandoned episode draws must not change the next one


class Agent:
    """What a model calls in one episode."""

    def __init__(self) -> None:
        self.caller = getcurrent()  # of `reset` or `step`
        self.earned, self.info, self._time = 0.0, dict[str, Any](), None

    def decide(self, obs: Any, time: Any = None, action_mask: Any = None) -> Any:
        """The action for `obs`. `time` is the model's clock: a number in any unit, or a datetime."""
        if time is not None and self._time is not None:
            if time < self._time:
                raise ValueError(f"decide got time={time} after time={self._time}. Give the clock, not a duration.")
            elapsed = time - self._time
            self.info["duration"] = elapsed.total_seconds() if isinstance(elapsed, datetime.timedelta) else elapsed
        self._time = time
        if action_mask is not None:
            self.info[ACTION_MASK] = copy.deepcopy(action_mask)
        return self.caller.switch(getcurrent(), obs)

    def reward(self, amount: float = 0.0, **info: Any) -> None:
        """Adds to the step's reward, and each keyword to that key of its `info`. A success or a text is replaced."""
        self.earned += float(amount)
        for key, value in info.items():
            if key in SUCCESS_KEYS or isinstance(value, str):
                self.info[key] = value
            else:
                self.info[key] = self.info.get(key, 0) + (np.array(value) if type(value) in (list, tuple) else value)

    def take(self, ended: bool) -> tuple[float, dict[str, Any]]:
        """The reward and the info since the last call."""
        if ended and self._time is not None:
            self.info.setdefault("duration", 0.0)  # no decision follows
        taken, self.earned, self.info = (self.earned, self.info), 0.0, {}
        return taken


class SimulationEnv(gymnasium.Env):
    """`model(agent, rng)` plays one episode, in which it calls `agent.decide` and `agent.reward`.

    What it earns before its first decision counts with the first step. An episode without a decision has one step,
    which ignores its action and has `info["no_decision"]`.
    """

    _agent: Agent | None = None  # of the episode in progress
    _obs: Any = None
    _waiting: greenlet | None = None  # for an action. It is the episode's own, unless the model uses greenlets too

    def __init__(
        self,
        model: Callable[[Agent, np.random.Generator], object],
        observation_space: spaces.Space,
        action_space: spaces.Space,
    ) -> None:
        if inspect.isgeneratorfunction(model) or inspect.iscoroutinefunction(model):
            raise TypeError("The model must be a plain function that plays a whole episode, not one of its processes.")
        self.model, self.observation_space, self.action_space = model, observation_space, action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.close()
        super().reset(seed=seed)
        # A stream for each episode, so that one episode's actions do not change the next one's luck.
        rng = _Generator(np.random.PCG64(self.np_random.integers(2**63)))
        self._generators = rng.family = [rng]
        agent, self._episode = Agent(), greenlet(functools.partial(_play, self.model, rng))
        if self._run(agent, self._episode, agent):
            return self._obs, {ACTION_MASK: agent.info.pop(ACTION_MASK)} if ACTION_MASK in agent.info else {}
        self._obs, agent.info[NO_DECISION] = _any_observation(self.observation_space), True
        return self._obs, {NO_DECISION: True}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if (agent := self._agent) is None:
            raise gymnasium.error.ResetNeeded("No episode is in progress. Call reset() first.")
        if ended := self._waiting is None or not self._run(agent, self._waiting, action):
            self._agent, self._obs = None, _copied(self.observation_space, self._obs)
        reward, info = agent.take(ended)
        return self._obs, reward, ended, False, info

    def close(self) -> None:
        """Unwinds an episode in progress, so that its `finally` and `with` blocks end."""
        agent, waiting, self._agent, self._waiting = self._agent, self._waiting, None, None
        if agent is None or waiting is None:
            return
        with contextlib.suppress(Exception), _ASIDE:  # a model may not expect to be cut short
            agent.caller = self._episode.parent = getcurrent()
            for _ in range(_THROWS):
                asked = waiting.throw()
                if self._episode.dead:
                    break
                waiting = asked[0]

    __del__ = close

    def _run(self, agent: Agent, waiting: greenlet, given: Any) -> bool:
        """Runs the model until it needs a decision, and says whether it does."""
        self._agent = self._waiting = None  # a failure ends the episode
        if agent.caller is not getcurrent():
            agent.caller = self._episode.parent = getcurrent()
        asked, self._agent = waiting.switch(given), agent
        if not self._episode.dead:
            self._waiting, self._obs = asked[0], _copied(self.observation_space, asked[1])
        return self._waiting is not None


class _Generator(np.random.Generator):
    """It lists those that it spawns, so that a run can reseed them in mid-episode."""

    family: list["_Generator"]

    def spawn(self, n_children: int) -> list[Any]:
        children: list[Any] = super().spawn(n_children)
        for child in children:
            child.family = self.family
        self.family += children
        return children


def _play(model: Callable[..., object], rng: np.random.Generator, agent: Agent) -> None:
    try:
        model(agent, rng)
    except Exception as error:
        vars(error)["model_traceback"] = traceback.format_exc()  # for `describe`
        raise


def _copied(space: spaces.Space, obs: Any) -> Any:
    """The model may go on to change what it showed."""
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return np.array(obs, space.dtype)
    if isinstance(space, spaces.Dict):
        return {key: _copied(space[key], part) for key, part in obs.items() if key in space.spaces}
    return copy.deepcopy(obs)


def _any_observation(space: spaces.Space) -> Any:
    space = copy.deepcopy(space)
    space.seed(0)
    obs = space.sample()
    if isinstance(obs, dict) and ACTION_MASK in obs:
        obs[ACTION_MASK] = np.ones_like(obs[ACTION_MASK])
    return obs
