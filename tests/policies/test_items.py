"""A policy over items, from training to `act`, `compare` and ONNX."""

import numpy as np
import pytest
from gym import spaces as gym_spaces
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import ding_ext
from ding_ext import ConfigError, RunError
from ding_ext.core.items import find_items
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.trees import leaves
from ding_ext.policies.item_ppo import ItemPPOPolicy, ItemPPOSettings
from tests.envs.scripted import Scripted, exported, trained
from tests.policies.test_nested_spaces import inputs_of

ITEMS = {"type": "item_ppo", "learn": {"epoch_per_collect": 1}, "model": {"init_scale": 30}}
ENVS, COUNT = 64, 8


def rows(count):
    return spaces.Box(0, 1, (count, 2))


def shop(count):
    """Two parts of the observation are by item and one is common. Each item has three actions."""
    observations = spaces.Dict(rows=rows(count), kind=spaces.MultiDiscrete([3] * count), day=spaces.Discrete(7))
    actions = spaces.Dict(
        order=spaces.MultiDiscrete([5] * count),
        price=spaces.Box(0.1, 0.7, (count,), np.float64),
        show=spaces.MultiBinary(count),
    )
    return observations, actions


def assert_exported(model, policy, space, obs, **more):
    found, action = model(inputs_of(space, [obs]) | more), policy.act(obs, *more.values())
    for output, part in zip(found.values(), leaves(action), strict=True):
        assert output.dtype == part.dtype
        np.testing.assert_allclose(output[0], part, atol=1e-4)


@pytest.mark.slow
def test_it_serves_any_number_of_items_in_any_order():
    policy = trained(lambda: Scripted(*shop(4)), ITEMS)
    model = exported()
    for count in 1, 4, 300:
        observations, actions = shop(count)
        obs = observations.sample()
        action, backwards = policy.act(obs), policy.act(obs | {key: obs[key][::-1] for key in ("rows", "kind")})
        assert action in actions
        for key, part in action.items():
            np.testing.assert_allclose(backwards[key][::-1], part, atol=1e-5)
        assert_exported(model, policy, observations, obs)
    assert len(set(action["order"])) > 1

    def larger():
        return Scripted(*shop(9))

    def other():
        return Scripted(shop(9)[0], spaces.MultiDiscrete([5] * 9))

    assert ding_ext.compare(["random", "r"], env=larger, episodes=2).results[1].mean > 0
    assert ding_ext.evaluate("r", {"env": larger}, episodes=2).eval_return_mean > 0
    with pytest.raises(ConfigError, match="trained on other spaces"):
        ding_ext.compare(["random", "r"], env=other, episodes=2)


@pytest.mark.slow
def test_each_item_obeys_its_part_of_a_mask():
    def draw(rng, count=4):
        return {"order": tuple(np.eye(5, dtype=bool)[rng.integers(5, size=count)]), "show": rng.random(count) < 0.5}

    def obeys(mask, action):
        return np.array_equal(np.argmax(mask["order"], 1), action["order"]) and (action["show"] <= mask["show"]).all()

    def reward(env, action):
        assert obeys(env.mask, action)
        return 0

    policy = trained(lambda: Scripted(*shop(4), None, reward, draw), ITEMS)
    observations, mask = shop(50)[0], draw(np.random.default_rng(0), 50)
    obs, flat = observations.sample(), np.int8(np.r_[np.ravel(mask["order"]), mask["show"]])
    assert obeys(mask, policy.act(obs, mask))
    assert_exported(exported(), policy, observations, obs, action_mask=flat[None])


@pytest.mark.parametrize("actions", [spaces.MultiDiscrete([2, 9, 3]), spaces.Box(np.float32([0, 5, -9]), 9)])
def test_items_keep_to_bounds_of_their_own(actions):
    policy = trained(lambda: Scripted(rows(3), actions), ITEMS)  # whose steps check the actions
    assert_exported(exported(), policy, rows(3), rows(3).sample())
    with pytest.raises(ValueError, match=r"has the shape \(4, 2\)"):
        policy.act(rows(4).sample())


JOB = spaces.Dict(size=spaces.Box(0, 1, (1,)), action_mask=spaces.MultiBinary(5))
JOBS = spaces.Dict(jobs=spaces.Sequence(JOB), crews=spaces.Sequence(spaces.Discrete(2)), day=spaces.Discrete(2))
PLANS = spaces.Sequence(spaces.Discrete(5, start=1))


