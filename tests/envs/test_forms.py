"""Every form of an env means the same: one contract, for single and vectorised envs in each autoreset mode."""

import contextlib
import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ding_ext.core.errors import EnvError
from ding_ext.core.imports import name_of
from ding_ext.core.trees import take
from ding_ext.envs.factory import EnvFactory
from ding_ext.envs.gymnasium.registered import GymnasiumEnv
from ding_ext.envs.stepping import checked_reset, checked_step

ROWS = 3


class Clock(gymnasium.Env):
    """Shows its step t and pays t. An episode has 2 to 4 steps, and one of 3 is truncated. `info(env)` is its info."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

    def __init__(self, info):
        self.info = info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.length = 0, int(self.np_random.integers(2, 5))
        return np.float32([self.t, self.length]), self.info(self)

    def step(self, action):
        self.t += 1
        over, cut = self.t == self.length, self.length == 3
        return np.float32([self.t, self.length]), self.t, over and not cut, over and cut, self.info(self)


class Native(VectorEnv):
    """Written by hand, as users' are: it reuses its arrays, and a row without a key holds rubbish."""

    def __init__(self, makers, autoreset_mode):
        self.rows, self.mode, self.num_envs = [make() for make in makers], autoreset_mode, len(makers)
        self.metadata = {"autoreset_mode": autoreset_mode}
        self.single_observation_space, self.single_action_space = Clock.observation_space, Clock.action_space
        self.obs, self.ended = np.zeros((self.num_envs, 2), np.float32), np.zeros(self.num_envs, bool)

    def reset(self, *, seed=None, options=None):
        infos = [{}] * self.num_envs
        for row in np.flatnonzero((options or {}).get("reset_mask", [True] * self.num_envs)):
            self.obs[row], infos[row] = self.rows[row].reset(seed=seed and seed + int(row))
            self.ended[row] = False
        return self.obs, self.gathered(infos)

    def step(self, actions):
        results, infos, finals, final_obs = np.zeros((3, self.num_envs)), [], [{}] * self.num_envs, self.obs.copy()
        for row, env in enumerate(self.rows):
            if self.ended[row]:
                (self.obs[row], info), self.ended[row] = env.reset(), False
            else:
                self.obs[row], results[0, row], results[1, row], results[2, row], info = env.step(actions[row])
                self.ended[row] = results[1:, row].any()
            if self.ended[row] and self.mode is AutoresetMode.SAME_STEP:
                final_obs[row], finals[row] = self.obs[row], info
                (self.obs[row], info), self.ended[row] = env.reset(), False
            infos.append(info)
        ended = results[1:].any(0)
        final = {"final_obs": final_obs, "final_info": self.gathered(finals), "_final_info": ended}
        same_step = self.mode is AutoresetMode.SAME_STEP and ended.any()
        return self.obs, results[0], *results[1:].astype(bool), self.gathered(infos) | (final if same_step else {})

    def gathered(self, infos):
        columns = {}
        for key in {key for info in infos for key in info}:
            rubbish = 0 * np.array(next(info[key] for info in infos if key in info)) if key == "action_mask" else 99
            columns[key] = [info.get(key, rubbish) for info in infos]
            columns[f"_{key}"] = np.array([key in info for info in infos])
        return columns


def single(make, **factory):
    return EnvFactory(GymnasiumEnv, {"env_id": name_of(make), "info_mask": True} | factory.pop("cfg", {}), **factory)


def vectorised(kind, mode, make):
    return single(lambda num_envs: kind([make] * num_envs, autoreset_mode=mode))


VECTORISED = {
    f"{kind.__name__}-{mode.name}": functools.partial(vectorised, kind, mode)
    for kind in (SyncVectorEnv, AsyncVectorEnv, Native)
    for mode in AutoresetMode
}
FORMS = {"single": single, "subprocess": functools.partial(single, subprocess=True), **VECTORISED}
AS_BASE_ENV = {"BaseEnv": functools.partial(single, cfg={"rescale_actions": True})}


def each(forms):
    return pytest.mark.parametrize("form", forms.values(), ids=list(forms))


