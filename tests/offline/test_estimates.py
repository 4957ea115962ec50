"""The benchmarks' problems are valued exactly, so an interval either holds the truth or does not."""

import numpy as np
import pytest

from benchmarks.offline import coverage, noisy_log
from benchmarks.problems import PROBLEMS
from ding_ext.offline import estimation
from ding_ext.offline.evaluation import estimates
from ding_ext.offline.log import ControlLog
from ding_ext.policies.rule import RulePolicy


def chain(lengths, ends):
    """One state and one action, with a reward of 1 at each step."""
    lengths, zeros = np.array(lengths), np.zeros((sum(lengths), 1), np.float32)
    terminated = np.zeros(len(zeros), bool)
    terminated[lengths.cumsum() - 1] = ends
    return ControlLog(lengths, zeros, zeros, zeros, zeros[:, 0] + 1, terminated, ["obs"], ["action"])


def test_a_termination_hides_when_its_episode_would_have_been_cut():
    # Of the three that reach step 2, one is cut there. The one that reaches step 4 is cut too.
    survival = estimation._survival(chain([1, 2, 3, 4], [True, False, True, False]))
    assert survival.tolist() == pytest.approx([1, 1, 2 / 3, 2 / 3, 0])


@pytest.mark.parametrize(("lengths", "ends"), [([7] * 20, False), ([2, 6] * 10, True), ([3, 5] * 10, False)])
def test_the_logs_own_policy_earns_the_logs_own_return(lengths, ends):
    log = chain(lengths, ends)
    found = estimation.estimate(log, [estimation.Pairs(log.obs, log.obs, log.obs)], 0)
    assert (found["return"].value, found["gain"].value) == pytest.approx((np.mean(lengths), 0), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stock", "repairs"])
def test_the_intervals_hold_the_truth(name):
    given, *holds = coverage(name, logs=50, episodes=60)
    assert given >= 45
    assert min(holds) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "episodes", "order", "reason"),
    [
        (0.0, 100, None, "same action in the same state"),
        (0.3, 19, None, "needs 20 episodes"),
        (0.3, 100, 30, "hardly ever tried"),
        (0.3, 100, None, None),
    ],
)
def test_a_log_that_cannot_support_an_estimate_gives_the_reason(share, episodes, order, reason):
    log, rule = noisy_log("stock", share, episodes, 0), PROBLEMS["stock"].rules()[3]
    log.action[0] = 30
    policy = RulePolicy(lambda obs: order or rule(obs[None])[0], "rule", log.task())
    found = estimates(log, np.ones(episodes, bool), policy, 0)
    assert found["logged"].value == pytest.approx(log.returns.mean())
    assert (found["gain"].value is None) == (reason is not None)
    assert reason is None or reason in found["gain"].reason
