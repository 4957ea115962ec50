import itertools

import numpy as np
import pandas as pd
import pytest

from benchmarks.estimators import SHELVES, holds
from benchmarks.shops import Shelf
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.recommenders.logs.answers import at_random, from_candidates
from ding_ext.recommenders.logs.balance import balanced
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.logs.estimators import Estimator
from ding_ext.recommenders.logs.evaluation import unseen
from ding_ext.recommenders.logs.weights import importance_weights, pseudo_inverse
from ding_ext.recommenders.two_tower.passes import Passes
from tests.recommenders.tables import Always, eager, read, shop


def log_of(table, **settings):
    table.to_parquet("log.parquet")
    return read("log.parquet", **settings)


def estimate(table, shelf, **settings):
    log = log_of(table, **settings)
    return Estimator(log).estimate(shelf.target[log.user["segment"]])


@pytest.fixture
def no_model(monkeypatch):
    """The intervals must hold however poor the model is, and without one they are quick."""
    monkeypatch.setattr(Estimator, "_fit_models", lambda self, poll: None)
    monkeypatch.setattr(Estimator, "_expected", lambda self, slates: np.zeros(slates.shape))


@pytest.mark.parametrize(("items", "slots"), [(5, 3), (4, 4), (6, 1)])
def test_a_rankings_weight_is_that_of_the_pseudo_inverse_of_second_moments(items, slots):
    logged = np.array(list(itertools.permutations(range(items), slots)))
    indicators = np.eye(items)[logged].reshape(len(logged), -1)
    expected = indicators @ np.linalg.pinv(indicators.T @ indicators / len(logged), 1e-9) @ indicators[-3]
    assert pseudo_inverse(logged, logged[-3:-2], np.full(len(logged), items)) == pytest.approx(expected)


def test_the_weights_of_a_skewed_logger_give_the_exact_truth_over_all_its_slates():
    shelf = Shelf(slots=3, skew=0.3)
    log = log_of(shelf.log(12_000))
    segment = log.user["segment"]
    cells = np.unique(np.c_[segment, log.slate], axis=0, return_index=True)[1]
    assert len(cells) == 3 * 60
    kinds = importance_weights(log, shelf.target[segment])
    assert [kind.is_additive for kind in kinds] == [True, False]
    for kind in kinds:
        terms = log.propensity.prod(1) * kind.values[:, 0] * shelf.earnings(segment, log.slate)
        assert terms[cells].sum() / 3 == pytest.approx(shelf.truths()["step_reward"])


@pytest.mark.slow
def test_intervals_hold_the_truth(no_model):
    held = []
    for name in "A skewed logger", "100 returning users", "Rankings, 3 of 5":
        shelf = SHELVES[name][0]
        found, truths = [estimate(shelf.log(1200, seed), shelf) for seed in range(40)], shelf.truths()
        held += [holds(each, truths) for each in found]
        value, low, high = np.array([each["step_reward"][:3] for each in found if each["step_reward"].value]).T
        assert len(value) >= 38 and np.median(high - low) < 1.5 * 2 * 1.96 * value.std(), name  # so not by being wide
    assert pd.DataFrame(held).astype(float).mean().min() >= 0.9


@pytest.mark.slow
def test_the_model_accounts_for_items_that_compete():
    shelf = SHELVES["Rankings, competing items"][0]
    found, truth = estimate(shelf.log(40_000), shelf), shelf.truths()["step_reward"]
    assert all(holds(found, shelf.truths()).values())
    assert abs(found["direct"].value - truth) < 0.02 and found["step_reward"].high - found["step_reward"].low < 0.05


def test_propensities_remove_the_bias_of_a_logger_that_knew_more_than_the_log():
    table = shop(8000)
    favoured = (table.user_fan == 1) | (table.item != 2) | (table.session % 4 == 0)  # others get item 2 less often
    table = table[favoured & (table.step == 0)]
    fan, share = table.pop("user_fan"), 0.5 + 0.3 + 0.2 / 4
    table["propensity"] = np.where(fan, table.propensity, table.propensity / np.where(table.item == 2, 4, 1) / share)
    found = Estimator(log_of(table)).estimate(np.full((len(table), 1), 2))
    truth = 3 * (0.9 + 0.3 * share) / (1 + share)
    assert found["direct"].low < truth < found["step_reward"].high < found["direct"].value
    assert found["return"] == found["step_reward"]  # of a session with one step


def test_sessions_of_several_steps_get_no_return(no_model):
    log = log_of(shop(1000))
    found = Estimator(log).estimate(None)
    assert found["step_reward"].value == pytest.approx(0.6 * (1 + 1 + 3) / 3, abs=0.1)
    assert found["return"].value is None and "course of a session" in found["return"].reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda table: table.drop(columns="propensity"), "no propensities"),
        (lambda table: table.assign(propensity=table.propensity / 3), "weights average 3"),
        (lambda table: table.head(100), "agrees too seldom"),
        (lambda table: table.head(9), "needs 10 sessions"),
        (lambda table: table.assign(click=table.click * (table.session < 30)), "Rewards are too rare"),
    ],
)
def test_a_log_that_supports_no_estimate_gives_the_reason(change, reason):
    shelf = Shelf()
    found = estimate(change(shelf.log(2000)), shelf)
    assert all(found[name].value is None and reason in found[name].reason for name in ("step_reward", "direct", "gain"))


