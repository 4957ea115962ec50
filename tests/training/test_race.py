"""Several runs in one process, and the race between them."""

import contextlib
import json
import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext import ConfigError
from ding_ext.cli import main
from ding_ext.core.errors import Notice
from ding_ext.evaluation.evaluator import EpisodeEvaluator
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.runs.folder import RunFolder
from ding_ext.sources import open_source, resolve
from ding_ext.training.race import Race
from tests.toys import TINY, same_weights, weights

NOISE = np.random.default_rng(0).standard_normal((3, 50))


def advance(run, steps):
    run.advance(lambda: run.trainer.env_steps < steps)


def test_two_runs_in_turn_end_with_the_weights_that_each_reaches_alone():
    def start():
        ppo = {"policy.type": "batched_ppo", "policy.model.encoder": "tests.own:normed", "seed": 1}
        runs = [resolve("bitflip", TINY | own).make_run() for own in ({}, ppo)]
        for run in runs:
            run.start()
        return runs

    alone, in_turn = start(), start()
    for run in alone:
        advance(run, 240)
    for steps in range(8, 241, 8):
        for run in in_turn:
            advance(run, steps)
    for first, second in zip(alone, in_turn, strict=True):
        assert first.policy.updates > 0
        assert same_weights(first.policy.get_weights(), second.policy.get_weights())


class Scripted:
    """Stands for a run whose return is a function of its share of the budget."""

    settings = resolve("bitflip", TINY | {"env.judged_by": "return"}).settings

    def __init__(self, name, curve, noise):
        self.name, self.curve, self.noise = name, curve, noise

    def close(self):
        pass


def outcome(*curves, noise=0.0):
    """The winner, those in reserve, and the share that all but the winner had."""
    race = Race([Scripted("abc"[index], curve, noise * NOISE[index]) for index, curve in enumerate(curves)])
    while not race.is_decided:
        run = race.next_turn()
        race.standing(run).trained, scores = race.round, run.curve(race.round) + run.noise
        race.score(run, {"eval_return_mean": scores.mean()}, scores, 0.0)
    lost = sum(each["share"] for each in race.table(None) if not each["won"])
    return race.leader.name, [run.name for run in race.reserves], lost


def test_a_clear_case_costs_two_small_rounds():
    assert outcome(lambda x: 100 * x, lambda x: -5, lambda x: -9) == ("a", [], pytest.approx(2 / 32, abs=1e-3))


def test_the_favourite_may_start_slowly():
    assert outcome(lambda x: 10 * (x > 0.1), lambda x: 5, lambda x: 1)[0] == "a"


def test_a_challenger_that_is_behind_but_gaining_fast_is_kept():
    assert outcome(lambda x: 0, lambda x: 100 * x - 4, lambda x: -1)[0] == "b"


def test_a_favourite_that_has_stalled_is_overtaken_after_the_heats():
    assert outcome(lambda x: 6, lambda x: np.interp(x, [1 / 64, 1 / 32, 1 / 16, 1 / 8], [2, 4.5, 5.8, 7]))[0] == "b"


def test_a_favourite_that_never_catches_up_costs_less_than_a_third():
    winner, _, lost = outcome(lambda x: 0, lambda x: 5, lambda x: 100 * x - 4)
    assert winner == "b" and 1 / 4 < lost < 1 / 3


def test_a_leader_that_is_being_caught_up_waits_for_the_final_choice():
    assert outcome(lambda x: 15 * x, lambda x: 5)[:2] == ("a", ["b"])


def test_a_leader_that_has_stalled_spends_nothing_while_it_is_caught_up():
    winner, _, lost = outcome(lambda x: 10 - 1 / x, lambda x: 5)
    assert winner == "a" and lost == pytest.approx(1 / 16, abs=1e-3)


def test_a_leader_that_was_only_just_caught_up_gets_the_turn_that_it_missed():
    def creeping(x):
        return np.interp(x, [1 / 16, 1 / 8, 1 / 4], [0, 4, 5.05])

    assert outcome(lambda x: creeping(x) - 2 * (x < 0.05), lambda x: 5 + 3 * (x > 0.2), noise=0.5)[0] == "b"


