"""Dict and Tuple actions, and Sequence observations, from training to `act` and ONNX."""

import tempfile

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

import ding_ext
from ding_ext import ConfigError
from ding_ext.core.trees import leaves
from tests.envs.scripted import Scripted, exported, one_of, trained
from tests.toys import same_weights, weights

SHAPES = st.sampled_from([(), (1,), (2, 2)])
LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    st.builds(spaces.MultiDiscrete, st.just([2, 3]), st.just(np.int32), start=st.sampled_from([None, [-1, 2]])),
    st.builds(spaces.Box, st.just(1), st.sampled_from([3, 99]), SHAPES, st.sampled_from([np.uint8, np.int16])),
    st.builds(
        spaces.Box, st.just(-0.1), st.sampled_from([0.1, np.inf]), SHAPES, st.sampled_from([np.float32, np.float64])
    ),
)


def nests(parts):
    tuples = st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
    return tuples | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)


LISTS = st.builds(spaces.Sequence, LEAVES | nests(LEAVES), stack=st.booleans())
OBSERVATIONS = LISTS | nests(LISTS | LEAVES)
ACTIONS = nests(LEAVES | nests(LEAVES))
MATRIX_AND_PICTURE = spaces.Tuple([spaces.Box(0, 1, (2, 2)), spaces.Box(0, 255, (1, 8, 8), np.uint8)])


def parts_of(space):
    return space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)


