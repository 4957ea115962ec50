from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext import ConfigError, RunError
from ding_ext.cli import main
from ding_ext.core.conversion import fit
from ding_ext.core.trees import stack
from tests.envs.scripted import Scripted, trained
from tests.toys import TINY, finish, start, toy_config

ALONE = """
import sys, numpy, onnxruntime
for name in sys.argv[1:]:
    data = numpy.load(f"{name}.npz")
    (action,) = onnxruntime.InferenceSession(f"{name}.onnx").run(["action"], {"obs": data["obs"]})
    numpy.testing.assert_allclose(action, data["action"], atol=1e-4)
    assert action.dtype == data["action"].dtype
assert not {"torch", "ding_ext"} & set(sys.modules)
"""
SMALL = {"model": {"encoder_hidden_size_list": [8]}, "collect": {"n_sample": 32}, "normalize_observations": True}


@pytest.mark.slow
def test_the_shipped_policies_act_the_same_without_torch():
    names = "bitflip", "cartpole_ppo", "pendulum_td3", "pendulum_ppo"
    for name in names:
        ding_ext.train(name, {"max_env_step": 2048, "env.n_evaluator_episode": 1}, name)
        assert main(["export", name, "-o", f"{name}.onnx"]) == 0
        policy = ding_ext.load_policy(name)
        obs = np.random.default_rng(0).random((300, *policy.task.observation_space.shape), np.float32)
        np.savez(name, obs=obs, action=policy.compute_actions(obs)[0])
    status, _, err = finish(start("-c", ALONE, *names))
    assert status == 0, err


@pytest.mark.parametrize(
    ("env", "policy", "inputs"),
    [
        ({"env_id": "Cue-v0"}, {"type": "batched_dqn", "exploration": "bootstrapped"}, {"picture", "action_mask"}),
        ({"env_id": "Cue-v0"}, {"type": "batched_ppo"}, {"picture", "action_mask"}),
        ({"env_id": "Taxi-v4"}, {"type": "batched_dqn", "exploration": "ucb"}, {"observation", "action_mask"}),
        (
            {"env_id": "Blackjack-v1"},
            {"type": "batched_dqn", "exploration": {"evaluation_epsilon": 1}},
            {"obs.0", "obs.1", "obs.2"},
        ),
        (
            {"env_id": "Reach-v0"},
            {"type": "batched_sac", "relative_goals": True},
            {"observation", "achieved_goal", "desired_goal"},
        ),
        ({"env_id": "CartPole-v1"}, {"type": "batched_dqn", "model": {"encoder": "tests.own:normed"}}, {"obs"}),
        (
            {"env_id": "MiniGrid-Empty-5x5-v0"},
            {"type": "batched_ppo", "model": {"grid_codes": 4}},
            {"image", "direction"},
        ),
    ],
)
@pytest.mark.slow
def test_masks_nesting_and_normalisation_are_in_the_file(env, policy, inputs):
    ding_ext.train(
        toy_config({"type": "gymnasium", "n_evaluator_episode": 1, **env}, SMALL | policy, 32), output_dir="r"
    )
    assert set(ding_ext.export("r", "p.onnx")["inputs"]) == inputs
    greedy = ding_ext.load_policy("r").for_evaluation(0, noise=False)
    made = ding_ext.make_env("gymnasium", **env, info_mask=True)
    made.seed(1)
    obs = fit(greedy.task.observation_space, stack([made.reset() for _ in range(20)]), batch=(20,))  # in its dtypes
    feed = (
        obs
        if isinstance(obs, dict)
        else dict(zip(sorted(inputs), obs if isinstance(obs, tuple) else [obs], strict=True))
    )
    np.testing.assert_allclose(
        onnxruntime.InferenceSession("p.onnx").run(None, feed)[0], greedy.compute_actions(obs)[0], atol=1e-5
    )


@pytest.mark.parametrize(
    ("config", "overrides", "error", "message"),
    [
        ("bitflip", {"policy.type": "random"}, ConfigError, "RandomPolicy cannot be exported"),
        ("pendulum_td3", {"policy.model.encoder": "tests.own:Branching"}, RunError, "differs from the real one"),
    ],
)
def test_what_cannot_be_exported_leaves_the_old_file(config, overrides, error, message):
    brief = {"max_env_step": 8, "env.n_evaluator_episode": 1}
    ding_ext.train(config, overrides | brief, "r", callbacks=lambda *_: True)  # called off, so it needs no update
    Path("p.onnx").write_text("old")
    with pytest.raises(error, match=message):
        ding_ext.export("r", "p.onnx", overwrite=True)
    assert Path("p.onnx").read_text() == "old"


def test_an_export_cannot_overwrite_a_file_of_the_run():
    ding_ext.train("bitflip", TINY, "r")
    with pytest.raises(ConfigError, match="must end in .onnx"):
        ding_ext.export("r", "r/ckpt/best.pt")


@pytest.mark.parametrize("mask", [None, (np.int8([0, 0, 1]), np.int8([1, 1]))], ids=["no mask", "mask"])
def test_choices_of_unequal_sizes_stay_legal_in_the_file(mask):
    trained(lambda: Scripted(spaces.Box(0, 1), spaces.MultiDiscrete([3, 2]), mask=lambda _: mask))
    inputs = ding_ext.export("r", "p.onnx")["inputs"]
    feed = {inputs[0]: np.zeros((3, 1), np.float32)}
    if mask is not None:
        feed["action_mask"] = np.int8([[1, 0, 0, 0, 1], [0, 1, 0, 1, 0], [0, 0, 1, 0, 1]])
    (actions,) = onnxruntime.InferenceSession("p.onnx").run(None, feed)
    assert (actions < [3, 2]).all()
    assert mask is None or actions.tolist() == [[0, 1], [1, 0], [2, 1]]
