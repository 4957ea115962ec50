"""The array sampler against a plain list of episodes."""

import numpy as np
import pytest
from gym import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.protocols import Goal, Transitions
from ding_ext.policies.parts.rewards import RewardTransform
from ding_ext.replay import Hindsight, HindsightSettings, Replay

ENVS, GAMMA = 2, 0.5
ENCODER = Encoder(spaces.Box(-np.inf, np.inf, (2,)))
# The achieved goal is the step's unique id, so a relabelled goal tells exactly which step it came from.
GOAL = Goal(slice(0, 1), slice(1, 2), lambda a, d: (10.0 * (a == d)[:, 0], (a == d)[:, 0]))
ENDINGS = st.lists(st.tuples(*[st.sampled_from(["on", "on", "half", "end", "cut"])] * ENVS), min_size=1, max_size=30)
DISCOUNT = {"on": 1, "half": 0.5, "end": 0, "cut": 1}


def filled(endings, length, nstep=1, strategy=None, probability=1.0):
    hindsight = strategy and Hindsight(HindsightSettings(strategy=strategy, probability=probability), GOAL, ENCODER)
    layout = {"obs": ((2,), np.float32), "next_obs": ((2,), np.float32)}
    replay = Replay(
        length * ENVS, ENVS, layout, np.random.default_rng(0), gamma=GAMMA, nstep=nstep, hindsight=hindsight
    )
    for t, kinds in enumerate(endings):
        ids = np.float32([t * ENVS + env for env in range(ENVS)])
        obs, after = np.stack([ids, ids * 0 - 1], 1), np.stack([ids + 0.5, ids * 0 - 1], 1)
        discount, done = np.float32([DISCOUNT[kind] for kind in kinds]), np.isin(kinds, ["end", "cut"])
        replay.add(Transitions(obs, None, ids, after, discount, done, {}), {"obs": obs, "next_obs": after})
    return replay


def episode_of(endings, t, env):
    """Its steps, and whether it has ended."""
    ends = [step for step, kinds in enumerate(endings) if kinds[env] in ("end", "cut")]
    first, later = max([step + 1 for step in ends if step < t], default=0), [step for step in ends if step >= t]
    return range(first, (later[0] if later else len(endings) - 1) + 1), bool(later)


@given(ENDINGS, st.integers(1, 12), st.integers(1, 4), st.sampled_from([None, "final", "future", "episode"]))
def test_samples_match_a_plain_loop_even_where_the_ring_wraps(endings, length, nstep, strategy):
    replay, held = filled(endings, length, nstep, strategy), range(max(len(endings) - length, 0), len(endings))
    usable = {(t, env) for t in held for env in range(ENVS) if strategy != "final" or episode_of(endings, t, env)[1]}
    if not usable and len(endings) > length:
        with pytest.raises(RunError, match="too few to keep a whole episode"):
            replay.can_sample()
        return
    assert replay.can_sample() == bool(usable)
    if not usable:
        return
    batch, seen = replay.sample(300), set()
    for obs, after, reward, discount in zip(*batch.values(), strict=True):
        t, env = divmod(int(obs[0]), ENVS)
        seen.add((t, env))
        steps, goal = episode_of(endings, t, env)[0], None
        if strategy:
            goal, goal_env = divmod(int(obs[1]), ENVS)
            assert (goal_env, after[1]) == (env, obs[1])
            assert goal in held
            assert goal in {"final": steps[-1:], "future": range(t, steps.stop), "episode": steps}[strategy]
        total, carried, window = 0, 1, range(t, min(t + nstep, steps.stop))
        for step in window:
            total += carried * (10 * (step == goal) if strategy else step * ENVS + env)
            carried *= GAMMA * DISCOUNT[endings[step][env]] * (step != goal)
        assert (reward, discount, after[0]) == (total, carried, window[-1] * ENVS + env + 0.5)
    assert seen == usable


def test_transitions_and_future_goals_are_uniform_at_the_set_rate():
    endings = [("on", "end"), ("on", "on"), ("on", "on"), ("cut", "on")]
    obs = filled(endings, 10, strategy="future", probability=0.7).sample(10_000)["obs"]
    assert stats.chisquare(np.unique(obs[:, 0], return_counts=True)[1], [1250] * 8).pvalue > 0.001
    assert stats.binomtest((obs[:, 1] != -1).sum(), 10_000, 0.7).pvalue > 0.001
    goals = np.unique(obs[(obs[:, 0] == 0) & (obs[:, 1] != -1), 1], return_counts=True)[1]
    assert len(goals) == 4
    assert stats.chisquare(goals).pvalue > 0.001


def test_an_end_at_the_real_goal_is_undone_under_another_goal():
    hindsight = Hindsight(HindsightSettings(strategy="episode", probability=1), GOAL, ENCODER)
    layout = {"obs": ((2,), np.float32), "next_obs": ((2,), np.float32)}
    replay = Replay(9, 1, layout, np.random.default_rng(0), gamma=GAMMA, rewards=lambda x: x - 1, hindsight=hindsight)
    for at in 0, 1:  # from 0 to 1 to the real goal, 2
        obs, after, done = np.float32([[at, 2]]), np.float32([[at + 1, 2]]), np.array([at == 1])
        replay.add(Transitions(obs, None, 10.0 * done, after, 1.0 - done, done, {}), {"obs": obs, "next_obs": after})
    batch = replay.sample(100)
    found = {(*obs, r, d) for obs, r, d in zip(batch["obs"], batch["reward"], batch["discount"], strict=True)}
    assert found == {(0, 1, 9, 0), (0, 2, -1, GAMMA), (1, 1, -1, GAMMA), (1, 2, 9, 0)}


