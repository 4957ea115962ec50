import numpy as np
import pytest
import torch

import ding_ext
from ding_ext.core.errors import ConfigError
from tests.toys import metrics, toy_config, weights

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SMALL = {"collect": {"n_sample": 32}, "learn": {"batch_size": 32}}
FEW = {"env.n_evaluator_episode": 4, "env.stop_value": None}
NORMALISED = {"normalize_observations": True, "normalize_rewards": True}


def on(env_id, **policy):
    return toy_config({"type": "gymnasium", "env_id": env_id}, SMALL | policy, 128)


CONFIGS = {
    "hindsight": ("bitflip", {"max_env_step": 512}),
    "slateq": ("recsim_slateq", {"max_env_step": 4096}),
    "auto": ({"env": "Pendulum-v1"}, {"max_env_step": 1100}),
    "sparse": (on("Taxi-v4", type="batched_dqn", exploration="bootstrapped", max_nonzeros=1), {}),
    "noisy": (on("CartPole-v1", type="batched_dqn", exploration="parameter_noise", curiosity="rnd"), {}),
    "pictures": (on("Cue-v0", type="batched_dqn", action_gap=0.5), {}),
    "encoder": (on("CartPole-v1", type="batched_dqn", model={"encoder": "tests.own:batch_normed"}), {}),
    "td3": (on("Pendulum-v1", type="batched_td3", **NORMALISED), {}),
    "sac": (
        on("Reach-v0", type="batched_sac", her={"candidates": 4, "imitation": 1}, relative_goals=True, **NORMALISED),
        {},
    ),
    "masked ppo": (on("Cue-v0", type="batched_ppo", curiosity="episodic"), {}),
    "gaussian ppo": (on("Pendulum-v1", type="batched_ppo", **NORMALISED), {}),
    "memory": (on("CartPole-v1", type="batched_ppo", model={"recurrent": True}), {}),
}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_it_is_refused():
    with pytest.raises(ConfigError, match="policy.cuda=False"):
        ding_ext.train("bitflip", {"policy.cuda": True})


@needs_gpu
@pytest.mark.parametrize("name", ["bitflip", "cartpole_ppo", "pendulum_td3"])
def test_shipped_configs_learn(name):
    assert ding_ext.train(name, {"policy.cuda": True}).status == "solved"


@needs_gpu
@pytest.mark.parametrize("name", CONFIGS)
def test_a_run_moves_between_the_devices(name):
    config, overrides = CONFIGS[name]
    steps = ding_ext.train(config, FEW | overrides | {"policy.cuda": True}, "r").env_steps
    for cuda in False, True:
        before, updates, steps = weights("r"), metrics("r")[-1]["updates"], 2 * steps
        ding_ext.train(None, {"max_env_step": steps, "policy.cuda": cuda}, "r", resume=True)
        assert metrics("r")[-1]["updates"] > updates > 0
        assert any(not np.array_equal(array, before[key]) for key, array in weights("r").items())
    on_cpu, on_gpu = (ding_ext.evaluate("r", {"policy.cuda": cuda}).eval_return_mean for cuda in (False, True))
    assert on_gpu == pytest.approx(on_cpu, rel=0.02)
