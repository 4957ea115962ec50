import copy
import sys
from pathlib import Path

import numpy as np
import pytest

from ding_ext.core.errors import ConfigError
from ding_ext.exploration import STRATEGIES, BoltzmannParameters
from ding_ext.settings import text
from ding_ext.settings.loading import shipped_configs
from ding_ext.settings.overrides import get
from ding_ext.sources import resolve
from tests.toys import same_weights, toy_config


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * name.startswith("fetch")) for name in shipped_configs()]
)
def test_a_shipped_config_survives_yaml_and_takes_the_random_policy(name):
    config = resolve(name).config
    Path("saved.yaml").write_text(text.dump(config))
    assert resolve("saved.yaml").config == config
    assert resolve(name, {"policy.type": "random"}).make_policy().get_weights() == {}


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.slow
def test_every_strategy_trains_by_one_override(name, monkeypatch):
    continuous = name in ("additive_noise", "truncated_normal", "ou_process")
    config = {"categorical": "cartpole_ppo", "continuous_entropy": "pendulum_ppo"}.get(name, "cartpole_dqn")
    small = {"policy.exploration": name, "policy.collect.n_sample": 32}
    small |= {} if "ppo" in config else {"policy.random_collect_size": 0}
    trainer = resolve("pendulum_td3" if continuous else config, small).make_trainer()
    strategy, chosen, taken = trainer.policy.exploration, [], []
    get_action, step = strategy.get_action, trainer.envs.step

    def choose(*arguments):
        result = get_action(*arguments)
        chosen.append(np.array(result[0] if isinstance(result, tuple) else result).ravel())
        return result

    def take(actions):
        taken.append(np.array(actions).ravel())
        return step(actions)

    monkeypatch.setattr(strategy, "get_action", choose)
    monkeypatch.setattr(trainer.envs, "step", take)
    trainer.start(None)
    before = copy.deepcopy(trainer.policy.get_weights())
    trainer.run(lambda: trainer.env_steps < 128, None)
    assert (strategy.path(), strategy.steps) == (STRATEGIES[name], trainer.env_steps)
    np.testing.assert_allclose(np.concatenate(taken), np.concatenate(chosen), rtol=1e-5, atol=1e-6)
    assert not same_weights(before, trainer.policy.get_weights())


@pytest.mark.parametrize(
    "spelling",
    ["boltzmann", "ding_ext.exploration:Boltzmann", {"path": "boltzmann"}, BoltzmannParameters()],
)
def test_a_new_strategy_drops_the_old_ones_settings_before_other_overrides_apply(spelling):
    overrides = {"policy.exploration.temperature_schedule.final_value": 0.3, "policy.exploration": spelling}
    assert resolve("bitflip", overrides).config["policy"]["exploration"] == {
        "path": "ding_ext.exploration:Boltzmann",
        "temperature_schedule": {"type": "linear", "initial_value": 1, "final_value": 0.3, "decay_steps": 10_000},
    }


def test_naming_the_files_own_components_changes_nothing():
    same = {"policy.exploration": "e_greedy", "policy.type": "batched_dqn", "env.type": "bitflip"}
    assert resolve("bitflip", same).config == resolve("bitflip").config


def test_overrides_reach_schedules_and_defaults():
    key = "policy.exploration.epsilon_schedule"
    assert get(resolve("cartpole_dqn", {f"{key}.type": "constant"}).config, key) == {
        "type": "constant",
        "initial_value": 1,
    }
    key, constant = "policy.learn.learning_rate_factor", {"type": "constant", "initial_value": 0.5}
    assert get(resolve("recsim_slateq", {key: constant}).config, key) == constant
    key = "policy.exploration.evaluation_noise"
    assert get(resolve("pendulum_ppo", {key: 0.1}).config, key) == 0.1


@pytest.mark.parametrize(
    ("config", "overrides", "mark"),
    [
        ("pendulum_td3", {"env.env_id": "MountainCarContinuous-v0"}, None),
        ("dmc_cartpole_td3", {"env.task": "swingup"}, None),
        ("dmc_cartpole_td3", {"env.task": "swingup", "env.stop_value": 7}, 7),
        ("dmc_cartpole_td3", {"env.task": "balance"}, 975),
        ("bsuite_catch", {"env.bsuite_id": "cartpole/0"}, None),
        ("bsuite_deep_sea", {"env.bsuite_id": "deep_sea/10"}, 0.9),
    ],
)
def test_another_task_loses_the_pass_mark(config, overrides, mark):
    assert resolve(config, overrides).settings.env.stop_value == mark


@pytest.mark.parametrize(("name", "config"), [("td3", "pendulum_td3"), ("sac", "pendulum_ppo"), ("dqn", "bitflip")])
def test_a_own_policy_does_not_inherit_our_model(name, config):
    plan = resolve(config, {"policy.type": name})
    assert "encoder_hidden_size_list" not in plan.config["policy"]["model"]
    with pytest.raises(NotImplementedError, match="only in its pipeline"):
        plan.make_policy().learn_on_batch({})


