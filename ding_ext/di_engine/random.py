"""The random baseline as a DI-engine policy."""

from typing import Any

import numpy as np
import torch
from ding.policy import Policy
from ding.policy.command_mode_policy_instance import DummyCommandModePolicy
from ding.utils import POLICY_REGISTRY, squeeze
from gym import spaces

from ding_ext.core.trees import stack, tree_map
from ding_ext.policies import RandomPolicy


def seed_from_torch() -> int:
    """DI-engine's pipelines pass a policy no seed. They seed torch just before they build it."""
    return torch.initial_seed()


@POLICY_REGISTRY.register("random")
class PipelineRandomPolicy(Policy):
    """Uniform over `model.action_shape` actions, or over [-1, 1] where `action_space` is "continuous"."""

    config = dict(
        type="random",
        priority=False,
        action_space="discrete",
        learn=dict(update_per_collect=1, batch_size=1),
        collect=dict(n_sample=64, unroll_len=1),
        eval=dict(evaluator=dict(eval_freq=10)),
        other=dict(replay_buffer=dict(replay_buffer_size=64)),
    )

    def _create_model(self, cfg: Any, model: Any = None) -> torch.nn.Module:
        if "action_shape" not in cfg.model:
            raise ValueError("The random policy needs policy.model.action_shape, as DI-engine shows it no env.")
        shape = squeeze(cfg.model.action_shape)
        if cfg.action_space == "continuous":
            space = spaces.Box(-1, 1, np.atleast_1d(shape).tolist())
        else:
            space = spaces.Discrete(shape) if isinstance(shape, int) else spaces.MultiDiscrete(shape)
        self._random = RandomPolicy(None, space, seed=seed_from_torch())
        return torch.nn.Module()

    def _forward(self, data: dict[int, Any], **_: Any) -> dict[int, Any]:
        actions = self._random.compute_actions(stack([tree_map(np.asarray, obs) for obs in data.values()]))[0]
        return {
            env: {"action": torch.atleast_1d(torch.tensor(action))} for env, action in zip(data, actions, strict=True)
        }

    _forward_collect = _forward_eval = _forward

    def _nothing(self, *_: Any) -> dict[str, Any]:
        """There is nothing to set up, to learn or to save."""
        return {}

    _init_eval = _forward_learn = _state_dict_learn = _load_state_dict_learn = _nothing

    def _init_learn(self) -> None:
        self._priority = False

    def _init_collect(self) -> None:
        self._unroll_len = 1

    def _monitor_vars_learn(self) -> list[str]:
        return []

    def _process_transition(self, obs: Any, policy_output: dict[str, Any], timestep: Any) -> dict[str, Any]:
        return {"obs": obs, "action": policy_output["action"], "reward": timestep.reward, "done": timestep.done}

    def _get_train_sample(self, transitions: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return transitions


@POLICY_REGISTRY.register("random_command")
class PipelineRandomCommandPolicy(PipelineRandomPolicy, DummyCommandModePolicy):
    pass