def inputs_of(space, values, listed=False, path=()):
    """The ONNX inputs for a list of observations, or with `listed` for one observation's elements."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = [inputs_of(part, [x[key] for x in values], listed, (*path, key)) for key, part in parts_of(space)]
        return {name: array for part in parts for name, array in part.items()}
    if isinstance(space, spaces.Sequence):
        (value,) = values
        elements = spaces.flatten(space, value) if space.stack else value
        elements = [spaces.unflatten(space.feature_space, row) for row in elements] if space.stack else elements
        return inputs_of(space.feature_space, elements, True, path)
    name = ".".join(map(str, path if path and isinstance(path[0], str) else ("obs", *path)))
    array = np.array(values, space.dtype).reshape(len(values), *space.shape)
    return {name: array[None] if listed else array}


def assert_agree(model, policy, space, observations, memory=0):
    state = {"state": np.zeros((1, memory), np.float32)} if memory else {}
    policy.reset()
    for obs in observations:
        found = model(inputs_of(space, [obs]) | state)
        state = {"state": found.pop("next_state")} if memory else {}
        for output, part in zip(found.values(), leaves(policy.act(obs)), strict=True):
            assert (output.dtype, output.shape) == (np.asarray(part).dtype, (1, *np.shape(part)))
            np.testing.assert_allclose(output[0], part, atol=1e-4)


@pytest.mark.slow
@settings(max_examples=15, phases=[Phase.explicit, Phase.generate], suppress_health_check=list(HealthCheck))
@given(OBSERVATIONS, ACTIONS, st.booleans())
@example(spaces.Sequence(MATRIX_AND_PICTURE, stack=True), spaces.Tuple([spaces.Box(0, 1)]), False)
def test_every_action_lies_in_its_space_and_the_export_agrees(observations, actions, recurrent):
    with tempfile.TemporaryDirectory() as folder:
        policy = {"model": {"recurrent": recurrent}, "learn": {"epoch_per_collect": 1}}
        policy = trained(lambda: Scripted(observations, actions), policy, 16, f"{folder}/r")
        observations.seed(0)
        samples = [observations.sample() for _ in range(5)]
        assert all(policy.act(obs) in actions for obs in samples)
        assert_agree(exported(f"{folder}/r"), policy, observations, samples, 8 * recurrent)


OFFERS = spaces.Dict(offers=spaces.Sequence(spaces.Box(0, 1, (1,))), day=spaces.Discrete(2))
ORDER = spaces.Dict(offers=spaces.Discrete(6), amount=spaces.Box(0, 1, (1,)), rush=spaces.Discrete(2))
QUICK = {"learn": {"learning_rate": 0.01, "epoch_per_collect": 4}, "collect": {"n_sample": 128}}


def offers(*prices):
    return {"offers": tuple(np.float32([price]) for price in prices), "day": 0}


def up_to_three(rng):
    return offers(*rng.random(rng.integers(4)))


def price_of_choice(env, index):
    """Fails on an absent offer, unless there is none."""
    return env.obs["offers"][index].item() if env.obs["offers"] or index else 0


def test_order_does_not_matter_and_any_length_works():
    policy = trained(lambda: Scripted(OFFERS, spaces.Box(-1, 1, (1,)), up_to_three))
    long = np.linspace(0, 1, 40)
    assert policy.act(offers(*long)) == pytest.approx(policy.act(offers(*long[::-1])), abs=1e-6)
    lists = [offers(), offers(0.1), offers(0.9), offers(0.9, 0.9), offers(*long)]
    alone = [policy.act(obs).item() for obs in lists]
    assert len(set(alone)) == len(lists)
    together = policy.compute_actions({"offers": [obs["offers"] for obs in lists], "day": np.zeros(5, int)})[0]
    assert together.ravel() == pytest.approx(alone, abs=1e-6)  # the padding of the shorter ones counts for nothing
    assert_agree(exported(), policy, OFFERS, lists)


@pytest.mark.slow
def test_the_action_points_at_the_best_offer_wherever_it_stands():
    def make():
        return Scripted(OFFERS, spaces.Discrete(6), up_to_three, price_of_choice, length=1)

    policy = trained(make, QUICK, 768, choose_from="offers")
    lists = [offers(), offers(0.0), offers(0.9, 0.2), offers(0.2, 0.9), offers(0.1, 0.3, 0.2, 0.4, 0.1, 0.9)]
    assert [policy.act(obs) for obs in lists] == [0, 0, 0, 1, 5]
    assert_agree(exported(), policy, OFFERS, [*lists, offers(*np.linspace(0, 1, 9))])


def test_a_mask_and_absent_offers_both_hold():
    def make():
        return Scripted(OFFERS, ORDER, up_to_three, reward, lambda rng: {"rush": one_of(2)(rng)})

    def reward(env, action):
        assert env.mask["rush"][action["rush"]]
        return price_of_choice(env, action["offers"])

    policy = trained(make, choose_from="offers")
    for legal in 0, 1:
        action = policy.act(offers(0.5, 0.5), {"offers": np.arange(6) != 1 - legal, "rush": np.arange(2) == legal})
        assert (action["offers"], action["rush"]) == (legal, legal)


@pytest.mark.slow
def test_the_amount_depends_on_the_choice():
    """The observation says nothing, so only the choice that the mask forces can tell the amount."""

    def make():
        actions = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,))])
        return Scripted(spaces.Discrete(1), actions, None, reward, lambda rng: (one_of(2)(rng), None), length=1)

    def reward(env, action):
        return -abs(action[1].item() - [0.2, 0.8][action[0]])

    policy = trained(make, QUICK, 1536)
    amounts = [policy.act(0, (mask, None))[1].item() for mask in np.eye(2)]
    assert amounts == pytest.approx([0.2, 0.8], abs=0.15)


def test_a_recurrent_run_resumes_in_mid_rollout():
    def make():
        return Scripted(OFFERS, ORDER, up_to_three, lambda env, action: price_of_choice(env, action["offers"]))

    trained(make, {"model": {"recurrent": True}}, 24, choose_from="offers")
    before = weights("r")
    ding_ext.train(output_dir="r", resume=True)
    assert same_weights(weights("r"), before)
    assert ding_ext.train(None, {"max_env_step": 48}, "r", resume=True).env_steps == 48
    assert not same_weights(weights("r"), before)
    lists = [offers(0.3, 0.8), offers(), offers(0.5)]
    assert_agree(exported(), ding_ext.load_policy("r"), OFFERS, lists, memory=8)


@pytest.mark.slow
@pytest.mark.parametrize("mode", [None, AutoresetMode.SAME_STEP])
def test_auto_and_compare_take_hybrid_actions_that_point_at_offers(mode):
    def single():
        return Scripted(OFFERS, ORDER, up_to_three, lambda env, action: price_of_choice(env, action["offers"]))

    def first_offer(obs):
        assert obs in OFFERS
        return {"offers": 0, "amount": [0.5], "rush": 0}

    make = (lambda num_envs: SyncVectorEnv([single] * num_envs, autoreset_mode=mode)) if mode else single
    overrides = {"max_env_step": 64, "env.collector_env_num": 4, "env.n_evaluator_episode": 4}
    assert ding_ext.train(None, overrides | {"env.choose_from": "offers"}, "r", env=make).updates > 0
    results = ding_ext.compare([first_offer, "r", "random", first_offer], episodes=4).results
    assert results[3].mean == results[0].mean > 0


@pytest.mark.parametrize(
    ("observations", "actions", "policy", "env", "message"),
    [
        (OFFERS, spaces.Discrete(3), {}, {"choose_from": "day"}, "key of a Sequence.*It has offers"),
        (OFFERS, spaces.Box(0, 1), {}, {"choose_from": "offers"}, "needs one Discrete action"),
        (OFFERS, spaces.Discrete(3), {"type": "batched_dqn"}, {}, "batched_ppo"),
        (spaces.Dict(a=spaces.Sequence(OFFERS["offers"]), b=spaces.Discrete(2)), None, {}, {}, "ignore_obs=.a."),
        (spaces.Dict(map=spaces.Graph(spaces.Discrete(2), None), b=spaces.Discrete(2)), None, {}, {}, "'map'"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(observations, actions, policy, env, message):
    with pytest.raises(ConfigError, match=message):
        trained(lambda: Scripted(observations, actions), policy, **env)