def jobs(rng, count=None):
    sizes = rng.random((rng.integers(4) if count is None else count, 1), np.float32)
    listed = tuple({"size": size, "action_mask": np.int8(np.arange(5) != rng.integers(5))} for size in sizes)
    return {"jobs": listed, "crews": (1,) * rng.integers(6), "day": 0}


def are_legal(obs, action):
    return all(job["action_mask"][plan - 1] for job, plan in zip(obs["jobs"], action, strict=True))


def planning():
    def reward(env, action):
        assert are_legal(env.obs, action)
        return len(action)

    return Scripted(JOBS, PLANS, jobs, reward)


def first_legal(obs):
    return [1 + job["action_mask"].argmax() for job in obs["jobs"]]


@pytest.mark.slow
@pytest.mark.parametrize("recurrent", [False, True])
def test_a_list_gets_an_action_for_each_element(recurrent):
    trained(planning, ITEMS | {"model": {"recurrent": recurrent, "init_scale": 9}}, 24, act_on="jobs")
    ding_ext.train(None, {"max_env_step": 64}, "r", resume=True)
    policy, model, rng = ding_ext.load_policy("r"), exported(), np.random.default_rng(0)
    for count in 3, 0, 40:
        obs, state = jobs(rng, count), {"state": np.zeros((1, count, 8), np.float32)} if recurrent else {}
        policy.reset()
        action = policy.act(obs)
        assert action in PLANS
        assert are_legal(obs, action)
        assert model(inputs_of(JOBS, [obs]) | state)["action"].tolist() == [list(action)]


@pytest.mark.slow
@pytest.mark.parametrize("make", [planning, lambda num_envs: SyncVectorEnv([planning] * num_envs)])
def test_auto_starts_from_a_rule_over_a_list(make):
    overrides = {"max_env_step": 200, "env.n_evaluator_episode": 4, "env.act_on": "jobs"}
    ding_ext.train(None, overrides | {"init_from": f"{__name__}:first_legal"}, "r", env=make)
    assert len({each.mean for each in ding_ext.compare([first_legal, "r", "random"], episodes=4).results}) == 1
    with pytest.raises(RunError, match=r"gave 9 actions for a list of \d elements"):
        ding_ext.compare([lambda obs: [1] * 9, "r"], episodes=4)


class Cued(Scripted):
    """Each item shows a sign once, and earns 1 for repeating it at the next step."""

    def __init__(self):
        super().__init__(spaces.Box(-1, 1, (6,)), spaces.MultiBinary(6), self.signs, length=2)

    def signs(self, rng):
        return np.float32(rng.choice([-1, 1], 6) * (self.steps == 0))

    def step(self, action):
        self.cue = self.obs if self.steps == 0 else self.cue
        parts = (self.steps == 1) * (action == (self.cue > 0))
        obs, _, *ends, _ = super().step(action)
        return obs, float(parts.sum()), *ends, {"item_rewards": parts}


@pytest.mark.slow
def test_each_item_has_a_memory_of_its_own():
    learning = {"learn": {"learning_rate": 0.02, "epoch_per_collect": 4}, "collect": {"n_sample": 32}}
    policy = trained(Cued, learning | {"type": "item_ppo", "model": {"recurrent": True}}, 800)
    model, cue = exported(), np.float32([1, -1, -1, 1, 1, 1, -1, 1, -1])
    policy.act(cue)
    state = model({"obs": cue[None], "state": np.zeros((1, 9, 8), np.float32)})["next_state"]
    assert policy.act(0 * cue).tolist() == (cue > 0).tolist()
    assert model({"obs": 0 * cue[None], "state": state})["action"].tolist() == [(cue > 0).tolist()]


class WithParts(Scripted):
    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"item_rewards": action[:3]}


def learned(outcome, steps=40, limits=None, **settings):
    """Each item sees one number and has a switch. Returns the policy, and the share that it turns on by that number."""
    task = Task(gym_spaces.Box(0, 1, (COUNT,)), gym_spaces.MultiBinary(COUNT), ENVS, limits=limits or {})
    learn = {"learning_rate": 0.02, "epoch_per_collect": 2, "batch_size": ENVS, "entropy_weight": 0.02}
    settings |= {"model": {"encoder_hidden_size_list": [16]}, "normalize_observations": True}
    rng = np.random.default_rng(0)
    policy = ItemPPOPolicy(task, ItemPPOSettings(learn=learn, collect={"n_sample": ENVS}, **settings), 0)
    for _ in range(steps):
        obs = rng.random((ENVS, COUNT), np.float32)
        action, extras = policy.compute_actions(obs)
        own, remainder = outcome(obs, action, rng)
        step = Transitions(obs, action, own.sum(1) + remainder, obs, np.zeros(ENVS), np.ones(ENVS, bool), {})
        policy.observe(step._replace(item_rewards=own, tracked={"use": action.sum(1)}), extras)
        policy.update()
    return policy, policy.for_evaluation(0).act(np.linspace(0, 1, 101)).mean()


