"""Against DI-engine's real pipelines, on a few hundred steps."""

import gc
import multiprocessing
import pickle
import sys
from pathlib import Path

import dizoo
import numpy as np
import pytest
import torch
from easydict import EasyDict

import ding_ext
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.imports import quiet
from ding_ext.settings.loading import shipped_configs
from ding_ext.sources import resolve
from tests.toys import finish, metrics, same_weights, start, toy_config, weights

DIZOO = Path(dizoo.__file__).parent
RECSIM = {"num_candidates": 3, "convert_to_discrete_action_space": True, "max_episode_steps": 10}
CARTPOLE = {"domain": "cartpole", "task": "balance", "action_repeat": 25}
SHORT = {"max_env_step": 200, "env.n_evaluator_episode": 2, "env.stop_value": None, "policy.learn.batch_size": 16}
FEW_UPDATES = {"policy.learn.update_per_collect": 2}


def stock_pair(env_type, env, policy_type, manager="base", **policy):
    probe = ding_ext.make_env(env_type, **env, flatten_obs=True)
    actions = probe.action_space
    model = {
        "obs_shape": probe.observation_space.shape[0],
        "action_shape": getattr(actions, "n", None) or actions.shape[0],
    }
    counts = {"collector_env_num": 2, "evaluator_env_num": 2, "n_evaluator_episode": 2, "stop_value": 1e9}
    policy = {
        "model": model,
        "learn": {"batch_size": 16},
        "collect": {"n_sample": 32},
        "random_collect_size": 32,
        **policy,
    }
    main = {"exp_name": "exp", "env": {**env, **counts, "flatten_obs": True}, "policy": policy}
    create = {"env": {"type": env_type, "import_names": ["ding_ext.envs"]}, "env_manager": {"type": manager}}
    ours = {"import_names": ["ding_ext.stock"]} if policy_type in ("random", "explore_dqn") else {}
    return EasyDict(main), EasyDict(create, policy={"type": policy_type, **ours})


def stock_result():
    result = pickle.loads(Path("exp/result.pkl").read_bytes())
    return result["env_step"] >= 200, result["train_iter"] > 0


@pytest.mark.parametrize("manager", ["base", "subprocess"])
@pytest.mark.parametrize(
    ("name", "env", "policy"),
    [
        ("bitflip", {"n_bits": 4}, "dqn"),
        ("recsim", RECSIM, "dqn"),
        ("RecSim-v1", RECSIM, "dqn"),
        ("dm_bsuite", {"bsuite_id": "catch/0"}, "dqn"),
        ("dm_control", CARTPOLE, "sac"),
    ],
)
@pytest.mark.slow
def test_our_envs_in_serial_pipeline(name, env, policy, manager):
    with quiet():
        from ding.entry import serial_pipeline

        serial_pipeline(stock_pair(name, env, policy, manager), max_env_step=200)
        gc.collect()
    assert stock_result() == (True, True)


@pytest.mark.slow
def test_our_random_policy_in_serial_pipeline():
    with quiet():
        from ding.entry import serial_pipeline

        serial_pipeline(stock_pair("bitflip", {"n_bits": 4}, "random"), max_env_step=200)
        gc.collect()
    assert stock_result() == (True, True)


@pytest.mark.slow
def test_the_ding_command():
    main, create = stock_pair("bitflip", {"n_bits": 4}, "explore_dqn", exploration="boltzmann")
    lines = "from easydict import EasyDict", f"main_config = EasyDict({main})", f"create_config = EasyDict({create})"
    Path("config.py").write_text("\n".join(lines))
    status, _, err = finish(
        start(Path(sys.executable).with_name("ding"), "-m", "serial", "-c", "config.py", "--env-step", 200)
    )
    assert status == 0, err
    assert stock_result() == (True, True)


@pytest.mark.parametrize(
    ("config", "policy"),
    [
        *(("stock_bitflip_dqn", {"type": name}) for name in ("dqn", "rainbow", "ppo")),
        *(("stock_dmc_sac", {"type": name, "random_collect_size": 32}) for name in ("sac", "td3")),
        ("stock_dmc_sac", {"type": "ppo", "random_collect_size": 0, "collect": {"n_sample": 64}}),
        *(("stock_bitflip_dqn", {"type": "explore_dqn", "exploration": name}) for name in ("ucb", "parameter_noise")),
    ],
)
@pytest.mark.slow
def test_stock_algorithms_from_our_entry(config, policy, tmp_path, capfd):
    env = {"n_bits": 5} if "bitflip" in config else {"domain": "reacher", "task": "easy", "action_repeat": 25}
    overrides = SHORT | {"env": env, "policy": policy} | ({} if policy["type"] == "ppo" else FEW_UPDATES)
    result = ding_ext.train(config, overrides, tmp_path / "my run")
    assert (result.status, 200 <= result.env_steps < 300, result.updates > 0) == ("finished", True, True)
    assert any(name.endswith("loss") for name in metrics("my run")[-1])
    assert [path.name for path in tmp_path.iterdir()] == ["my run"]
    assert capfd.readouterr() == ("", "")
    assert ding_ext.evaluate("my run", episodes=3).episodes == 3


