import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ding_ext
from ding_ext.cli import main
from ding_ext.core.errors import ConfigError, Notice
from ding_ext.recommenders.logs.collecting import play_slates
from ding_ext.recommenders.logs.schema import Schema
from ding_ext.recommenders.two_tower import passes
from ding_ext.sources import resolve
from ding_ext.stored import load_run
from ding_ext.tables.writing import write_table
from tests.recommenders.tables import Always, read, shop

pytestmark = pytest.mark.filterwarnings("ignore::ding_ext.core.errors.Notice")
SHORT = {"max_env_step": 1, "env.collector_env_num": 4, "env.n_evaluator_episode": 2, "env.max_episode_steps": 4}
ONE_UPDATE = {
    "max_env_step": 16,
    "policy.collect.n_sample": 16,
    "policy.random_collect_size": 0,
    "policy.learn.update_per_collect": 1,
}
QUICK = {"max_env_step": 512, "policy.learn.batch_size": 16}


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    monkeypatch.setattr(passes, "_MOST_UPDATES", 1)


def simulated(name="run", scenario="interest_evolution", **overrides):
    learning = {} if overrides.get("policy.type") == "random" else ONE_UPDATE
    ding_ext.train(None, SHORT | learning | overrides, name, env=f"recsim/{scenario}")
    return name


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("scenario", ["interest_evolution", "interest_exploration", "long_term_satisfaction"])
def test_a_collected_log_reads_back_as_what_the_env_gave(scenario, suffix):
    envs = ding_ext.make_env("recsim", scenario=scenario, num_candidates=12, max_episode_steps=5).make_twin(3)
    steps, step = [], envs.step
    envs.step = lambda actions: steps.append(step(actions)) or steps[-1]
    assert write_table(f"log.{suffix}", f".{suffix}", play_slates(Always(11, 2), envs, 3, 0, 100)) == 3 * 5 * 12
    log = read(f"log.{suffix}", Schema.of_space(envs.task.observation_space))
    assert log.propensity is None  # this policy does not say
    for elapsed, given in enumerate(steps):
        at = log.starts + elapsed
        np.testing.assert_equal({key: log.before(at)[key] for key in given.obs}, given.obs)
        np.testing.assert_equal(log.after(at)["response"], given.next_obs["response"])
        np.testing.assert_equal((log.slate[at], log.reward[at]), (given.action, given.reward))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"policy.type": "random"}, [{1 / 4}, {1 / 3}]),
        ({"policy.type": "random", "env.convert_to_discrete_action_space": True}, [{1 / 4}, {1 / 3}]),
        # The best document has 0.4, and 0.6 is spread over all that are left.
        ({"policy.exploration.evaluation_epsilon": 0.6}, [{0.55, 0.15}, {0.6, 0.2}]),
        # The best of 12 slates has 0.45 and the others 0.05, and three of them start with each document.
        (
            {"policy.exploration": "e_greedy", "policy.exploration.evaluation_epsilon": 0.6}
            | {"policy.type": "batched_dqn", "env.convert_to_discrete_action_space": True},
            [{0.55, 0.15}, {0.45 / 0.55, 0.05 / 0.55, 1 / 3}],
        ),
    ],
)
def test_propensities_are_exact(overrides, expected):
    run = simulated(**{"env.num_candidates": 4} | overrides)
    assert main(["collect", run, "-o", "log.csv", "--episodes", "300", "seed=0"]) == 0
    for (_, chances), known in zip(pd.read_csv("log.csv").groupby("position").propensity, expected, strict=True):
        assert sorted(set(chances.round(9))) == pytest.approx(sorted(known))
    assert (1 / read("log.csv").propensity.prod(1)).mean() == pytest.approx(12, rel=0.1)


def test_collect_refuses_what_it_cannot_do_and_loses_nothing(capsys):
    Path("log.csv").write_text("mine")
    run = simulated("slates")
    for arguments, message in [
        ([run, "-o", "log.csv"], "add --overwrite"),
        ([run, "-o", "log.xlsx"], "must be a .csv or .parquet"),
        ([run, "-o", "new.csv", "--episodes", "0"], "should be from 1"),
        (["random", "-o", "new.csv"], "name the env with --env"),
    ]:
        assert main(["collect", *arguments]) == 2
        assert message in capsys.readouterr().err
    assert (Path("log.csv").read_text(), Path("new.csv").exists()) == ("mine", False)


