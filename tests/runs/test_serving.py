"""A stored policy answers without its env."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext import ConfigError, RunError
from ding_ext.core.imports import UNNAMED, name_of
from tests.envs.scripted import Scripted, trained


def test_a_policy_from_a_notebook_loads_and_exports_once_its_env_is_gone():
    def make():
        return Scripted(actions=spaces.Discrete(3, start=5))

    trained(make)
    delattr(UNNAMED, name_of(make).rpartition(".")[2])
    action = ding_ext.load_policy("r").act([0.5, 0.5])
    assert (type(action), action in (5, 6, 7)) == (int, True)
    assert ding_ext.export("r", "p.onnx") == {"inputs": ["obs"], "outputs": ["action"]}
    with pytest.raises(ConfigError, match="defined in the script that trained this run"):
        ding_ext.evaluate("r")


def test_act_keeps_a_memory_until_reset():
    policy = trained(lambda: Scripted(actions=spaces.Box(-1, 1, (1,))), {"model": {"recurrent": True}})
    obs, state, expected = np.float32([0.9, -0.9]), None, []
    for _ in range(3):
        actions, extras = policy.compute_actions(obs[None], state)
        expected, state = [*expected, actions.item()], extras["state"]
    assert len(set(expected)) == 3
    assert [policy.act(obs).item() for _ in range(3)] == expected
    policy.reset()
    assert policy.act(obs).item() == expected[0]


@pytest.mark.parametrize("learner", ["batched_ppo", "batched_dqn"])
@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (2,)), spaces.Discrete(3)], ids=["Box", "Discrete"])
def test_a_missing_or_extra_batch_axis_is_named(learner, space):
    policy = trained(lambda: Scripted(space), {"type": learner})
    with pytest.raises(ValueError, match=r"without a batch axis, call policy.act\(obs\)"):
        policy.compute_actions(space.sample())
    with pytest.raises(ValueError, match="`act` takes one observation"):
        policy.act(np.array([space.sample()] * 5))


def test_an_export_replaces_only_its_own_output():
    trained(Scripted)
    ding_ext.export("r", "p.onnx")
    ding_ext.export("r", "p.onnx")
    model = Path("p.onnx").read_bytes()
    Path("p.onnx").write_text("the user's")
    with pytest.raises(ConfigError, match="add --overwrite"):
        ding_ext.export("r", "p.onnx")
    assert Path("p.onnx").read_text() == "the user's"
    ding_ext.export("r", "p.onnx", overwrite=True)
    assert Path("p.onnx").read_bytes() == model


def test_a_failed_export_leaves_no_file(monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    trained(Scripted)
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(RunError, match="Cannot write out/p.onnx: No space left"):
        ding_ext.export("r", "out/p.onnx")
    assert list(Path("out").iterdir()) == []