@pytest.mark.slow
def test_a_stock_run_repeats_and_leaves_no_trace_in_the_process():
    numpy_state, torch_state = np.random.get_state(), torch.get_rng_state()
    ding_ext.train("stock_bitflip_dqn", SHORT | FEW_UPDATES, "first")
    ding_ext.train("first/config.yaml", output_dir="second")
    ding_ext.train("first/config.yaml", {"env_manager.type": "subprocess", "env.collector_env_num": 2}, "third")
    assert not multiprocessing.active_children()
    assert same_weights(weights("first"), weights("second"))
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    assert torch.equal(torch.get_rng_state(), torch_state)
    with pytest.raises(ConfigError, match="cannot --resume.*batched_dqn"):
        ding_ext.train(output_dir="first", resume=True)


@pytest.mark.slow
def test_a_stock_run_obeys_callbacks_and_a_budget_in_seconds():
    def enough(row, policy):
        Path("seen").write_text(str(row["train_return_mean"]))  # in the user's folder, not in the pipeline's
        return True

    config = toy_config({"type": "tests.toys:ToyEnv", "constant": True}, {"type": "dqn"}, 10**6, eval_every=40)
    result = ding_ext.train(config, callbacks=[enough])
    assert (result.status, len(metrics(result.run_dir)), Path("seen").read_text()) == ("finished", 1, "5.0")
    with pytest.raises(ding_ext.RunError, match="Nothing was learned.*Raise max_seconds"):
        ding_ext.train(config, {"max_seconds": 1e-3})


@pytest.mark.slow
def test_a_warm_up_repeats():
    overrides = SHORT | FEW_UPDATES | {"policy.random_collect_size": 64}
    assert same_weights(*(weights(ding_ext.train("stock_bitflip_dqn", overrides).run_dir) for _ in range(2)))


@pytest.mark.slow
def test_dizoos_cartpole_config_reaches_its_stop_value_unchanged():
    result = ding_ext.train(DIZOO / "classic_control/cartpole/config/cartpole_dqn_config.py", {"max_env_step": 30_000})
    assert result.status == "solved"


@pytest.mark.parametrize(
    ("strategy", "bits"), [("boltzmann", 4), ({"path": "bootstrapped", "architecture_num_q_heads": 2}, 3)]
)
@pytest.mark.slow
def test_explore_dqn_solves_bitflip(strategy, bits):
    overrides = {"policy.type": "explore_dqn", "policy.exploration": strategy, "env.n_bits": bits}
    result = ding_ext.train("stock_bitflip_dqn", overrides)
    assert result.status == "solved"
    assert ding_ext.evaluate(result.run_dir, episodes=200).eval_return_mean > 0.9


@pytest.mark.slow
def test_an_env_that_raises_fails_the_run_by_name():
    with pytest.raises(RunError, match="the simulator broke"):
        ding_ext.train(toy_config({"type": "toy", "fault": "raise", "at": 20}, {"type": "dqn"}, 400))


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ("stock_bitflip_dqn", {"policy.learn.batchsize": 1}, "Did you mean policy.learn.batch_size"),
        ("stock_bitflip_dqn", {"policy.nonsense": None}, "policy.nonsense is not a setting"),
        ("stock_bitflip_dqn", {"max_env_steps": 1}, "Did you mean max_env_step"),
        ("stock_bitflip_dqn", {"env.nbits": 1}, "Did you mean env.n_bits"),
        ("stock_bitflip_dqn", {"policy.learn.batch_size": "big"}, "policy.learn.batch_size='big'.*a number"),
        ("stock_bitflip_dqn", {"policy.model.obs_shape": 3}, "does not fit the env, which gives 8"),
        ("stock_bitflip_dqn", {"policy.exploration": "boltzmann"}, "policy.type=explore_dqn"),
        ("stock_bitflip_dqn", {"policy.type": "explore_dqn", "policy.exploration": "ou_process"}, "These do"),
        ("stock_bitflip_dqn", {"policy.type": "sac"}, "does not work on this env's actions"),
        ("stock_dmc_sac", {"env.flatten_obs": False}, "env.flatten_obs=True"),
        ("stock_bitflip_dqn", {"policy.her": {"strategy": "final"}}, "policy.her cannot be used.*batched_dqn"),
    ],
)
def test_what_the_pipeline_would_ignore_or_crash_on_is_refused(config, overrides, message):
    with pytest.raises(ConfigError, match=message):
        ding_ext.train(config, overrides)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_our_configs_take_a_own_policy_with_the_envs_whole_range_and_our_cadence():
    assert resolve("pendulum_td3", {"policy.type": "sac"}).task.action_space.high == 1
    assert resolve("cartpole_ppo", {"policy.type": "ppo"}).make_policy().on_policy
    ding_ext.train("stock_bitflip_dqn", SHORT | {"eval_every": 64}, "r")
    assert [row["env_steps"] // 64 for row in metrics("r")] == [1, 2, 3]  # its collector overshoots n_sample


def test_a_key_of_di_engines_defaults_may_be_overridden():
    known = {"policy.priority": True, "policy.model.dueling": False, "env.manager.max_retry": 2}
    assert resolve(shipped_configs()["stock_bitflip_dqn"], known).config["policy"]["model"]["dueling"] is False