def test_choices_that_the_log_never_made_give_no_value_or_else_bounds(no_model):
    shelf = SHELVES["A choice that is never shown"][0]  # to one segment of three
    assert "shows only about 6" in estimate(shelf.log(6000), shelf)["step_reward"].reason
    log = log_of(Shelf().log(20_000).assign(click=lambda rows: rows.click * (rows.session % 10 == 0)))
    estimator, slates = Estimator(log), np.zeros((20_000, 1), int)
    value = estimator.estimate(slates)["step_reward"].value
    slates[1::20] = -1  # an item that the log lacks, which users might always click
    assert estimator.estimate(slates)["step_reward"].high > 0.95 * value + 0.05
    slates[1::5] = -1
    assert "At 20% of its steps" in estimator.estimate(slates)["step_reward"].reason


def test_marginal_propensities_serve_unless_items_compete(no_model):
    def marginal(shelf):
        table = shelf.log(6000)
        by_slot = table.groupby(["user_segment", "position"]).click.transform("size")
        chance = table.groupby(["user_segment", "position", "item"]).click.transform("size") / by_slot
        return estimate(table.assign(propensity=chance), shelf, propensity="marginal")

    shelf = Shelf(slots=3, skew=0.5)
    assert holds(marginal(shelf), shelf.truths())["step_reward"]
    assert "compete for one click" in marginal(Shelf(slots=3, skew=0.5, clicks="choice"))["step_reward"].reason


def test_a_uniform_log_needs_no_column(no_model):
    shelf = Shelf(slots=3)
    table = shelf.log(500)
    assert estimate(table.drop(columns="propensity"), shelf, propensity="uniform") == estimate(table, shelf)


def test_a_model_with_no_time_is_not_waited_for(monkeypatch):
    updates = []
    monkeypatch.setattr(Passes, "update", lambda self, done: updates.append(done))
    Estimator(log_of(shop(300)), seconds=0).estimate(None)
    assert updates == [0, 0]


def test_random_slates_are_distinct_and_uniform():
    slates = at_random(log_of(Shelf(items=4, slots=3).log(6000)), np.random.default_rng(0))
    distinct, counts = np.unique(slates, axis=0, return_counts=True)
    assert distinct.tolist() == [list(slate) for slate in itertools.permutations(range(4), 3)]
    assert counts == pytest.approx([250] * 24, abs=60)


def test_a_policy_that_picks_an_absent_candidate_is_not_valued_with_another_steps():
    rows = [(session, item) for session in range(20) for item in range(3 if session else 2)]
    table = pd.DataFrame(rows, columns=["session", "item"])
    log = log_of(table.assign(position=np.where(table.item == 0, 1, np.nan), click=0))
    with pytest.raises(ConfigError, match="picks candidates that a step did not offer"):
        from_candidates(log, Chooser(Always(2), Task(*log.schema.env_spaces(log.slates, True))), lambda: None)


@pytest.mark.parametrize("distinctive", [False, True])
def test_learned_rows_are_known_by_content_and_fresh_ones_are_not_mistaken_for_them(distinctive):
    def table(seed):
        rows = Shelf().log(1000, seed)
        return rows.assign(user_spend=np.random.default_rng(seed).random(1000)) if distinctive else rows

    whole = log_of(table(0))
    learned = whole.of_sessions(np.arange(1000) < 800).fingerprints

    def fresh(rows):
        return unseen(log_of(rows), learned).sum()

    assert fresh(table(1)) == 1000  # with the same session numbers, and if not distinctive the same 30 contents
    assert fresh(table(0).sample(frac=1, random_state=0)) == 200
    assert fresh(pd.concat([table(0)[700:], table(1).assign(session=np.arange(1000, 2000))])) == 1200
    assert fresh(table(0).assign(session=np.arange(5000, 6000))) == (200 if distinctive else 0)


@pytest.mark.parametrize("decimals", [6, 4, 3, 2])
def test_learned_rows_are_known_in_a_copy_with_fewer_decimals(decimals):
    def table(seed):
        return Shelf(priced=True).log(1000, seed).assign(user_spend=np.random.default_rng(seed).lognormal(6, 1, 1000))

    learned = log_of(table(0)).of_sessions(np.arange(1000) < 800).fingerprints.joined(log_of(shop(2)[:2]).fingerprints)
    copy = table(0).round(decimals)
    assert unseen(log_of(copy.assign(reward=copy.reward.round(1))), learned).sum() == 200
    assert unseen(log_of(copy.assign(session=5000 - copy.session)), learned).sum() == 200
    assert unseen(log_of(table(1).round(decimals)), learned).sum() >= 995


def test_weights_even_out_only_what_the_columns_do_not_explain():
    table = eager(4000)
    log = balanced(log_of(table))
    for item, rate in enumerate([0.235, 0.285]):  # 0.3 * 0.6 + 0.7 * 0.15, less 0.05 for a
        shown = log.slate[:, 0] == item
        assert np.average(log.reward[shown], weights=log.weight[shown, 0]) == pytest.approx(rate, abs=0.03)
    drawn = log.draw(np.random.default_rng(0), 100_000)
    assert log.reward[drawn].mean() == pytest.approx(np.average(log.reward, weights=log.weight[:, 0]), abs=0.005)
    told = balanced(log_of(table.assign(user_eager=((table.item == "a") == (table.propensity > 0.5)) * 1)))
    assert told.weight is None or np.allclose(told.weight, 1)
    assert balanced(log_of(shop(100))).weight is None


def test_a_gain_at_each_step_is_no_verdict_if_it_drives_users_away(no_model):
    def verdict(table, item):
        estimator, slates = Estimator(log_of(table)), np.full((len(table), 1), item)
        return estimator.verdict(slates, estimator.estimate(slates)["gain"])

    table = shop(4000)
    first_steps = table[table.step == 0]
    assert [verdict(first_steps, item) for item in (0, 2)] == ["worse", "better"]
    assert [verdict(table, item) for item in (0, 2)] == ["not_shown", "not_shown"]
    assert verdict(first_steps.assign(session=first_steps.session // 4, step=first_steps.session), 2) == "better"