def test_two_collected_logs_differ_unless_they_are_given_one_seed(capsys):
    run = simulated()
    for name in "first", "second":
        assert main(["collect", run, "-o", f"{name}.csv"]) == 0
    seed = capsys.readouterr().out.split()[-1].rstrip(".")
    assert main(["collect", run, "-o", "again.csv", seed]) == 0
    first, second, again = (pd.read_csv(f"{name}.csv") for name in ("first", "second", "again"))
    assert again.equals(second) and not {*first.user_0} & {*second.user_0} and not {*first.session} & {*second.session}


def test_slateq_draws_from_a_log_what_it_would_have_stored_of_the_same_steps():
    main(["collect", simulated(scenario="interest_exploration"), "-o", "log.csv", "--episodes", "5", "seed=0"])
    plan = resolve({"data": "log.csv"}, {"data.holdout": 0})
    policy, log = plan.make_trainer().policy, plan.source.log
    memory, features = None, policy._features
    for elapsed in range(4):
        at = log.starts + elapsed
        step = {"next_obs": log.after(at), "action": log.slate[at], "reward": log.reward[at], "discount": elapsed < 3}
        extras = policy.compute_actions(log.before(at), memory)[1]
        memory, drawn = extras["state"], policy.source.rows(at)
        stored = policy._replay_columns(step, extras["user"], extras["documents"], memory[:, : features.summary_size])
        for name, column in (stored | {"reward": policy.rewards(stored["reward"])}).items():
            np.testing.assert_allclose(drawn[name], np.broadcast_to(column, drawn[name].shape), atol=1e-5, err_msg=name)


class Counting(Always):
    """A policy of the user's own, which notes the sessions that it is given."""

    sessions = set()

    def __init__(self, task, settings, seed):
        super().__init__(0)
        self.task = task

    def learn_on_batch(self, batch):
        self.updates += 1
        self.sessions |= set(batch["obs"]["user"]["session"])


def test_no_session_is_both_learned_from_and_held_out():
    table = shop(100)
    table.assign(user_session=table.session).to_csv("log.csv", index=False)
    plan = resolve({"data": "log.csv"}, {"policy.type": f"{Counting.__module__}:Counting"})
    trainer = plan.make_trainer()
    trainer.run(lambda: trainer.env_steps < 3000, None)
    seen, held = trainer.policy.sessions, set(np.flatnonzero(plan.source.judge(plan)._sessions))
    assert (len(seen), len(held), seen & held) == (80, 20, set())


def test_a_simulator_takes_its_sizes_from_the_log_and_evaluates():
    main(["collect", simulated(**{"env.slate_size": 3}), "-o", "log.csv", "--episodes", "5"])
    overrides = QUICK | {"data.path": "log.csv", "env.n_evaluator_episode": 2, "env.max_episode_steps": 4}
    result = ding_ext.train(None, overrides, "offline", env="recsim/interest_evolution")
    assert (result.eval_episode_length, "estimated" in result) == (4, False)
    source = load_run("offline", None)[0].make_trainer().policy.source
    assert source.rows(np.array([3]))["discount"] > 0  # the last step was cut by the time limit
    with pytest.raises(ConfigError, match="log has slates of 3 out of 10.*Set env.slate_size"):
        ding_ext.train(None, overrides | {"env.slate_size": 2}, env="recsim/interest_evolution")


@pytest.mark.slow
@pytest.mark.parametrize(
    "whole", [{"policy.learn.learning_rate_factor.decay_steps": 1000}, {"policy.type": "two_tower"}]
)
def test_a_run_resumes_exactly_on_the_same_log_and_loads_without_it(whole):
    table, whole = shop(400), whole | {"policy.learn.batch_size": 64, "data.holdout_by": "session"}
    table["user_id"] = table.session % 110
    table.to_csv("log.csv", index=False)
    for name, steps in ("whole", 2048), ("halves", 512):
        ding_ext.train({"data": "log.csv"}, whole | {"max_env_step": steps}, name)
    ding_ext.train(None, {"max_env_step": 2048}, "halves", resume=True)
    for changed in table[5:], table.assign(user_fan=0):
        changed.to_csv("log.csv", index=False)
        with pytest.raises(ConfigError, match="log has changed"):
            ding_ext.train(None, {"max_env_step": 4096}, "halves", resume=True)
    Path("log.csv").unlink()
    np.testing.assert_equal(*(ding_ext.load_policy(f"{run}/ckpt/last.pt").get_weights() for run in ("whole", "halves")))