def played(factory, steps=16, seed=1, track=()):
    """Each live row of each step."""
    with contextlib.closing(factory.batch(factory.task(ROWS)._replace(track=track))) as envs:
        checked_reset(envs, seed)
        batches = [checked_step(envs, np.zeros(ROWS, int)) for _ in range(steps)]
    return [
        batch._make(None if field is None else take(field, row) for field in batch)
        for batch in batches
        for row in np.flatnonzero(batch.live)
    ]


def awkward_info(env):
    """Each key comes only with some steps, and in differing types. What a reset gives is no step's."""
    if env.t == 0:
        return {"cost": 7, "broke": 1, "is_success": True, "duration": 7, "discount": 0, "item_rewards": [7, 7]}
    info = {"cost": 0.5 if env.t % 2 else 0, "item_rewards": np.array([env.t, 0.5] if env.t % 2 else [env.t, 0])}
    if env.t == 1:
        return info | {"broke": np.bool_(True), "duration": 2.5, "discount": 0.25, "is_success": None}
    if env.t == 2 and env.length != 3:
        return info | {"is_success": env.length == 4, "duration": 0, "discount": 1}
    return info | ({"discount": 0.5} if env.t > 2 else {})


@each(FORMS | AS_BASE_ENV)
def test_ends_and_info_mean_the_same(form):
    steps = played(form(lambda: Clock(awkward_info)), track=("cost", "broke"))
    for step in steps:
        t, length = step.next_obs
        assert (step.obs.tolist(), step.reward, step.done) == ([t - 1, length], t, t == length)
        terminated = t == length != 3
        assert step.discount == (0 if terminated else {1: 0.25, 2: 1, 3: 0.5}[t])
        assert (1 if step.duration is None else step.duration) == (2.5 if t == 1 else t != 2 or length == 3)
        assert (step.tracked["cost"], step.tracked.get("broke", 0)) == (0.5 * (t % 2), t == 1)
        assert step.item_rewards.tolist() == [t, 0.5 * (t % 2)]
        if step.done:
            assert step.episode.get("success", 0) == (length == 4)  # said at step 2
    assert {step.next_obs[1] for step in steps if step.done} == {2, 3, 4}


@each({name: FORMS[name] for name in ("single", "SyncVectorEnv-NEXT_STEP")} | AS_BASE_ENV)
@pytest.mark.parametrize(
    ("key", "value", "wanted"),
    [
        ("duration", -1, "finite and at least 0"),
        ("duration", np.nan, "finite and at least 0"),
        ("duration", np.inf, "finite and at least 0"),
        ("duration", np.ones(2), "one number"),
        ("discount", 15, "from 0 to 1"),
        ("item_rewards", [1, np.inf], "a flat list of finite numbers"),
        ("item_rewards", np.ones((2, 2)), "a flat list of finite numbers"),
        ("item_rewards", 1.0, "a flat list of finite numbers"),
    ],
)
def test_an_impossible_value_is_named(form, key, value, wanted):
    with pytest.raises(EnvError, match=rf"(?s)info\['{key}'\] is .*, and should be {wanted}"):
        played(form(lambda: Clock(lambda _: {key: value})))


class Queue(Clock):
    """Its list is as long as the episode, and grows by one at each step."""

    observation_space = spaces.Dict(jobs=spaces.Sequence(spaces.Discrete(2)))

    def reset(self, **keywords):
        return {"jobs": (0,) * int(super().reset(**keywords)[0].sum())}, {}

    def step(self, action):
        obs, *rest = super().step(action)
        return {"jobs": (0,) * int(obs.sum())}, *rest


@pytest.mark.parametrize(("act_on", "extra"), [("jobs", 0), ("jobs", 1), (None, 0)])
def test_item_rewards_are_padded_only_to_the_list_that_was_acted_on(act_on, extra):
    factory = single(lambda: Queue(lambda env: {"item_rewards": [1] * (env.length + env.t - 1 + extra)}))
    with contextlib.closing(factory.batch(factory.task(8)._replace(act_on=act_on))) as envs:
        envs.reset(0)
        counts = [jobs.count for jobs in envs.obs["jobs"]]
        with contextlib.nullcontext() if act_on and not extra else pytest.raises(EnvError, match="for each of the"):
            assert envs.step(np.zeros(8, int)).item_rewards.tolist() == [[1] * n + [0] * (4 - n) for n in counts]
