"""A DI-engine policy behind our interface, for evaluation."""

import contextlib
import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from ding.policy import create_policy
from ding.torch_utils import to_ndarray

from ding_ext.core.errors import ConfigError, describe
from ding_ext.core.imports import quiet
from ding_ext.core.protocols import Task
from ding_ext.core.trees import Tree
from ding_ext.di_engine.config import adapter_for, compiled_policy_config
from ding_ext.policies import Policy
from ding_ext.policies.base import Extras, Weights, check_weights
from ding_ext.policies.networks import select_device


class DIEnginePolicy(Policy):
    """`inner` is the DI-engine policy. During training it is the pipeline's own."""

    def __init__(self, config: Mapping[str, Any], task: Task) -> None:
        self.task, self.needs_updates = task, config["policy"]["type"] != "random"
        cfg, self._space = compiled_policy_config(config), task.action_space
        self.adapter = adapter_for(config, task)
        select_device(cfg.cuda)  # DI-engine would fall back to the CPU in silence
        self.on_policy: bool = cfg.on_policy
        self.losses: dict[str, float] = {}
        try:
            with quiet(), contextlib.redirect_stdout(None), torch.random.fork_rng([]):
                # With the learning part too, so that a bad setting shows before there is a run folder.
                self.inner: Any = create_policy(cfg, enable_field=["learn", "eval", "command"])
        except ConfigError:
            raise
        except Exception as error:
            raise ConfigError(f"DI-engine cannot build this policy with these settings. {describe(error)}") from error

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        """A recurrent policy keeps its own memory, so `state` only marks the rows that have begun an episode."""
        mode, rows = self.inner.eval_mode, torch.from_numpy(self.adapter.to_model(obs))
        if state is None:
            mode.reset()
        elif not state.all():
            mode.reset(np.flatnonzero(~state).tolist())
        outputs = mode.forward(dict(enumerate(rows)))
        chosen = [self.adapter.to_env(to_ndarray(output["action"])) for output in outputs.values()]
        actions = np.array(chosen, self._space.dtype)
        return actions.reshape(len(rows), *self._space.shape), {"state": np.ones(len(rows), bool)}

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, float]:
        raise NotImplementedError("A DI-engine policy learns only in its pipeline. Use a batched_* learner.")

    def for_evaluation(self, seed: int) -> Self:
        return copy.copy(self)

    def metrics(self) -> dict[str, float]:
        return self.losses

    def get_weights(self) -> Weights:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.inner._model.state_dict().items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        check_weights(weights, self.get_weights())
        self.inner._model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