def gain_above(threshold, obs, action):
    return action * (obs - threshold)


def independent(obs, action, rng):
    return gain_above(0.3, obs, action) + rng.normal(0, 0.3, obs.shape), 0


def competing(obs, action, rng):
    """A switch costs the others 0.4 in all."""
    return gain_above(0.3, obs, action) - 0.4 * (action.sum(1, keepdims=True) - action) / (COUNT - 1), 0


def with_a_remainder(obs, action, rng):
    return gain_above(0.3, obs, action), -0.4 * action.sum(1)


@pytest.mark.parametrize(
    ("outcome", "credit", "shared", "share_on"),
    [
        (independent, "auto", 0, 0.7),
        (competing, "auto", 1, 0.3),
        (competing, "own", 0, 0.7),
        (competing, "total", 1, 0.3),
        (with_a_remainder, "auto", 0, 0.3),
    ],
)
def test_an_item_answers_for_what_it_does_to_the_others(outcome, credit, shared, share_on):
    policy, found = learned(outcome, credit=credit)
    assert (policy.metrics()["shared_credit"], found) == pytest.approx((shared, share_on), abs=0.12)


def test_items_share_a_limit():
    assert learned(independent, 60, {"use": 0.25 * COUNT})[1] == pytest.approx(0.25, abs=0.12)


def test_an_item_sees_the_others():
    def above_the_mean(obs, action, rng):
        return gain_above(obs.mean(1, keepdims=True), obs, action), 0

    policy = learned(above_the_mean, 80)[0].for_evaluation(0)
    assert [policy.act([0.5] + [others] * 7)[0] for others in (0.2, 0.8)] == [1, 0]


def test_a_clone_acts_as_the_rule_for_each_item():
    task, rng = Task(gym_spaces.Box(0, 9, (5, 1)), gym_spaces.MultiDiscrete([7] * 5)), np.random.default_rng(0)
    model = {"encoder_hidden_size_list": [16, 16], "layer_norm": True}
    policy = ItemPPOPolicy(task, ItemPPOSettings(model=model, learn={"optimizer": "muon"}), 0)
    stock = rng.integers(10, size=(200, 5, 1))
    policy.take_demonstrations({"obs": stock, "action": np.maximum(6 - stock[..., 0], 0)})
    assert policy.for_evaluation(0).act(np.arange(10)[:, None]).tolist() == [6, 5, 4, 3, 2, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("observations", "actions", "paths"),
    [
        (gym_spaces.Box(0, 1, (5, 2)), gym_spaces.Box(0, 1, (5, 3)), [()]),
        (
            gym_spaces.Dict(a=gym_spaces.MultiBinary(5), b=gym_spaces.MultiBinary(4)),
            gym_spaces.MultiBinary(5),
            [("a",)],
        ),
        (gym_spaces.Box(0, 1, (5, 2)), gym_spaces.Box(0, 1, (2,)), None),
        (gym_spaces.Box(0, 1, (5, 2)), gym_spaces.Discrete(5), None),
        (gym_spaces.Box(0, 1, (5, 2)), gym_spaces.Tuple([gym_spaces.MultiBinary(5), gym_spaces.Discrete(2)]), None),
    ],
)
def test_items_lie_along_the_first_axis_of_every_action(observations, actions, paths):
    assert getattr(find_items(Task(observations, actions)), "paths", None) == paths


@pytest.mark.parametrize(
    ("make", "policy", "env", "message"),
    [
        (Scripted, ITEMS, {}, "a part for each of N items"),
        (planning, ITEMS, {}, "act_on=None must be the key of a Sequence.*It has jobs, crews"),
        (planning, {}, {"act_on": "jobs"}, "are a Sequence"),
        (
            lambda: Scripted(JOBS, PLANS, mask=lambda _: np.ones(5)),
            ITEMS,
            {"act_on": "jobs"},
            "its own key action_mask",
        ),
        (lambda: Scripted(JOBS), {}, {"act_on": "jobs"}, "needs a Sequence action"),
        (lambda: WithParts(rows(4), spaces.Box(0, 1, (4,))), ITEMS, {}, "one number for each of the 4 items"),
    ],
)
def test_what_does_not_fit_is_refused(make, policy, env, message):
    with pytest.raises((ConfigError, RunError), match=message):
        trained(make, policy, **env)
