import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ding_ext
from ding_ext.api import load_run
from ding_ext.cli import main
from ding_ext.core.errors import ConfigError, Notice
from ding_ext.recommenders.logs import clicks
from ding_ext.recommenders.logs.collecting import write_log
from ding_ext.recommenders.logs.reading import read_log
from ding_ext.recommenders.logs.schema import Schema
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.resolve import resolve
from tests.recommenders.tables import Always, shop

pytestmark = pytest.mark.filterwarnings("ignore::ding_ext.core.errors.Notice")
SHORT = {"max_env_step": 1, "env.collector_env_num": 4, "env.n_evaluator_episode": 2, "env.max_episode_steps": 4}
QUICK = {"max_env_step": 512, "policy.learn.batch_size": 16}


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    monkeypatch.setattr(clicks, "_ROUNDS", 1)


def simulated(name="run", scenario="interest_evolution", **overrides):
    ding_ext.train(None, SHORT | overrides, name, env=f"recsim/{scenario}")
    return name


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("scenario", ["interest_evolution", "interest_exploration", "long_term_satisfaction"])
def test_a_collected_log_reads_back_as_what_the_env_gave(scenario, suffix):
    envs = ding_ext.make_env("recsim", scenario=scenario, num_candidates=12, max_episode_steps=5).make_twin(3)
    steps, step = [], envs.step
    envs.step = lambda actions: steps.append(step(actions)) or steps[-1]
    assert write_log(Path(f"log.{suffix}"), Always(11, 2), envs, 3, 0, 100) == 3 * 5 * 12
    log = read_log(DataSettings(path=f"log.{suffix}"), Schema.of_space(envs.task.observation_space))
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
    assert main(["collect", run, "-o", "log.csv", "--episodes", "300"]) == 0
    for (_, chances), known in zip(pd.read_csv("log.csv").groupby("position").propensity, expected, strict=True):
        assert sorted(set(chances.round(9))) == pytest.approx(sorted(known))
    assert (1 / read_log(DataSettings(path="log.csv")).propensity.prod(1)).mean() == pytest.approx(12, rel=0.1)


def test_collect_refuses_what_it_cannot_do_and_loses_nothing(capsys, tiny_run):
    Path("log.csv").write_text("mine")
    run = simulated("slates")
    for arguments, message in [
        ([run, "-o", "log.csv"], "exists already"),
        ([run, "-o", "log.xlsx"], "must be a .csv or .parquet"),
        ([run, "-o", "new.csv", "--episodes", "0"], "should be from 1"),
        ([str(tiny_run), "-o", "new.csv"], "needs a slate env"),
    ]:
        assert main(["collect", *arguments]) == 2
        assert message in capsys.readouterr().err
    assert (Path("log.csv").read_text(), Path("new.csv").exists()) == ("mine", False)


def test_playback_gives_the_logged_steps_whatever_the_policy_does():
    table = shop(100)
    table.assign(user_session=table.session).to_csv("log.csv", index=False)
    experiment = resolve({"data": "log.csv"}, {"env.collector_env_num": 50})
    envs, truth, seen = experiment.make_trainer().envs, table.set_index(["session", "step"]), set()
    envs.reset(0)
    elapsed = np.zeros(50, int)
    for _ in range(60):
        step = envs.step(np.zeros((50, 1), int))
        sessions = step.obs["user"]["session"].astype(int)
        rows = truth.loc[list(zip(sessions, elapsed, strict=True))]
        np.testing.assert_equal((step.action[:, 0], step.reward), (rows.item.to_numpy(), rows.reward.to_numpy()))
        assert (step.done == (table.groupby("session").step.max()[sessions] == elapsed)).all()
        assert (step.discount == ~step.done).all()
        elapsed, seen = (elapsed + 1) * ~step.done, seen | set(sessions)
    held_out = set(experiment.make_evaluator(1)._log.user["session"])
    assert (len(seen), len(held_out), seen & held_out) == (80, 20, set())


def test_a_simulator_takes_its_sizes_from_the_log_and_evaluates():
    main(["collect", simulated(**{"env.slate_size": 3}), "-o", "log.csv", "--episodes", "5"])
    overrides = QUICK | {"data.path": "log.csv", "env.n_evaluator_episode": 2, "env.max_episode_steps": 4}
    result = ding_ext.train(None, overrides, "offline", env="recsim/interest_evolution")
    assert (result.eval_episode_length, "estimated" in result) == (4, False)
    envs = load_run("offline", None)[0].make_trainer().envs
    envs.reset(0)
    last = [envs.step(None) for _ in range(4)][-1]
    assert (last.action.shape[1], last.done.all(), last.discount.all()) == (3, True, True)  # cut by the time limit
    with pytest.raises(ConfigError, match="log has slates of 3 out of 10.*Set env.slate_size"):
        ding_ext.train(None, overrides | {"env.slate_size": 2}, env="recsim/interest_evolution")


