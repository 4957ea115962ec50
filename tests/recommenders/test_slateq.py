import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ding_ext
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.policies.parts.normalization import RunningMoments
from ding_ext.recommenders.slateq.features import SlateFeatures
from ding_ext.recommenders.slateq.selection import (
    SELECTIONS,
    document_scores,
    exact,
    greedy,
    slate_value,
    top_k,
    without_absent,
)
from ding_ext.recommenders.slateq.settings import SlateQSettings
from ding_ext.sources import resolve
from ding_ext.training.loop import Loop

SMALL = {"env.collector_env_num": 16, "env.n_evaluator_episode": 8, "policy.collect.n_sample": 64}


def problem(seed, candidates):
    rng = np.random.default_rng(seed)
    return rng.lognormal(0, 2, (8, candidates)), rng.normal(0, 3, (8, candidates)).round()


@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 7))
def test_exact_selection_matches_enumeration(seed, candidates, size):
    (weight, gain), size = problem(seed, candidates), min(size, candidates)
    every = [
        slate_value(weight, gain, np.tile(slate, (8, 1))) for slate in itertools.combinations(range(candidates), size)
    ]
    np.testing.assert_allclose(slate_value(weight, gain, exact(weight, gain, size)), np.max(every, 0))


def test_the_heuristics_follow_their_own_rules():
    weight, gain = np.array([[10.0, 1, 1]]), np.array([[2.0, 5, 4]])
    assert set(top_k(weight, gain, 2)[0]) == {0, 1}  # products 20, 5 and 4
    assert greedy(weight, gain, 2).tolist() == [[1, 2]]  # 5/2 beats 20/11, and then 9/3 beats 25/12


@pytest.mark.parametrize("select", SELECTIONS.values())
def test_the_top_scores_are_the_selected_slate(select):
    weight, gain = problem(0, 9)
    slate = select(weight, gain, 3)
    np.testing.assert_array_equal(np.sort(document_scores(weight, gain, slate).argsort(1)[:, -3:]), np.sort(slate))


def test_the_summary_of_responses_determines_the_hidden_budget():
    envs = ding_ext.make_env("recsim").make_twin(400)
    envs.reset(0)
    features, summary = SlateFeatures(envs.task.observation_space, SlateQSettings()), None
    for _ in range(20):
        summary = features.summary(envs.obs, summary)
        budget = envs._users["budget"].copy()
        envs.step(np.tile([0, 1], (400, 1)))
    fit = np.linalg.lstsq(summary.astype(float), budget, rcond=1e-7)[0]
    assert budget.std() > 5
    np.testing.assert_allclose(summary @ fit, budget, atol=0.01)


def test_running_moments_match_numpy():
    rows, scaler = np.random.default_rng(0).normal(5, 3, (100, 2)), RunningMoments(2)
    for part in np.split(rows, [7, 60]):
        scaler.add(part)
    np.testing.assert_allclose([scaler.mean, scaler.variance], [rows.mean(0), rows.var(0)])


@pytest.mark.parametrize("target", ["q_learning", "sarsa"])
def test_replay_holds_the_next_state_and_memory_ends_with_the_episode(target):
    plan = resolve("recsim_slateq", SMALL | {"policy.target": target, "env.max_episode_steps": 5})
    loop = Loop(plan.source.envs.batch(plan.task), plan.make_policy(), 0)
    loop.start(None)
    loop.run(lambda: loop.env_steps < 16 * 8, None)
    rows = {
        name: array[: 16 * 7].reshape(7, 16, *array.shape[1:])
        for name, array in loop.policy.source.replay.ring.columns.items()
    }
    np.testing.assert_array_equal(rows["next_state"][:4], rows["state"][1:5])
    assert rows["state"][:, 0, 20].tolist() == [1, 2, 3, 4, 5, 1, 2]  # the count of steps follows the 20 interests
    assert (rows["next_state"][4, :, 20] == 6).all()
    assert (rows["discount"] == 1).all()
    if target == "sarsa":
        np.testing.assert_array_equal(rows["next_documents"][:4], rows["shown"][1:5])
    else:
        assert rows["next_documents"].shape[2] == 10


@pytest.mark.parametrize(
    "overrides",
    [
        {"policy.exploration": "boltzmann", "policy.slate_selection": "greedy", "policy.target": "sarsa"},
        {"policy.slate_selection": "top_k", "env.scenario": "interest_exploration", "policy.history": False},
        {"env.scenario": "long_term_satisfaction"},
        {"policy.type": "random"},
    ],
)
def test_no_slate_repeats_a_document(overrides):
    plan = resolve("recsim_slateq", {"env.num_candidates": 4, "env.collector_env_num": 200} | overrides)
    envs, policy = plan.source.envs.batch(plan.task), plan.make_policy()
    envs.reset(0)
    for _ in range(5):
        slates, extras = policy.compute_actions(envs.obs)
        assert (np.diff(np.sort(slates)) > 0).all()
        policy.observe(envs.step(slates), extras)
        policy.update()


