"""dizoo's configs run as they were meant, or are refused."""

import re
from pathlib import Path

import dizoo
import numpy as np
import pytest
import torch
from ding.policy import CQLPolicy
from ding.utils import ENV_REGISTRY, POLICY_REGISTRY

import ding_ext
from ding_ext.core.errors import ConfigError, Notice
from ding_ext.settings import text
from ding_ext.settings.loading import load_config
from ding_ext.settings.overrides import get
from ding_ext.sources import resolve
from tests.toys import ROOT

DIZOO = Path(dizoo.__file__).parent
CLASSIC = [path for path in sorted(DIZOO.glob("classic_control/*/config/**/*.py")) if path.stem != "__init__"]
HER = DIZOO / "bitflip/config/bitflip_her_dqn_config.py"


def pendulum(name):
    return DIZOO / f"classic_control/pendulum/config/pendulum_{name}_config.py"


def is_serial(path):
    """By what the file's own `__main__` imports, which the product never reads."""
    main = path.read_text(encoding="utf-8").partition("__main__")[2]
    return (
        bool(re.search(r"\n +from ding.entry import serial_pipeline(_onpolicy)?\n", main)) and "DDPContext" not in main
    )


@pytest.mark.slow
def test_the_classic_configs_build_and_act_unless_they_are_for_another_entry():
    refusals = {}
    for path in CLASSIC:
        try:
            plan = resolve(path, {"policy.cuda": False})
        except ConfigError as error:
            refusals[path] = str(error)
            continue
        obs = plan.task.observation_space.sample()[None].repeat(5, axis=0)
        actions, _ = plan.make_policy().compute_actions(obs)
        assert actions.shape == (5, *plan.task.action_space.shape), path
        assert np.isfinite(actions).all(), path
    assert "at least env.collector_env_num=8" in refusals.pop(pendulum("pg"))
    assert list(refusals) == [path for path in CLASSIC if not is_serial(path)]
    assert all("in DI-engine" in message for message in refusals.values())
    counts = f"**{len(CLASSIC) - len(refusals) - 1} run and {len(refusals) + 1} are refused**"
    assert counts in (ROOT / "docs" / "migrating.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cql", "policy.type=discrete_cql: this config learns from a data set"),
        ("ppo_icm", "reward_model: this config learns a reward model"),
        ("sqil", "policy.collect.model_path: this config learns from an expert's"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(name, message):
    with pytest.raises(ConfigError, match=message):
        ding_ext.train(DIZOO / f"classic_control/cartpole/config/cartpole_{name}_config.py")
    assert not list(Path().iterdir())


@POLICY_REGISTRY.register("my_cql")
class MyCQL(CQLPolicy):
    pass


def test_world_models_and_a_subclass_of_an_offline_policy_are_refused():
    config = load_config(pendulum("sac"))
    for change, message in ({"world_model": {"type": "mbpo"}}, "world model"), ({"policy": {"type": "my_cql"}}, "data"):
        with pytest.raises(ConfigError, match=message):
            resolve(config | change)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shorter"),
    [("ppo", {"policy.collect.n_sample": 100}), ("d4pg", {"policy.random_collect_size": 160}), ("bdq", {})],
)
def test_pendulum_configs_train_and_evaluate(name, shorter, monkeypatch):
    overrides = {"max_env_step": 300, "env.n_evaluator_episode": 2, "env.evaluator_env_num": 2, **shorter}
    result = ding_ext.train(pendulum(name), overrides)
    assert result.updates > 0

    env_class, returns = ENV_REGISTRY.get("pendulum"), []
    step = env_class.step

    def watched_step(env, action):
        timestep = step(env, action)
        if timestep.done:
            returns.append(float(timestep.info["eval_episode_return"]))
        return timestep

    monkeypatch.setattr(env_class, "step", watched_step)
    assert ding_ext.evaluate(result.run_dir, episodes=2).eval_return_mean == pytest.approx(np.mean(returns), rel=1e-4)


def test_an_activation_survives_the_saved_config():
    config = load_config(pendulum("ppo"))
    config["policy"]["model"]["activation"] = torch.nn.LeakyReLU(0.3)
    Path("saved.yaml").write_text(text.dump(resolve(config).config))
    layers = resolve("saved.yaml").make_policy().inner._model.modules()
    assert {layer.negative_slope for layer in layers if isinstance(layer, torch.nn.LeakyReLU)} == {0.3}
    config["policy"]["model"]["activation"] = torch.nn.PReLU()
    with pytest.raises(ConfigError, match="PReLU.* cannot be saved"):
        resolve(config)


def test_the_hindsight_config_becomes_batched_dqn_and_says_so():
    overrides = {"env.n_bits": 7, "policy.other.her.her_strategy": "final", "policy.double": False}
    with pytest.warns(Notice, match="runs as batched_dqn with policy.her"):
        config = resolve(HER, overrides).config
    expected = {
        "type": "batched_dqn",
        "her.strategy": "final",
        "her.probability": 1,
        "double": False,
        "discount_factor": 0.8,
        "exploration.epsilon_schedule.initial_value": 0.2,
        "learn.batch_size": 32 * 4,  # episodes times samples of each
        "learn.target_update_freq": 500,
        "collect.n_sample": 8 * 7,  # episodes times their length
        "other.replay_buffer.replay_buffer_size": 4000 * 7,
    }
    assert {key: get(config["policy"], key) for key in expected} == expected
    with pytest.raises(ConfigError, match="policy.priority is not a setting"):
        resolve(HER, {"policy.priority": True})


@pytest.mark.slow
def test_the_hindsight_config_solves_unchanged():
    with pytest.warns(Notice, match="runs as batched_dqn"):
        assert ding_ext.train(HER).status == "solved"
