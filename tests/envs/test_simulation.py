"""A model that calls its rule, as an env."""

import contextlib
import datetime
import gc
import random
import sys
import weakref

import gymnasium
import numpy as np
import pytest
import simpy
from greenlet import greenlet
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import ding_ext
from ding_ext.cli import main
from ding_ext.envs.stepping import checked_reset, is_in_env
from tests.envs.scripted import config_of, trained
from tests.envs.test_forms import FORMS, each, played, single

BOX, TWO = spaces.Box(0, 9, (2,)), spaces.Discrete(2)


def env_of(model, observations=BOX, actions=TWO):
    return ding_ext.SimulationEnv(model, observations, actions)


def desks(agent, rng, log=None):
    """Two SimPy processes that decide at the same times, in one reused array."""
    clock, seen = simpy.Environment(), np.zeros(2)

    def desk(luck):
        try:
            while True:
                yield clock.timeout(2)
                seen[:] = clock.now, luck.random()
                agent.reward(agent.decide(seen, time=clock.now), served=1)
        finally:
            agent.reward(100 * random.random() if log is not None else 0)

    for luck in rng.spawn(2):
        clock.process(desk(luck))
    try:
        agent.reward(10, served=1)
        clock.run(until=5)
        agent.reward(20)
    finally:
        if log is not None:
            log.append("closed")


def seldom(agent, rng):
    """Pays 5 before any decision. Half of the episodes have one, which pays 1 for the one legal action."""
    agent.reward(5, cost=2)
    if rng.random() < 0.5:
        agent.reward(agent.decide([1, 1], action_mask=[False, True]))


@pytest.mark.filterwarnings("ignore:.*not having a spec")
@pytest.mark.parametrize("model", [desks, seldom, lambda agent, rng: None])
def test_it_passes_gymnasiums_check(model):
    check_env(env_of(model))


def test_rewards_times_and_keywords_go_to_their_steps():
    env = env_of(desks)
    assert env.reset(seed=0)[0][0] == 2
    steps = [env.step(action) for action in (1, 0, 1, 1)]
    assert [(obs[0], *rest) for obs, *rest in steps] == [
        (2, 10 + 1, False, False, {"served": 2, "duration": 0}),
        (4, 0, False, False, {"served": 1, "duration": 2}),
        (4, 1, False, False, {"served": 1, "duration": 0}),
        (4, 1 + 20, True, False, {"served": 1, "duration": 0}),
    ]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_dates_lists_and_a_success():
    def model(agent, rng):
        for day in 1, 2, 1:
            agent.decide([0, 0], time=datetime.datetime(2020, 1, day))
            agent.reward(1, item_rewards=[1, 0], is_success=True)
            agent.reward(2, item_rewards=[0, 2], is_success=True)

    env = env_of(model)
    env.reset()
    np.testing.assert_equal(env.step(0)[4], {"duration": 86_400, "item_rewards": [1, 2], "is_success": True})
    with pytest.raises(ValueError, match="Give the clock, not a duration"):
        env.step(0)


def test_an_episodes_luck_does_not_depend_on_the_actions_before_it():
    def second_start(action):
        env = env_of(lambda agent, rng: rng.random(agent.decide(rng.random(2))))
        env.reset(seed=0)
        env.step(action)
        return env.reset()[0].tolist()

    assert second_start(0) == second_start(1)


@pytest.mark.parametrize("end", ["reset", "close", "drop"])
def test_an_abandoned_episode_is_unwound_and_leaves_no_trace(end):
    log = []
    env = env_of(lambda agent, rng: desks(agent, rng, log))
    env.reset(seed=0)
    episode, before = weakref.ref(env._episode), random.getstate()
    if end != "drop":
        getattr(env, end)()
        assert log == ["closed"] and random.getstate() == before
    if end == "reset":
        assert env.step(0)[1] == 10
    del env
    assert log[0] == "closed" and episode() is None
    gc.collect()


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_a_model_that_catches_errors_or_fails_in_its_finally_is_unwound_too(caught):
    def model(agent, rng):
        try:
            for _ in range(5):
                with contextlib.suppress(caught):
                    agent.decide([0, 0])
        finally:
            raise ZeroDivisionError

    env = env_of(model)
    env.reset()
    first = env._episode
    env.reset()
    assert first.dead


def test_a_model_may_decide_in_a_greenlet_of_its_own():
    env = env_of(lambda agent, rng: greenlet(lambda: agent.reward(3 * agent.decide([0, 0]))).switch())
    env.reset()
    assert env.step(1)[1:3] == (3, True)


def test_a_process_is_no_model():
    with pytest.raises(TypeError, match="not one of its processes"):
        env_of(lambda agent, rng: (yield))


def test_a_model_that_hangs_is_seen_to_be_in_the_env():
    seen = []
    factory = single(lambda: env_of(lambda agent, rng: agent.decide([seen.append(is_in_env(sys._getframe())), 0])))
    with contextlib.closing(factory.batch(factory.task(1))) as envs, contextlib.suppress(ding_ext.RunError):
        checked_reset(envs, 0)
    assert seen[-1] and not seen[0]


def test_reseeding_in_mid_episode_reaches_spawned_generators():
    def second_observation(seed):
        factory = single(lambda: env_of(desks))
        with contextlib.closing(factory.batch(factory.task(1))) as envs:
            envs.reset(0)
            envs.reseed(seed)
            return envs.step(np.zeros(1, int)).next_obs[0, 1]

    assert second_observation(1) == second_observation(1) != second_observation(2)


@each({name: FORMS[name] for name in ("single", "subprocess", "SyncVectorEnv-SAME_STEP")})
def test_nothing_learns_from_an_episode_without_a_decision(form):
    steps = played(form(lambda: env_of(seldom)))
    assert 12 < len(steps) < 36
    assert all(step.obs["observation"].tolist() == [1, 1] for step in steps)


@pytest.mark.parametrize("learner", ["batched_ppo", "batched_dqn"])
def test_an_episode_without_a_decision_counts_in_an_evaluation(learner):
    trained(lambda: env_of(seldom), {"type": learner}, track="cost")
    result = ding_ext.evaluate("r", episodes=400)
    assert (result.eval_return_mean, result.eval_cost) == (pytest.approx(5.5, abs=0.1), 2)


def broken_env():
    def model(agent, rng):
        def repair():
            yield clock.timeout(1)
            agent.reward(agent.decide([0, 0]) / 0)

        clock = simpy.Environment()
        clock.run(clock.process(repair()))

    return env_of(model)


@pytest.mark.parametrize("manager", ["base", "subprocess"])
def test_an_error_shows_the_models_traceback(manager, capsys):
    arguments = ["--env", "tests.envs.test_simulation:broken_env", f"env_manager.type={manager}", "max_env_step=8"]
    assert main(["train", *arguments, "policy.type=random", "env.collector_env_num=2"]) == 1
    error = capsys.readouterr().err
    assert "in repair\n    agent.reward(agent.decide([0, 0]) / 0)" in error and "ZeroDivisionError" in error


def test_nested_actions_reach_the_model_and_a_run_resumes():
    actions = spaces.Dict(lane=spaces.Discrete(3), speed=spaces.Box(0, 1, (1,)))

    def model(agent, rng):
        for hour in range(3):
            assert agent.decide({"load": [hour, 0]}, time=hour) in actions

    config = config_of(lambda: env_of(model, spaces.Dict(load=BOX), actions))
    ding_ext.train(config, output_dir="r")
    assert ding_ext.train(config, {"max_env_step": 64}, output_dir="r", resume=True).env_steps == 64
