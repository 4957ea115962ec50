import gymnasium
import numpy as np
import pytest
import torch
from gym import spaces

import ding_ext
from ding_ext import ConfigError
from ding_ext.core.encoding import Encoder
from ding_ext.policies.curiosity import CATALOG, Curiosity
from ding_ext.sources import resolve
from tests.toys import TINY, metrics, same_weights, toy_config, weights

RECURRENT = {"policy.type": "batched_ppo", "policy.model.recurrent": True}


def test_the_sequence_pass_equals_stepping_with_resets():
    policy, rng = resolve("bitflip", TINY | RECURRENT).make_policy(), np.random.default_rng(0)
    obs, state = torch.tensor(rng.random((3, 7, 12))).float(), torch.tensor(rng.random((3, 16))).float()
    done = torch.tensor(rng.random((3, 7)) < 0.3)
    unrolled = policy._model.actor.module.unroll(obs.flatten(0, 1), state, done).unflatten(0, (3, 7))
    for t in range(7):
        output, state = policy._model.actor(obs[:, t], state)
        torch.testing.assert_close(unrolled[:, t], output, atol=1e-7, rtol=1e-5)
        state = state * ~done[:, t, None]


def test_an_update_first_sees_the_likelihoods_with_which_it_acted():
    loop = resolve(
        "bitflip", TINY | RECURRENT | {"policy.collect.n_sample": 80, "policy.model.init_scale": 9}
    ).make_trainer()
    policy, gaps = loop.policy, []

    def compare(batch):
        output = policy._model.actor.module.unroll(batch["obs"], batch["state"], batch["done"])
        gaps.append(
            (policy._distribution.score(output[:, :-1], batch["action"], None)[0] - batch["log_prob"]).abs().max()
        )
        return {}

    policy.gradient_step = compare
    loop.start(None)
    loop.run(lambda: loop.env_steps < 160, None)
    assert max(gaps) < 1e-4


class Recall(gymnasium.Env):
    """Shows a sign, and three steps later pays for repeating it."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, continuous=False):
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,)) if continuous else gymnasium.spaces.MultiBinary(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.steps = self.np_random.choice([-1, 1]), 0
        return [self.sign], {}

    def step(self, action):
        self.steps += 1
        return [0], float(self.steps == 3 and (action[0] > 0) == (self.sign > 0)), self.steps == 3, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
def test_memory_is_learned_and_exported(continuous):
    overrides = {"max_env_step": 8000, "env.n_evaluator_episode": 100, "env.kwargs.continuous": continuous}
    remembering = overrides | {"policy.model.recurrent": True}
    assert ding_ext.train(None, remembering, "r", env=Recall).eval_return_mean == 1
    assert ding_ext.export("r", "p.onnx") == {"inputs": ["obs", "state"], "outputs": ["action", "next_state"]}


@pytest.mark.parametrize("config", ["bitflip", "pendulum_td3"])
def test_other_learners_refuse_memory_and_name_the_alternative(config):
    with pytest.raises(ConfigError, match="frame stacking"):
        resolve(config, {"policy.model.recurrent": True}).make_policy()


def bonus_named(name, space, **settings):
    params = CATALOG.resolve({"path": name, **settings})
    return CATALOG.find(name)(params, Encoder(space), 1, np.random.default_rng(0))


def test_only_a_first_visit_within_the_episode_is_novel():
    bonus, rows = bonus_named("episodic", spaces.Discrete(3)), np.eye(3, dtype=np.float32)[:, None]
    walk = [(0, 1, False), (1, 0, False), (0, 1, False), (1, 2, True), (0, 1, False)]
    found = [bonus.novelty(rows[start], rows[end], np.array([done])).item() for start, end, done in walk]
    assert found == pytest.approx([1, 0, 0, 1, 2**-0.5])  # the last is the second episode to reach that observation


def test_neighbouring_whole_numbers_are_different_observations():
    space = spaces.Box(0, 255, (1,), np.uint8)
    rows = Encoder(space)(np.arange(256)[:, None])
    bonus = bonus_named("episodic", space)
    assert all(bonus.novelty(rows[:1], row[None], np.zeros(1, bool)) for row in rows[1:])


def test_rnd_tires_of_what_it_sees_and_its_bonus_averages_its_weight():
    bonus = bonus_named("rnd", spaces.Discrete(3), batch_size=1, weight=0.25)
    rows, done = np.eye(3, dtype=np.float32)[:, None], np.zeros(1, bool)
    assert bonus.bonus(rows[0], rows[0], done) == pytest.approx([0.25])
    for _ in range(100):
        familiar = bonus.bonus(rows[0], rows[0], done)
    assert bonus.bonus(rows[0], rows[1], done) > 20 * familiar


class LovesZero(Curiosity):
    """A user's own, in huge units: it is drawn to the observation 0."""

    def novelty(self, obs, next_obs, done):
        return 1e9 * next_obs[:, 0]


class Mirror(gymnasium.Env):
    """Shows the last action, and pays a little for action 1."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 1, {}

    def step(self, action):
        return action, 0.001 * action, True, False, {}


@pytest.mark.parametrize("learner", ["batched_dqn", "batched_ppo"])
@pytest.mark.parametrize(("weight", "earned"), [(0.1, 0.001), (50, 0)])
def test_a_bonus_steers_by_its_weight_whatever_the_units_and_is_never_reported(learner, weight, earned):
    curiosity = {"path": f"{__name__}:LovesZero", "weight": weight}
    policy = {"type": learner, "curiosity": curiosity, "discount_factor": 0.9, "normalize_rewards": True}
    policy |= {"model": {"encoder_hidden_size_list": []}, "learn": {"learning_rate": 0.1}, "collect": {"n_sample": 64}}
    result = ding_ext.train(
        toy_config({"type": "gymnasium", "env_id": f"{__name__}:Mirror"}, policy, 256), output_dir="r"
    )
    assert result.eval_return_mean == pytest.approx(earned)
    assert metrics("r")[0]["train_return_mean"] < 0.001 < metrics("r")[0]["curiosity"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        RECURRENT | {"policy.curiosity": "episodic", "policy.learn.weight_averaging": 0.1},
        {"policy.curiosity": "rnd", "policy.curiosity.batch_size": 24, "policy.nstep": 2, "policy.her.candidates": 3},
        {"policy.normalize_observations": True, "policy.normalize_rewards": True, "policy.exploration.max_hold": 9},
        {"policy.explore_until_rewarded": True, "policy.learn.weight_averaging": 0.1, "policy.action_gap": 0.5},
    ],
)
def test_they_resume_bit_for_bit(overrides):
    ding_ext.train("bitflip", TINY | overrides, "whole")
    ding_ext.train("bitflip", TINY | overrides | {"max_env_step": 200}, "halves")
    ding_ext.train(overrides={"max_env_step": 400}, output_dir="halves", resume=True)
    assert same_weights(weights("whole"), weights("halves"))