@pytest.mark.parametrize("keys", [("data", "data.path"), ("data.path", "data")])
def test_the_later_of_two_logs_wins(keys):
    shop(100).to_csv("later.csv", index=False)
    plan = resolve({}, dict(zip(keys, ["earlier.csv", "later.csv"], strict=True)))
    assert Path(plan.source.settings.path).name == "later.csv"


@pytest.mark.parametrize("key", [{"env.stop_value": 1}, {"baseline": "my:rule"}, {"env_manager.overlap": True}])
def test_what_needs_episodes_is_refused_on_a_log(key):
    shop(20).to_csv("log.csv", index=False)
    with pytest.raises(ConfigError, match=f"{next(iter(key))} needs"):
        resolve({"data": "log.csv"}, key)


def test_too_few_sessions_give_a_policy_and_no_estimate(capsys):
    shop(20).to_csv("log.csv", index=False)
    assert main(["train", "--data", "log.csv", "max_env_step=512", "-o", "run"]) == 0
    assert "needs 10 sessions that the policy did not learn from, and has 4" in capsys.readouterr().out
    assert json.loads(Path("run/result.json").read_text())["eval_step_reward"] is None


@pytest.mark.slow
def test_offline_learning_gives_up_reward_now_for_the_long_run(capsys):
    warnings.simplefilter("always", Notice)
    table = shop(4000).rename(columns={"item": "SKU", "user_fan": "fan"})
    table["reward"] = 1000 * table.reward.clip(upper=2)  # item 2 now returns 2 / 0.5 clicks, and the others 1 / 0.2
    table.to_csv("log.csv", index=False, sep=";")
    settings = ["data.columns.item=sku", "data.columns.user_features=fan", "max_env_step=60000", "eval_every=60000"]
    assert main(["train", "--data", "log.csv", *settings, "-o", "far"]) == 0
    assert "from 800 held-out sessions" in capsys.readouterr().out
    assert json.loads(Path("far/result.json").read_text())["estimated"] is True
    assert main(["train", "--data", "log.csv", *settings, "policy.discount_factor=0", "-o", "near"]) == 0

    for run, best in ("far", {"0", "1"}), ("near", {"2"}):
        assert ding_ext.load_policy(run).recommend({"fan": 1}, 1)[0] in best

    capsys.readouterr()
    assert main(["estimate", "near", "--data", shutil.copy("log.csv", "copy.csv"), "--json"]) == 0
    printed = capsys.readouterr()
    assert "learned from 3,200 of this log's sessions, so they are left out" in printed.err
    found = json.loads(printed.out)
    assert found["step_reward"]["value"] == pytest.approx(0.6 * 2000, rel=0.15)
    assert found["gain"]["low"] > 0 and found["logged"]["value"] == pytest.approx(0.6 * 1200, rel=0.1)
    assert found["return"]["value"] is None and found["return"]["reason"]


def test_a_log_with_varying_candidates_trains_and_is_never_answered_with_an_absent_one(capsys):
    main(["collect", simulated(**{"policy.type": "random"}), "-o", "full.csv", "--episodes", "60", "seed=0"])
    table = pd.read_csv("full.csv")
    table[table.position.notna() | (table.item < 2 * table.step)].to_csv("log.csv", index=False)
    ding_ext.train({"data": "log.csv"}, QUICK, "offline")
    plan, policy = load_run("offline", None)
    log = plan.source.log
    obs = log.before(np.arange(len(log.reward)))
    assert (policy.compute_actions(obs)[0] < log.candidates[:, None]).all()
    assert set(log.candidates) >= {2, 8}
    assert main(["collect", "offline", "-o", "none.csv"]) == 2
    assert "has no simulator" in capsys.readouterr().err


def test_a_run_is_valued_with_the_logs_own_sizes(capsys):
    warnings.simplefilter("always", Notice)
    main(["collect", simulated("three", **{"env.slate_size": 3}), "-o", "log.csv", "--episodes", "20", "seed=0"])
    assert main(["estimate", simulated("two"), "--data", "log.csv"]) == 0
    printed = capsys.readouterr()
    assert "valued with the log's slates of 3 out of 10" in printed.err
    assert "No step_reward: The log " in printed.out
