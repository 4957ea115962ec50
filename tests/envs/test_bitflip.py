import numpy as np
import pytest
from scipy import stats

from ding_ext.envs import BitFlipEnv
from ding_ext.envs.bitflip import draw_tasks
from tests.toys import finish, start


def test_di_engines_checks_pass():
    from ding.envs import check_all

    env = BitFlipEnv({"n_bits": 5, "collector_env_num": 3, "manager": {}})
    check_all(env)
    assert env.observation_space.shape == (10,)


def test_tasks_are_uniform_over_the_pairs_that_differ():
    tasks, counts = np.unique(draw_tasks(np.random.default_rng(0), 6000, 2), axis=0, return_counts=True)
    assert len(tasks) == 4 * 3
    assert (tasks[:, :2] != tasks[:, 2:]).any(1).all()
    assert stats.chisquare(counts).pvalue > 0.001


def test_flipping_the_wrong_bits_solves_it():
    env = BitFlipEnv({"n_bits": 9})
    env.seed(0)
    obs = env.reset()
    *early, last = (env.step(bit) for bit in np.flatnonzero(obs[:9] != obs[9:]))
    assert early
    assert not any(step.done or step.reward[0] for step in early)
    assert (last.reward.tolist(), last.done) == ([1], True)
    assert last.info == {"TimeLimit.truncated": False, "eval_episode_return": 1}
    assert env.check_success([1, 0], [1, 0])
    assert not env.check_success([1, 0], [1, 1])


@pytest.mark.parametrize("action", [-1, 3, 0.5, np.nan, [0, 1], "1"])
def test_an_action_out_of_range_is_refused(action):
    env = BitFlipEnv({"n_bits": 3})
    env.reset()
    with pytest.raises(ValueError, match="out of range"):
        env.step(action)


@pytest.mark.parametrize("n_bits", [1, 2, 3, 8])
def test_the_vectorised_form_matches_step_for_step(n_bits):
    env, rng = BitFlipEnv({"n_bits": n_bits}), np.random.default_rng(1)
    arrays, env.rng = env.make_twin(1), np.random.default_rng(7)
    arrays.reset(7)
    obs = env.reset()
    for action in rng.integers(n_bits, size=(300, 1)):
        plain, fast = env.step(action), arrays.step(action)
        np.testing.assert_equal([fast.obs[0], fast.next_obs[0], fast.reward], [obs, plain.obs, plain.reward])
        terminated = plain.done and not plain.info["TimeLimit.truncated"]
        assert (fast.done[0], fast.discount[0]) == (plain.done, not terminated)
        obs = env.reset() if plain.done else plain.obs


def test_the_vectorised_rows_end_on_their_own():
    arrays, ages = BitFlipEnv({"n_bits": 3}).make_twin(40), np.zeros(40)
    arrays.reset(0)
    for actions in np.random.default_rng(0).integers(3, size=(30, 40)):
        step, ages = arrays.step(actions), ages + 1
        np.testing.assert_array_equal(step.obs != step.next_obs, np.eye(6)[actions])
        np.testing.assert_array_equal(step.done, (step.reward == 1) | (ages == 3))
        np.testing.assert_array_equal(arrays.obs[~step.done], step.next_obs[~step.done])
        ages[step.done] = 0
    with pytest.raises(ValueError, match="out of range"):
        arrays.step(np.full(40, -1))


@pytest.mark.parametrize("order", ["dizoo.bitflip.envs, ding_ext.envs", "ding_ext.envs, dizoo.bitflip.envs"])
@pytest.mark.slow
def test_it_coexists_with_dizoos(order):
    code = f"import {order}, ding.utils; print(ding.utils.ENV_REGISTRY['bitflip'].__module__)"
    assert finish(start("-c", code))[:2] == (0, "ding_ext.envs.bitflip\n")
