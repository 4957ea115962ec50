"""Each way to give a mask is obeyed in training, by the baseline, by `act` and by the export."""

from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from ding_ext.core.masks import flat_mask
from ding_ext.core.trees import leaves
from tests.envs.scripted import Scripted, exported, one_of, trained


def only_legal(space, mask):
    """The action that a mask leaves, by Gymnasium's own reading of it."""
    return np.concatenate([np.ravel(part) for part in leaves(space.sample(mask))]).tolist()


def obedient(env, action):
    taken = np.concatenate([np.ravel(part) for part in leaves(action)]).tolist()
    assert taken == only_legal(env.action_space, env.mask)
    return 0


def switches(rng):
    return rng.integers(2, size=3, dtype=np.int8)


def pair(rng):
    return one_of(2)(rng), one_of(3)(rng)


class WithMethod(Scripted):
    """sb3-contrib's convention: one flat list of bools."""

    def action_masks(self):
        return [bool(legal) for part in leaves(self.mask) for legal in part]

    def _draw(self):
        return super()._draw()[0], {}


NESTED = spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.Tuple([spaces.MultiBinary(3), spaces.Discrete(4)]))
CASES = {
    "method": (WithMethod, spaces.Discrete(4, start=2), one_of(4)),
    "method, MultiDiscrete": (WithMethod, spaces.MultiDiscrete([2, 3]), pair),
    "MultiBinary": (Scripted, spaces.MultiBinary(3), switches),
    "nested": (Scripted, NESTED, lambda rng: {"a": pair(rng), "b": (switches(rng), one_of(4)(rng))}),
}


@pytest.mark.parametrize("case", CASES)
def test_only_legal_actions_are_taken(case):
    cls, actions, draw = CASES[case]
    policy = trained(lambda: cls(actions=actions, mask=draw, reward=obedient))
    model, env = exported(), cls(actions=actions, mask=draw, reward=obedient)
    for seed in range(8):
        obs, info = env.reset(seed=seed)
        mask = info["action_mask"] if info else env.action_masks()
        obedient(env, policy.act(obs, action_mask=mask))
        flat = flat_mask(mask, policy.task.action_space).astype(np.int8)
        obedient(env, model({"observation": obs[None], "action_mask": flat[None]}))


@pytest.mark.parametrize(("case", "mode"), [*product(["method", "nested"], AutoresetMode)])
def test_a_vector_env_gets_only_legal_actions(case, mode):
    cls, actions, draw = CASES[case]

    def make(num_envs):
        return SyncVectorEnv([lambda: cls(actions=actions, mask=draw, reward=obedient)] * num_envs, autoreset_mode=mode)

    assert "action_mask" in trained(make).task.observation_space.spaces


@pytest.mark.slow
def test_envs_in_other_processes_are_asked_for_their_masks():
    def make(num_envs):
        return AsyncVectorEnv([lambda: WithMethod(mask=one_of(2), reward=obedient)] * num_envs)

    assert trained(make, collector_env_num=2).act([0, 0], [0, 1]) == 1


def test_a_tuple_mask_in_a_dict_observation():
    def observe(rng):
        return {"x": rng.integers(2), "action_mask": pair(rng)}

    def check(env, action):
        assert action.tolist() == only_legal(env.action_space, env.obs["action_mask"])
        return 0

    seen = spaces.Dict(x=spaces.Discrete(2), action_mask=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiBinary(3)]))
    policy = trained(lambda: Scripted(seen, spaces.MultiDiscrete([2, 3]), observe, check))
    assert policy.act({"x": 0, "action_mask": ([0, 1], [0, 0, 1])}).tolist() == [1, 2]
    assert policy.act({"x": 0}, action_mask=([1, 0], [0, 1, 0])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (np.int8([0, 1, 2]), [{0}, {1}, {0, 1}]),
        (np.array([False, True, True]), [{0}, {0, 1}, {0, 1}]),
    ],
    ids=["Gymnasium's", "may be on"],
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_free_switch_takes_both_values(mask, expected, nested):
    taken = []

    def note(env, action):
        taken.append(action["switches"] if nested else action)
        return 0

    actions = spaces.MultiBinary(3)
    if nested:  # beside a part with a mask of another dtype, and two without one
        others = {"amount": spaces.Box(0, 1), "choice": spaces.Discrete(2), "free": spaces.MultiBinary(2)}
        actions, mask = spaces.Dict(switches=actions, **others), {"switches": mask, "choice": np.int8([1, 1])}
    trained(lambda: Scripted(actions=actions, mask=lambda _: mask, reward=note))
    assert [set(column) for column in np.transpose(taken).tolist()] == expected


def test_a_wide_choice_that_starts_above_zero_obeys_its_mask_within_a_dict():
    actions = spaces.Dict(a=spaces.MultiDiscrete([40], start=[1]))
    policy = trained(lambda: Scripted(actions=actions, mask=lambda rng: {"a": (one_of(40)(rng),)}, reward=obedient))
    assert policy.act([0, 0], {"a": (np.arange(40) == 36,)})["a"].tolist() == [37]


@pytest.mark.parametrize("learner", ["batched_ppo", "batched_dqn"])
def test_a_policy_that_learned_with_a_mask_requires_it(learner):
    policy = trained(lambda: Scripted(mask=one_of(2), reward=obedient), {"type": learner})
    with pytest.raises(ValueError, match="learned with an action mask"):
        policy.act(np.zeros(2))
    for batch in np.zeros((4, 2)), {"observation": np.zeros((4, 2))}:
        with pytest.raises(ValueError, match="learned with an action mask"):
            policy.compute_actions(batch)
    with pytest.raises(ValueError, match="allows no action|no legal action"):
        policy.act(np.zeros(2), [0, 0])


def test_a_mask_is_not_ignored_by_a_policy_that_learned_without_one():
    with pytest.raises(ValueError, match="learned without an action mask"):
        trained(Scripted).act(np.zeros(2), action_mask=[0, 1])
