import itertools

import numpy as np
import pandas as pd
import pytest

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.policies import RandomPolicy
from ding_ext.recommenders.logs import LogSpaces, clicks
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.logs.envs import LogSpacesSettings
from ding_ext.recommenders.logs.estimators import Estimator, _jackknife
from ding_ext.recommenders.logs.weights import Answers, slate_weights, slot_weights
from tests.recommenders.tables import Always, read, shop


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    monkeypatch.setattr(clicks, "_ROUNDS", 2)


def estimates(table, *policies):
    table.to_csv("log.csv", index=False)
    log = read("log.csv")
    env, estimator = LogSpaces(LogSpacesSettings.of_log(log).model_dump()), Estimator(log)
    task = Task(env.observation_space, env.action_space)
    return [estimator.estimate(Chooser(policy or RandomPolicy(*task[:2]), task)) for policy in policies]


def test_weights_recover_the_first_slot_exactly_and_average_one():
    logged = np.array(list(itertools.permutations(range(4), 2)))  # each once, as a uniform policy would
    answers = Answers(None, logged == [3, 1], np.c_[np.zeros(12), logged[:, 0] == 1])
    by_slot = slot_weights(answers, np.array([1 / 4, 1 / 3]), conditional=True)
    assert by_slot.mean(0) == pytest.approx([1, 1])
    assert np.mean(slate_weights(by_slot) * np.array([5, 6, 7, 8])[logged[:, 0]]) == pytest.approx(8)
    assert slot_weights(answers, np.array([1 / 4, 1 / 4]), conditional=False).mean(0) == pytest.approx([1, 1])


def test_the_jackknife_of_a_mean_is_students_interval():
    groups = [{"sum": value, "count": 1} for value in (1, 2, 6)]
    found = _jackknife(lambda sums: {"mean": sums["sum"] / sums["count"]}, groups)["mean"]
    error = (7 / 3) ** 0.5  # the variance is (4 + 1 + 9) / 2, and t is 4.303 for 2 degrees of freedom
    assert found == pytest.approx((3, 3 - 4.303 * error, 3 + 4.303 * error, error), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("dropped", [[], ["propensity"]])
def test_every_estimate_finds_the_truth(dropped):
    # Users click 0.6 of the time. A session lasts 1 / 0.2, 1 / 0.5, and under the uniform policy 1 / 0.3 steps.
    truths = [(0.6, 0.6 / 0.2), (1.8, 1.8 / 0.5), (1.0, 1.0 / 0.3)]
    found = estimates(shop(6000).drop(columns=dropped), Always(0), Always(2), None)
    for (by_name, warnings), (step, whole) in zip(found, truths, strict=True):
        assert warnings == []
        assert ("doubly_robust" in by_name) == (not dropped)
        for name, estimate in by_name.items():
            truth = whole if name in ("return", "fitted_q") else step
            assert abs(estimate.value - truth) < 3.5 * estimate.standard_error < 0.15 * truth, name


def test_propensities_remove_the_bias_of_a_logger_that_knew_more_than_the_log():
    table = shop(8000)
    favoured = (table.user_fan == 1) | (table.item != 2) | (table.session % 4 == 0)  # others get item 2 less often
    table = table[favoured & (table.step == 0)]
    fan, share = table.pop("user_fan"), 0.5 + 0.3 + 0.2 / 4
    table["propensity"] = np.where(fan, table.propensity, table.propensity / np.where(table.item == 2, 4, 1) / share)
    by_name = estimates(table, Always(2))[0].by_name
    truth = 3 * (0.9 + 0.3 * share) / (1 + share)
    assert by_name["step_reward"].low < truth < by_name["step_reward"].high < by_name["direct"].low


@pytest.mark.slow
def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    found = [estimates(shop(500, seed), Always(2))[0].by_name for seed in range(40)]
    for name, truth in ("step_reward", 1.8), ("return", 3.6):
        errors = np.array([(each[name].value - truth) / each[name].standard_error for each in found])
        assert sum(each[name].low < truth < each[name].high for each in found) >= 35
        assert 0.7 < errors.std() < 1.4  # and not by being wide


@pytest.mark.parametrize("dropped", [[], ["propensity"]])
def test_a_log_that_hardly_covers_the_policy_gets_a_warning(dropped):
    rare, common = estimates(shop(600, chances=(0.6, 0.39, 0.01)).drop(columns=dropped), Always(2), Always(0))
    assert "hardly covers" in rare.warnings[0]
    assert common.warnings == []


def test_a_policy_that_picks_an_absent_candidate_is_not_valued_with_another_steps():
    rows = [(session, item) for session in range(20) for item in range(3 if session else 2)]
    table = pd.DataFrame(rows, columns=["session", "item"])
    table = table.assign(position=np.where(table.item == 0, 1, np.nan), click=0)
    with pytest.raises(ConfigError, match="picks candidates that a step did not offer"):
        estimates(table, Always(2))


def test_propensities_that_are_too_small_get_a_warning():
    assert "weights average" in estimates(shop(600).assign(propensity=0.1), Always(0))[0].warnings[0]


def test_clicks_that_reveal_a_keen_user_are_not_taken_to_make_one():
    rng, (session, step) = np.random.default_rng(0), np.divmod(np.arange(30_000), 20)
    item, keenness = rng.integers(2, size=len(step)), rng.choice([0.1, 0.4], 1500)[session]
    click = rng.random(len(step)) < keenness * (1 + item)
    table = pd.DataFrame({"session": session, "step": step, "item": item, "click": click, "propensity": 0.5})
    assert estimates(table, Always(1))[0].by_name["return"].value == pytest.approx(20 * 0.25 * 2, rel=0.06)