@pytest.mark.slow
def test_a_run_resumes_exactly_on_the_same_log_and_loads_without_it():
    shop(100).to_csv("log.csv", index=False)
    whole = {"policy.learn.learning_rate_factor.decay_steps": 1000, "policy.learn.batch_size": 16}
    for name, steps in ("whole", 1024), ("halves", 512):
        ding_ext.train({"data": "log.csv"}, whole | {"max_env_step": steps}, name)
    ding_ext.train(None, {"max_env_step": 1024}, "halves", resume=True)
    for changed in shop(100, seed=1), shop(100).assign(user_fan=0):
        changed.to_csv("log.csv", index=False)
        with pytest.raises(ConfigError, match="log has changed"):
            ding_ext.train(None, {"max_env_step": 2048}, "halves", resume=True)
    Path("log.csv").unlink()
    np.testing.assert_equal(*(ding_ext.load_policy(f"{run}/ckpt/last.pt").get_weights() for run in ("whole", "halves")))


@pytest.mark.parametrize("keys", [("data", "data.path"), ("data.path", "data")])
def test_the_later_of_two_logs_wins(keys):
    shop(100).to_csv("later.csv", index=False)
    experiment = resolve({}, dict(zip(keys, ["earlier.csv", "later.csv"], strict=True)))
    assert Path(experiment.data.settings.path).name == "later.csv"


def test_too_few_sessions_to_hold_out_are_refused_before_there_is_a_folder():
    shop(20).to_csv("log.csv", index=False)
    with pytest.raises(ConfigError, match="keeps 4 of the log's 20 sessions"):
        ding_ext.train({"data": "log.csv"}, QUICK, "run")
    assert not Path("run").exists()


@pytest.mark.slow
def test_offline_learning_gives_up_reward_now_for_the_long_run(capsys):
    warnings.simplefilter("always", Notice)
    table = shop(4000).rename(columns={"item": "SKU", "user_fan": "fan"})
    table["reward"] = 1000 * table.reward.clip(upper=2)  # item 2 now returns 2 / 0.5 clicks, and the others 1 / 0.2
    table.to_csv("log.csv", index=False, sep=";")
    settings = ["data.columns.item=sku", "data.columns.user_features=fan", "max_env_step=60000"]
    assert main(["train", "--data", "log.csv", *settings, "-o", "far"]) == 0
    assert "from 800 held-out sessions" in capsys.readouterr().out
    assert json.loads(Path("far/result.json").read_text())["estimated"] is True
    assert main(["train", "--data", "log.csv", *settings, "policy.discount_factor=0", "-o", "near"]) == 0

    found = {}
    for run, path in ("far", "log.csv"), ("near", shutil.copy("log.csv", "other.csv")):
        capsys.readouterr()
        assert main(["estimate", run, "--data", path, "--json"]) == 0
        printed = capsys.readouterr()
        assert ("learned from this log" in printed.err) == (run == "far")
        found[run] = json.loads(printed.out)
    far, near = found["far"], found["near"]
    assert (near["step_reward"]["value"], near["return"]["value"]) == pytest.approx((1200, 2400), rel=0.1)
    assert far["step_reward"]["high"] < near["step_reward"]["low"]
    assert near["return"]["value"] < far["return"]["value"] < 3000 * 1.05  # which never showing item 2 would earn


def test_a_log_with_varying_candidates_trains_and_is_never_answered_with_an_absent_one(capsys):
    main(["collect", simulated(**{"policy.type": "random"}), "-o", "full.csv", "--episodes", "60"])
    table = pd.read_csv("full.csv")
    table[table.position.notna() | (table.item < 2 * table.step)].to_csv("log.csv", index=False)
    ding_ext.train({"data": "log.csv"}, QUICK, "offline")
    experiment, policy = load_run("offline", None)
    log = experiment.data.read(experiment.envs)
    obs = log.before(np.arange(len(log.reward)))
    assert (policy.compute_actions(obs)[0] < log.candidates[:, None]).all()
    assert set(log.candidates) >= {2, 8}
    write_log(Path("again.csv"), policy, experiment.make_trainer().envs, 20, 0, 100)
    assert read_log(DataSettings(path="again.csv")).is_ragged
    assert main(["collect", "offline", "-o", "none.csv"]) == 2
    assert "has no simulator" in capsys.readouterr().err


def test_a_run_is_valued_with_the_logs_own_sizes(capsys):
    warnings.simplefilter("always", Notice)
    main(["collect", simulated("three", **{"env.slate_size": 3}), "-o", "log.csv", "--episodes", "20"])
    assert main(["estimate", simulated("two"), "--data", "log.csv"]) == 0
    printed = capsys.readouterr()
    assert "valued with the log's slates of 3 out of 10" in printed.err
    assert "hardly covers" in printed.err
    assert "doubly_robust" in printed.out