def test_a_lead_within_the_noise_is_no_evidence():
    assert outcome(lambda x: 0, lambda x: 0.2, noise=5)[:2] == ("a", ["b"])
    assert outcome(lambda x: 0, lambda x: 0.2, noise=0.01)[0] == "b"


class Thermostat(gymnasium.Env):
    """The best action is minus the observation."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Box(-3, 3, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.normal(size=1).astype(np.float32), 0
        return self.x, {}

    def step(self, action):
        error = self.x + action
        self.x, self.steps = np.float32(error / 2 + self.np_random.normal()).clip(-9, 9), self.steps + 1
        return self.x, -1 - float(error[0] ** 2), False, self.steps == 5, {}


def proportional(obs, gain=0.3):
    return -gain * obs


ENV, RULE = f"{__name__}:Thermostat", f"{__name__}:proportional"
SMALL = {"max_env_step": 6_000, "env.n_evaluator_episode": 32}


def field(overrides):
    return [plan.name for plan in open_source({"env": ENV}, {"max_env_step": 50_000} | overrides).plans]


def test_the_field_follows_the_rule_and_narrows_with_an_override():
    assert field({}) == ["batched_ppo", "policy_search"]
    assert field({"baseline": RULE}) == ["batched_ppo_from_rule", "batched_ppo", "policy_search_from_rule", "clone"]
    assert field({"init_from": RULE}) == ["batched_ppo_from_rule", "policy_search_from_rule", "clone"]
    assert field({"max_env_step": 2_000}) == ["batched_sac"]
    assert field({"policy.learn.clip_ratio": 0.1}) == ["batched_ppo"]
    assert field({"policy.population": 8}) == ["policy_search"]
    with pytest.raises(ConfigError, match="policy.population=1: should be greater"):
        field({"policy.population": 1})


@pytest.mark.slow
def test_the_output_and_the_folder_say_who_ran_and_who_won(capsys):
    assert main(["train", "--env", ENV, "-o", "r", *(f"{key}={value}" for key, value in SMALL.items())]) == 0
    result, config = json.loads(Path("r/result.json").read_text()), RunFolder("r").read_config()
    (winner,) = (each for each in result["race"] if each["won"])
    assert config["policy"]["type"] == winner["name"] and "race" not in config
    assert f"{winner['name']} won the race" in capsys.readouterr().out
    assert winner["return"] == result["eval_return_mean"] > -6 and winner["share"] > 2 / 3
    assert sum(each["env_steps"] for each in result["race"]) == result["env_steps"] == pytest.approx(6_000, abs=32)
    again = ding_ext.train(overrides=SMALL, env=ENV, output_dir="again")
    assert again.race == result["race"] and same_weights(weights("r"), weights("again"))


@pytest.mark.slow
def test_a_race_is_interrupted_served_and_resumed():
    def interrupt(row, policy):
        os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        ding_ext.train(overrides=SMALL | {"baseline": RULE}, env=ENV, output_dir="r", callbacks=[interrupt])
    assert len(RunFolder("r").read_config()["race"]) >= 3
    assert ding_ext.load_policy("r").act(np.float32([1])).shape == (1,)
    result = ding_ext.train(output_dir="r", resume=True)
    assert result.verdict == "better" and result.env_steps == pytest.approx(6_000, abs=32)
    assert ding_ext.train(output_dir="r", overrides={"max_env_step": 6_500}, resume=True).env_steps >= 6_500


@pytest.mark.slow
def test_the_untouched_clone_is_handed_over_when_learning_does_harm():
    ruinous = {"init_from": f"{RULE}(gain=1.0)", "policy.learn.learning_rate": 0.1, "policy.learn.critic_warmup": 0}
    result = ding_ext.train(overrides=SMALL | ruinous | {"max_env_step": 4_000}, env=ENV, output_dir="r")
    assert [each["name"] for each in result.race if each["won"]] == ["clone"]
    assert result.eval_return_mean == pytest.approx(-5, rel=0.005)  # the rule's own is exactly -5
    Path("r/config.sig").unlink()  # so that it opens as a stranger's, with none of the rule's code
    assert ding_ext.load_policy("r").act(np.float32([1])) == pytest.approx(-1, abs=0.05)


@pytest.mark.slow
def test_the_clone_is_handed_over_when_no_gain_on_it_is_shown(monkeypatch):
    monkeypatch.setattr(EpisodeEvaluator, "prefers", lambda *_: False)
    result = ding_ext.train(overrides=SMALL | {"init_from": f"{RULE}(gain=1.0)", "max_env_step": 1_000}, env=ENV)
    assert [each["name"] for each in result.race if each["won"]] == ["clone"]


@pytest.mark.slow
def test_a_candidate_that_diverges_is_dropped(monkeypatch):
    monkeypatch.setattr(PPOPolicy, "_rewards", lambda _, rollout: np.full((*rollout["done"].shape, 1), np.nan))
    stop = [lambda row, _: row["env_steps"] > 3_000]
    with pytest.warns(Notice, match="batched_ppo is out of the race. The loss is NaN"):
        result = ding_ext.train(overrides=SMALL | {"max_env_step": 20_000}, env=ENV, callbacks=stop)
    assert result.verdict == "better" and [each["won"] for each in result.race] == [False, True]


@pytest.mark.slow
def test_the_clone_is_handed_over_when_the_only_learner_diverges_or_gets_no_update(monkeypatch):
    named = SMALL | {"init_from": RULE, "policy.type": "batched_ppo", "max_env_step": 1_000}
    assert ding_ext.train(overrides=named | {"policy.collect.n_sample": 5_000}, env=ENV).verdict == "better"
    monkeypatch.setattr(PPOPolicy, "_rewards", lambda _, rollout: np.full((*rollout["done"].shape, 1), np.nan))
    with pytest.warns(Notice, match="out of the race"):
        result = ding_ext.train(overrides=named, env=ENV)
    assert result.verdict == "better" and [each["name"] for each in result.race if each["won"]] == ["clone"]


@pytest.mark.slow
def test_a_race_resumes_with_the_command_that_began_it():
    def interrupt(row, policy):
        os.kill(os.getpid(), signal.SIGTERM)

    command = {"overrides": SMALL | {"init_from": RULE}, "config": {"env": ENV}, "output_dir": "r"}
    with pytest.raises(KeyboardInterrupt):
        ding_ext.train(**command, callbacks=[interrupt])
    for _ in "in the race", "after it":
        assert ding_ext.train(**command, resume=True).env_steps == pytest.approx(6_000, abs=32)


class Corridor(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 4
        return self.place, {}

    def step(self, action):
        self.place += 2 * int(action) - 1
        return self.place, float(self.place == 8), self.place in (0, 8), False, {}


def table(obs):
    return {4: 1, 5: 1, 6: 1, 7: 1}[obs]


def test_a_rule_that_knows_only_its_own_states_is_cloned():
    named = {"init_from": f"{__name__}:table", "policy.type": "policy_search", "max_env_step": 2_000}
    with contextlib.closing(resolve({"env": f"{__name__}:Corridor"}, named).make_trainer()) as trainer:
        assert [trainer.policy.for_evaluation(0).act(place) for place in range(4, 8)] == [1] * 4


def test_an_env_with_goals_can_start_from_a_rule_too():
    plans = open_source({"env": "bitflip"}, {"init_from": RULE}).plans
    assert [plan.name for plan in plans] == ["batched_ppo_from_rule", "clone"]


def test_a_search_starts_as_a_linear_rules_clone_and_other_learners_refuse_one():
    named = {"init_from": RULE, "max_env_step": 2_000}
    with contextlib.closing(resolve({"env": ENV}, named | {"policy.type": "policy_search"}).make_trainer()) as trainer:
        assert trainer.policy.for_evaluation(0).act(np.float32([2])) == pytest.approx(-0.6, abs=0.02)
    with pytest.raises(ConfigError, match="only batched_ppo, policy_search and auto"):
        resolve({"env": ENV}, named | {"policy.type": "batched_sac"}).make_trainer()