def test_restarted_envs_never_join_two_episodes():
    replay = filled([("on", "end"), ("on", "cut")], 10, nstep=3)
    replay.end_episodes()
    row = np.full((ENVS, 2), 99, np.float32)
    replay.add(
        Transitions(row, None, row[:, 0], row, np.ones(ENVS), np.zeros(ENVS, bool), {}), {"obs": row, "next_obs": row}
    )
    batch = replay.sample(200)
    np.testing.assert_array_equal(batch["obs"][:, 0] == 99, batch["next_obs"][:, 0] == 99)


def test_storage_stops_growing_once_the_ring_is_full():
    def size(steps):
        return sum(array.nbytes for array in filled([("end", "on")] * steps, 10).ring.state_dict()["arrays"].values())

    assert size(5) < size(20) == size(200)


def test_hindsight_refuses_what_it_cannot_relabel():
    with pytest.raises(ConfigError, match="policy.her=None"):
        Hindsight(HindsightSettings(), None, ENCODER)
    with pytest.raises(ConfigError, match="scores a batch"):
        goal = GOAL._replace(score=lambda a, d: (float((a == d).all()), False))
        Hindsight(HindsightSettings(), goal, ENCODER).check(None)


@given(ENDINGS, st.integers(1, 6), st.integers(1, 3))
def test_pictures_are_stored_once_as_bytes_and_come_back_whole(endings, length, nstep):
    layout, rng = dict.fromkeys(["obs", "next_obs"], ((4,), np.float32)), np.random.default_rng(0)
    plain, lean = (
        Replay(length * ENVS, ENVS, layout, np.random.default_rng(0), gamma=GAMMA, nstep=nstep, pixels=pixels)
        for pixels in (0, 3)
    )
    obs, *draws = np.float32(rng.integers(256, size=(2 * len(endings) + 1, ENVS, 4)) + np.array([0, 0, 0, 0.5]))
    for kinds, after, fresh in zip(endings, draws[::2], draws[1::2], strict=True):
        done = np.isin(kinds, ["end", "cut"])
        for replay in plain, lean:
            replay.add(Transitions(obs, None, obs[:, 0], after, 1.0 - done, done, {}), {"obs": obs, "next_obs": after})
        obs = np.where(done[:, None], fresh, after)
    np.testing.assert_equal(lean.sample(50), plain.sample(50))
    ends = np.isin(endings[-length:-1], ["end", "cut"]).sum()
    assert len(lean.state_dict()["next_pictures"]["rows"]) == ends + ENVS
    assert (lean.ring.columns["pictures"].dtype, lean.ring.columns["next_obs"].shape[1]) == (np.uint8, 1)


def one_of_20_moves(**settings):
    """A large sample, after one env of 20 has moved its object. The others achieve 0 for ever."""
    hindsight = Hindsight(HindsightSettings(probability=1, **settings), GOAL, ENCODER)
    layout = dict.fromkeys(["obs", "next_obs"], ((2,), np.float32))
    replay = Replay(999, 20, layout, np.random.default_rng(0), gamma=GAMMA, hindsight=hindsight)
    for t in range(40):
        obs, after = (np.float32([[at, -1]] + [[0, -1]] * 19) for at in (t, t + 1))
        done = np.full(20, t == 39)
        replay.add(Transitions(obs, None, np.zeros(20), after, np.ones(20), done, {}), {"obs": obs, "next_obs": after})
    assert hindsight.metrics() == {"moved_share": 0.05}
    return replay.sample(4000)


def test_only_actions_that_led_to_a_new_goal_are_imitated():
    batch = one_of_20_moves(imitation=2)
    achieved, desired = batch["obs"].T
    # An episode's first step has no earlier outcome in replay, so it is compared with its own.
    moving = (achieved != desired) & ((achieved > 0) | (desired > 1))
    assert moving.any()
    assert batch["imitation"] == pytest.approx(2 * (1 - 0.05) * moving)


def test_more_candidates_favour_goals_that_are_not_yet_met():
    def unmet_share(candidates):
        obs = one_of_20_moves(candidates=candidates)["obs"]
        return np.mean(obs[:, 0] != obs[:, 1])

    # 7 spare draws find 0.35, and take the places of as many, of which 0.05 were unmet too.
    assert (unmet_share(1), unmet_share(8)) == pytest.approx((0.05, 0.35 + 0.65 * 0.05), abs=0.03)


def test_a_bonus_joins_the_reward_before_that_is_scaled():
    layout = dict.fromkeys(["obs", "next_obs", "bonus"], ((), np.float32))
    rewards, one = RewardTransform(1, discount=0.9, shift=1, scale=3, has_bonus=True), np.ones(1)
    replay = Replay(9, 1, layout, np.random.default_rng(0), gamma=1, rewards=rewards)
    replay.add(Transitions(one, None, one, one, one, one > 0, {}), {"obs": one, "next_obs": one, "bonus": 5 * one})
    assert replay.sample(1)["reward"].item() == pytest.approx((1 + 1 + (1 - 0.9) * 5) * 3)