@pytest.mark.slow
def test_it_learns_the_choice_model_and_beats_the_myopic_baseline():
    budget = {"max_env_step": 120_000, "env.n_evaluator_episode": 128}
    far = ding_ext.train("recsim_slateq", budget)
    myopic = ding_ext.train("recsim_slateq", budget | {"policy.discount_factor": 0, "max_env_step": 50_000}, "myopic")
    assert myopic.eval_return_mean < 180 < 200 < far.eval_return_mean

    policy, envs = ding_ext.load_policy("myopic"), ding_ext.make_env("recsim", slate_size=3).make_twin(200)
    envs.reset(0)
    extras = policy.compute_actions(envs.obs)[1]
    odds = policy._assess(policy._q, extras["user"], extras["documents"])[0]
    true_odds = (np.einsum("bnt,bt->bn", extras["documents"], envs.obs["user"]) + 1) / 2
    assert np.corrcoef(odds.ravel(), true_odds.ravel())[0, 1] > 0.7


def auto(scenario, overrides):
    return resolve({"env": f"recsim/{scenario}"}, SMALL | {"policy.learn.batch_size": 32} | overrides)


def play(plan, steps):
    loop = plan.make_trainer()
    loop.start(None)
    loop.run(lambda: loop.env_steps < steps, None)
    return loop.policy


def test_the_click_history_sums_the_clicked_documents():
    envs = ding_ext.make_env("recsim", scenario="long_term_satisfaction").make_twin(1)
    envs.reset(0)
    features, memory = SlateFeatures(envs.task.observation_space, SlateQSettings(click_history=True)), None
    for first in 3.0, 5.0:  # the first slot is always clicked, and the second is a decoy
        memory = features.memory(features.summary(envs.obs, memory), np.float32([[[first], [99]]]))
        envs.step(np.array([[0, 1]]))
    assert features.summary(envs.obs, memory)[0, -2:] == pytest.approx([3 + 5, 0.8 * 3 + 5])
    overruled = envs.obs | {"shown": (np.float32([[7]]), np.float32([[99]]))}
    assert features.summary(overruled, memory)[0, -2:] == pytest.approx([3 + 7, 0.8 * 3 + 7])
    with pytest.raises(ConfigError, match="needs click_history=False"):
        auto("interest_evolution", {"policy.history": False})


def test_replay_agrees_with_the_memory_of_clicks():
    states = play(auto("long_term_satisfaction", {}), 16 * 6).source.replay.ring.columns
    np.testing.assert_array_equal(states["next_state"][: 16 * 4], states["state"][16 : 16 * 5])
    np.testing.assert_array_equal(states["next_state"][:16, -1], states["shown"][:16, 0, 0])


@pytest.mark.parametrize("select", SELECTIONS.values())
def test_an_absent_document_is_worse_than_any_harmful_one(select):
    weight, gain = without_absent(np.array([[1e9, 2, 1e-9, 1]]), np.array([[-1e6, 9, 9, -5]]), np.array([[1, 0, 0, 1]]))
    assert set(select(weight, gain, 2)[0]) == {0, 3}


def test_the_units_of_rewards_make_no_difference():
    def weights(unit):
        plan = auto("interest_exploration", {})
        envs, policy = plan.source.envs.batch(plan.task), plan.make_policy()
        envs.reset(0)
        for _ in range(20):
            slates, extras = policy.compute_actions(envs.obs)
            step = envs.step(slates)
            policy.observe(step._replace(reward=step.reward * unit), extras)
            policy.update()
        return policy.get_weights()["q.0.weight"]

    np.testing.assert_allclose(weights(1), weights(1024), atol=1e-6)


@pytest.mark.parametrize(
    ("scenario", "discount"), [("interest_evolution", 1), ("interest_exploration", pytest.approx(100 / 102))]
)
def test_auto_discounts_a_task_that_has_a_time_limit(scenario, discount):
    assert auto(scenario, {}).config["policy"]["discount_factor"] == discount


def test_no_discount_on_a_task_that_never_ends_is_refused():
    short = {"policy.discount_factor": 1, "env.max_episode_steps": 2}
    with pytest.raises(RunError, match="cut by a time limit"):
        play(auto("interest_exploration", short), 256)
    play(auto("long_term_satisfaction", short | {"env.parameters.time_budget": 2}), 256)


@pytest.mark.slow
def test_document_layers_learn_odds_that_peak_in_the_middle():
    def loss(layers):
        overrides = {"policy.document_hidden_size_list": layers, "env.slate_size": 1, "policy.discount_factor": 0}
        policy, rng = auto("long_term_satisfaction", overrides).make_policy(), np.random.default_rng(0)
        for _ in range(400):
            documents = rng.uniform(-1, 1, (10, 64, 1)).astype(np.float32)
            click = abs(documents[0, :, 0]) < 0.5
            obs = {"user": np.zeros((64, 0)), "doc": {str(index): row for index, row in enumerate(documents)}}
            before, after = (obs | {"response": ({"click": x, "engagement": 0 * x},)} for x in (0 * click, 1 * click))
            batch = {"obs": before, "next_obs": after, "action": np.zeros((64, 1), int), "reward": click * 1.0}
            losses = policy.learn_on_batch(batch | {"discount": np.zeros(64)})
        return losses["choice_loss"]

    assert loss([16]) < 0.2 < 0.6 < loss([])  # a line can do no better than log 2
