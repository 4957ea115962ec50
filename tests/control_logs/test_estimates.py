from pathlib import Path

import numpy as np
import pytest
from gym import spaces

from benchmarks.offline import problem
from benchmarks.problems import PROBLEMS
from ding_ext.control_logs import estimation, evaluation
from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.record import read_log
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.policies.rule import RulePolicy


def chain(lengths, ends):
    """One state and one action, with a reward of 1 at each step."""
    lengths, zeros = np.array(lengths), np.zeros((sum(lengths), 1), np.float32)
    terminated = np.zeros(len(zeros), bool)
    terminated[lengths.cumsum() - 1] = ends
    return ControlLog(lengths, zeros, zeros, zeros, zeros[:, 0] + 1, terminated, ["obs"], ["action"])


def test_a_termination_hides_when_its_episode_would_have_been_cut():
    # Of the four that could be cut at step 2, one is. The one that could be at step 4 is too.
    survival = estimation._survival(np.array([1, 2, 3, 4, 2, 4]), np.array([False, True, False, True, False, False]))
    assert survival.tolist() == pytest.approx([1, 1, 3 / 4, 3 / 4, 0])


@pytest.mark.parametrize(("lengths", "ends"), [([7] * 20, False), ([*range(1, 21)], True), ([3, 5] * 10, False)])
def test_the_logs_own_policy_earns_the_logs_own_return(lengths, ends):
    log = chain(lengths, ends)
    found = estimation.estimate(log, [estimation.Pairs(log.obs, log.obs, log.obs)], 0)
    assert (found["return"].value, found["gain"].value) == pytest.approx((np.mean(lengths), 0), abs=1e-6)


def test_no_estimate_lies_outside_what_the_rewards_and_lengths_allow():
    log = chain([5] * 40, False)
    actions = np.random.default_rng(0).random((200, 1))
    log.reward[:] = -actions[:, 0]

    def of_always(action):
        return estimation.estimate(log, [estimation.Pairs(actions, *[np.full((200, 1), action)] * 2)], 0)["return"]

    assert of_always(0.5).value == pytest.approx(-2.5, abs=0.01)
    assert of_always(-0.01).high <= 0
    assert of_always(-0.4).value is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "episodes", "order", "reason"),
    [
        (0.0, 60, None, "same action in the same state"),
        (0.3, 38, None, "needs 20 held-out episodes"),
        (0.3, 60, 12, "hardly ever tried"),
        (0.3, 120, None, None),
    ],
)
def test_a_log_that_cannot_support_an_estimate_gives_the_reason(share, episodes, order, reason, monkeypatch):
    monkeypatch.setattr(evaluation, "_DRAWS_FOR_A_MODEL", 150_000)
    path, stock = problem("stock", share, episodes).write(Path("log.csv"), 0), PROBLEMS["stock"]
    log, rule = read_log(ControlDataSettings(path=path)), max(stock.rules(), key=stock.value)
    task = log.task()._replace(action_space=spaces.Discrete(13))
    found = evaluation.estimates(
        log, np.ones(episodes, bool), RulePolicy(lambda obs: order or rule(obs[None])[0], "", task), task, 0
    )
    assert found["logged"].low < log.returns.mean() < found["logged"].high
    if reason is None:
        assert found["return"].low < stock.value(rule) < found["return"].high
    else:
        assert (found["gain"].value, found["return"].value) == (None, None)
        assert reason in found["gain"].reason
