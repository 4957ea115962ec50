"""Every form of an env means the same: one contract, for single and vectorised envs in each autoreset mode."""

import contextlib
import dataclasses
import functools
import itertools
import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ding_ext.core.errors import EnvError
from ding_ext.core.imports import name_of
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.core.trees import take
from ding_ext.envs.factory import EnvFactory
from ding_ext.envs.gymnasium.registered import GymnasiumEnv
from ding_ext.envs.stepping import checked_reset, checked_step
from tests.envs.test_adapters import Strict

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
        over, cut = self.t >= self.length, self.length == 3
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

    action_space = spaces.Sequence(spaces.Discrete(2))
    observation_space = spaces.Dict(jobs=action_space)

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
        with contextlib.nullcontext() if not extra else pytest.raises(EnvError, match="for each of the"):
            assert envs.step(envs.obs["jobs"]).item_rewards.tolist() == [[1] * n + [0] * (4 - n) for n in counts]


@each(FORMS)
def test_a_step_without_a_mask_is_free_and_a_last_mask_is_the_episodes_own(form):
    def masks(env):
        return {} if env.t == 1 else {"action_mask": np.int8([env.t == 0, env.t != 0])}

    for step in played(form(lambda: Clock(masks))):
        for obs in step.obs, step.next_obs:
            assert obs["action_mask"].tolist() == {0: [1, 0], 1: [1, 1]}.get(obs["observation"][0], [0, 1])


class InPlace(Clock):
    """Gives the same array and the same list every time."""

    def __init__(self):
        self.obs, self.parts = np.zeros(2, np.float32), [0]
        super().__init__(lambda _: {"item_rewards": self.parts})

    def reset(self, **keywords):
        (self.obs[:], info), self.parts[0] = super().reset(**keywords), 0
        return self.obs, info

    def step(self, action):
        self.obs[:], *rest = super().step(action)
        self.parts[0] = self.t
        return self.obs, *rest


@each({name: form for name, form in FORMS.items() if name == "single" or name.endswith("Env-SAME_STEP")})
def test_a_reset_does_not_overwrite_the_last_step(form):
    assert all(step.next_obs[0] == step.item_rewards[0] == step.reward for step in played(form(InPlace)))


def gambler():
    """Draws from each kind of generator, in its reset too."""
    own, in_a_closure = np.random.default_rng(), np.random.default_rng()

    def draws(env):
        sources = np.random, random, env.np_random, env.own, in_a_closure, np.random.default_rng()
        return {"item_rewards": [*(source.random() for source in sources), torch.rand(()).item()]}

    env = Clock(draws)
    env.own = own
    return env


def unshared(make):
    return single(lambda num_envs: AsyncVectorEnv([make] * num_envs, shared_memory=False))


@each({name: form for name, form in FORMS.items() if "Native" not in name} | {"no shared memory": unshared})
def test_rows_differ_and_a_seed_gives_each_candidate_the_same_episodes(form):
    def draws(seed):
        with PrivateGlobals(seed):
            envs.reset(seed)
            steps = [envs.step(np.zeros(ROWS, int))]
            while not steps[-1].done.any():  # so the next reset finds a row that has just ended
                steps.append(envs.step(np.zeros(ROWS, int)))
        assert (steps[0].reward == 1).all()
        return steps[0].item_rewards

    factory = dataclasses.replace(form(gambler), seed=0)
    with contextlib.closing(factory.batch(factory.task(ROWS))) as envs:
        first, other, again = draws(1), draws(100), draws(1)
    assert (first == again).all()
    assert len(np.unique([first, other])) == 2 * first.size


class Unpaid(Clock):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 0.0, *rest


@pytest.mark.parametrize("env", [Clock, Unpaid])
@pytest.mark.parametrize("final_obs", [True, False])
@pytest.mark.parametrize(("declared", "real"), itertools.permutations(AutoresetMode, 2))
def test_a_wrong_autoreset_mode_is_refused(declared, real, final_obs, env):
    class Mistaken(Native):
        def __init__(self, num_envs):
            super().__init__([lambda: env(lambda _: {})] * num_envs, real)
            self.metadata = {"autoreset_mode": declared}

        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options=options if real is AutoresetMode.DISABLED else None)

        def step(self, actions):
            self.ended &= real is not AutoresetMode.DISABLED
            *results, info = super().step(actions)
            return *results, {
                "final_obs": info.get("final_obs", self.obs)
            } if final_obs and real is not AutoresetMode.DISABLED else {}

    with pytest.raises(EnvError, match=f"autoreset_mode is {declared.name}.* It does otherwise"):
        played(single(Mistaken), steps=40)


def test_a_wrapper_may_pay_for_a_restart():
    def make(num_envs):
        envs = SyncVectorEnv([lambda: Strict(spaces.Discrete(1))] * num_envs)
        return gymnasium.wrappers.vector.TransformReward(envs, lambda reward: reward + 1)

    assert {step.reward for step in played(single(make))} == {2}


@pytest.mark.parametrize("size", [2, 5])
def test_an_id_means_its_single_form(size, monkeypatch):
    def many(num_envs):
        return SyncVectorEnv([lambda: Strict(spaces.Box(0, 1, (size,)))] * num_envs)

    spec = EnvSpec("Both-v0", lambda: Strict(spaces.Box(0, 1, (2,))), vector_entry_point=many)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    factory = EnvFactory(GymnasiumEnv, {"env_id": spec.id})
    assert (played(factory)[0].obs.shape, factory.is_vectorised) == ((2,), size == 2)


def consuming(plan):
    cost = plan["queues"][0].pop()
    return Clock(lambda _: {"cost": cost})


def consuming_rows(num_envs, plan):
    env = consuming(plan)
    return SyncVectorEnv([lambda: Clock(env.info)] * num_envs)


@pytest.mark.parametrize(("make", "as_base_env"), [(consuming, False), (consuming, True), (consuming_rows, False)])
def test_a_constructor_may_consume_its_kwargs(make, as_base_env):
    factory = single(make, cfg={"kwargs": {"plan": {"queues": [[0, 12]]}}, "rescale_actions": as_base_env})
    assert {step.tracked["cost"] for step in played(factory, track=("cost",))} == {12}


@each({name: FORMS[name] for name in ("single", "SyncVectorEnv-DISABLED", "AsyncVectorEnv-NEXT_STEP")})
def test_a_time_limit_is_known(form):
    assert form(lambda: gymnasium.wrappers.TimeLimit(Strict(), 2)).task(1).time_limit == 2