def test_a_module_beside_the_config_is_found_again_from_the_saved_one(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("project").mkdir()
    Path("project/beside.py").write_text("from ding_ext.exploration import Greedy\nclass Mine(Greedy): pass")
    Path("project/c.yaml").write_text("env: {type: bitflip}\npolicy: {type: batched_dqn, exploration: 'beside:Mine'}")
    Path("saved.yaml").write_text(text.dump(resolve("project/c.yaml").config))
    del sys.modules["beside"], sys.path[-1]
    assert type(resolve("saved.yaml").make_policy().exploration).__name__ == "Mine"


def test_a_new_type_keeps_only_the_shared_settings():
    old = resolve("bitflip").config
    new = resolve(
        "bitflip", {"policy.type": "batched_ppo", "env": {"type": "gymnasium", "env_id": "CartPole-v1"}}
    ).config
    for key in "policy.learn.learning_rate", "policy.model.encoder_hidden_size_list", "env.collector_env_num":
        assert get(new, key) == get(old, key)
    assert [get(new, key) for key in ("policy.her", "env.n_bits", "env.stop_value")] == [None] * 3
    google = resolve("recsim_slateq", {"env.type": "RecSim-v1"}).config["env"]
    assert google == resolve("recsim_slateq").config["env"] | {"type": "RecSim-v1", "factory": None, "kwargs": {}}


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ("bitflip", {"env.colector_env_num": 1}, "Did you mean env.collector_env_num"),
        ("bitflip", {"policy.learning_rate": 1}, "Did you mean policy.learn.learning_rate"),
        ("bitflip", {"policy.exploration.epsilon": 1}, "policy.exploration.epsilon is not a setting.*epsilon_schedule"),
        ("bitflip", {"polcy.type": "random"}, "Did you mean policy"),
        ("bitflip", {"policy.type": "batch_dqn"}, "Did you mean batched_dqn"),
        ("bitflip", {"policy.exploration": "boltzman"}, "Did you mean boltzmann"),
        ("bitflip", {"policy.exploration": "nowhere:Nothing"}, "cannot import 'nowhere'"),
        ("bitflip", {"policy.her.strategy": "last"}, "'future', 'final' or 'episode'"),
        ("bitflip", {"policy.learn": 3}, "should be a section"),
        ("bitflip", {"policy.her": "final"}, "such as policy.her.strategy"),
        ("bitflip", {"policy.her": False}, "None leaves it unset"),
        ("bitflip", {"policy.model.encoder_hidden_size_list": 64}, r"such as \[64\]"),
        ("bitflip", {"n_bits": 8}, "Did you mean env.n_bits"),
        ("bitflip", {"policy.type": "PPO"}, "Did you mean ppo"),
        ("bitflip", {"policy.exploration": "EGreedy"}, "Did you mean e_greedy"),
        ("bitflip", {"env.type": "unimported"}, "env.import_names"),
        ("recsim_slateq", {"policy.type": "batched_dqn"}, "env.convert_to_discrete_action_space"),
        ("recsim_dqn", {"policy.type": "slateq"}, "env.convert_to_discrete_action_space"),
        ("bitflip", {"seed.x": 1, "seed": 0}, "not a section"),
        ("bitflip", {"env.n_bits": True}, "not a switch"),
        ("bitflip", {"env.n_bits": 2.5}, "valid integer"),
        ("bitflip", {"policy.learn.learning_rate": float("nan")}, "finite"),
        ("bitflip", {"env.stop_value": float("nan")}, "env.stop_value=nan"),
        ("bitflip", {"env_manager.type": "subproces"}, "Did you mean subprocess"),
        ("bitflip", {"policy.exploration": "ou_process"}, "These do: greedy, e_greedy, boltzmann, bootstrapped, ucb"),
        ("bitflip", {"policy.type": "batched_td3"}, "needs continuous"),
        ("bitflip", {"policy.type": "slateq"}, "needs slates"),
        ("cartpole_ppo", {"policy.exploration": "e_greedy"}, r"These do: categorical\."),
        ("pendulum_ppo", {"policy.exploration": "ou_process"}, r"These do: continuous_entropy\."),
        ("cartpole_dqn", {"policy.her.strategy": "final"}, "declares no goal"),
        ("recsim_slateq", {"env.slate_size": 11}, "slate_size=11 exceeds num_candidates=10"),
        ("recsim_slateq", {"policy.exploration": "ucb"}, r"These do: greedy, e_greedy, boltzmann\."),
        ("recsim_dqn", {"env.flatten_obs": True}, "would drop this env's action mask"),
        (toy_config({"type": "toy"}, {"type": "random"}, 1), {"env.stop_valu": 1}, "Did you mean env.stop_value"),
        # The limits.
        ("bitflip", {"env.n_bits": 10**9}, "less than or equal to 4096"),
        ("bitflip", {"env.collector_env_num": 10**9}, "less than or equal to 16384"),
        ("bitflip", {"env.collector_env_num": 300, "env_manager.type": "subprocess"}, "limit of 256"),
        ("bitflip", {"policy.other.replay_buffer.replay_buffer_size": 10**10}, "limit is 16 GiB"),
        ("bitflip", {"policy.model.encoder_hidden_size_list": [10**6, 10**6]}, "limit is 200,000,000"),
        ("cartpole_ppo", {"policy.collect.n_sample": 10**10}, "limit is 16 GiB"),
        ("recsim_slateq", {"env.num_candidates": 10**6}, "less than or equal to 10000"),
        ("recsim_dqn", {"env.slate_size": 7}, "limited to 1,000,000"),
    ],
)
def test_a_mistake_is_explained(config, overrides, message):
    with pytest.raises(ConfigError, match=message):
        resolve(config, overrides).make_trainer()
