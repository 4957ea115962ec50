"""What PPO's options do, on steps that the tests make up."""

import numpy as np
import pytest
from gym import spaces

from ding_ext.core.protocols import Task, Transitions
from ding_ext.policies.parts.limits import Multipliers
from ding_ext.policies.ppo import PPOPolicy, PPOSettings

ENVS = 256
OBS = np.zeros((ENVS, 1), np.float32)


def linear_ppo(learn=None, limits=None, **settings):
    """Two actions, an observation that says nothing, and an update after every step."""
    task = Task(spaces.Box(-1, 1, (1,)), spaces.Discrete(2), ENVS, limits=limits or {})
    learn = {"learning_rate": 0.05, "epoch_per_collect": 1, "batch_size": ENVS} | (learn or {})
    settings = {"model": {"encoder_hidden_size_list": []}, "collect": {"n_sample": ENVS}} | settings
    return PPOPolicy(task, PPOSettings(learn=learn, **settings), 0)


def step_of(action, reward=0.0, ends=True, cut=False, **tracked):
    reward, ends, cut = (np.broadcast_to(each, ENVS) for each in (reward, ends, cut))
    return Transitions(OBS, action, np.float32(reward), OBS, np.float32(~ends), ends | cut, {}, tracked=tracked)


def play(policy, steps, outcome):
    """Returns the mean chance of action 1 over the later half of the steps."""
    chances = []
    for _ in range(steps):
        action, extras = policy.compute_actions(OBS)
        policy.observe(step_of(action, **outcome(action)), extras)
        policy.update()
        chances.append(np.exp(policy.compute_log_likelihoods([1], OBS[:1]).item()))
    return np.mean(chances[steps // 2 :])


def value_of(policy):
    return policy.get_weights()["critic.0.bias"].item()


def test_entropy_in_the_reward_favours_the_action_that_leads_to_more_decisions():
    # Action 0 ends the episode. Rewards are noise, so only the entropy of later decisions can tell the two apart.
    def chance_of_going_on(in_reward):
        rng, policy = np.random.default_rng(0), linear_ppo({"entropy_weight": 0.5, "entropy_in_reward": in_reward})
        return play(policy, 80, lambda action: {"reward": rng.normal(size=ENVS), "ends": action == 0})

    assert chance_of_going_on(False) == pytest.approx(0.5, abs=0.04)
    assert chance_of_going_on(True) > 0.6


@pytest.mark.parametrize(("discount_cuts", "value"), [(True, 1 / (1 - 0.8 * 0.75)), (False, 1 / (1 - 0.8))])
def test_discount_cuts_counts_a_time_limit_as_a_chance_of_ending(discount_cuts, value):
    policy = linear_ppo({"learning_rate": 0.2, "betas": (0.5, 0.999)}, discount_factor=0.8, discount_cuts=discount_cuts)
    play(policy, 100, lambda _: {"reward": 1, "ends": False, "cut": np.arange(ENVS) % 4 == 0})
    assert value_of(policy) == pytest.approx(value, abs=0.05)


@pytest.mark.parametrize(("anneal", "fade", "weight"), [(False, 2, 1), (True, 1, 0.5), (True, 2, 0.25)])
def test_the_entropy_bonus_fades_with_the_budget(anneal, fade, weight):
    # Action 1 earns 1 more, so the best policy with a bonus of `weight` has the log-odds 1 / weight.
    learn = {"entropy_weight": 1, "anneal": anneal, "entropy_fade": fade, "adv_norm": False, "learning_rate": 0.2}
    policy = linear_ppo(learn)
    policy.pace(0.5, overdue=False)
    chance = play(policy, 100, lambda action: {"reward": action})
    assert np.log(chance / (1 - chance)) == pytest.approx(1 / weight, rel=0.1)


@pytest.mark.parametrize(("bound", "low", "high"), [(0.3, 0.22, 0.32), (2, 0.95, 1)])
def test_a_limit_holds_back_the_action_that_uses_it_only_if_it_binds(bound, low, high):
    policy = linear_ppo(limits={"cost": bound})
    assert low < play(policy, 100, lambda action: {"reward": action, "cost": action}) < high


def test_a_multiplier_follows_the_use_of_whole_episodes_in_any_units():
    def after(*uses, bound):
        multipliers = Multipliers({"cost": bound}, ENVS)
        for index, use in enumerate(uses):
            multipliers.observe(step_of(None, ends=index == 1, cost=np.full(ENVS, use)))
            multipliers.update(annealing=1)
        return multipliers.values.item()

    start = after(bound=10)
    assert after(50, bound=10) == start  # no episode has ended
    assert after(4, 4, bound=10) < start < after(6, 6, bound=10) == pytest.approx(after(600, 600, bound=1000))


def test_in_its_warm_up_only_the_critic_learns():
    policy, actors = linear_ppo({"critic_warmup": 3}), []
    for _ in range(5):
        actors.append(policy.get_weights()["actor.0.bias"].tolist())
        before = value_of(policy)
        play(policy, 1, lambda action: {"reward": 5 + action})
        assert value_of(policy) > before
    assert [actor == actors[0] for actor in actors] == [True, True, True, True, False]


def test_a_clone_acts_as_its_demonstrations_also_by_its_average_weights():
    policy = linear_ppo({"weight_averaging": 0.01}, normalize_observations=True)
    obs = np.linspace(-1, 1, 100, dtype=np.float32)[:, None]
    policy.take_demonstrations({"obs": obs, "action": np.int64(obs[:, 0] > 0.5)})
    assert [policy.for_evaluation(0).act([x]) for x in (-1, 0.3, 0.7, 1)] == [0, 0, 1, 1]
