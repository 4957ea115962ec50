"""The settings that `auto` derives from a control log."""

import math
from typing import Any

import numpy as np

from ding_ext.control_logs.log import ControlLog
from ding_ext.policies.parts.behaviour import are_options, gentle_exploration
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import merge

Tree = dict[str, Any]
CLONING, IQL = "cloning", "iql"
_BATCH = 256
_PASSES, _UPDATES = 16, (1_500, 100_000)  # more passes would learn the log's noise by heart
_SHORT_EPISODE = 100  # steps


def _network_settings(numbers: int) -> Tree:
    """For observations of so many numbers."""
    width = int(np.clip(64 * math.ceil(numbers / 8), 64, 256))
    model = {"encoder_hidden_size_list": [width, width], "layer_norm": True, "rescale_inputs": False}
    learn = {"optimizer": "muon", "batch_size": _BATCH, "learning_rate": 4e-3, "anneal": True, "weight_decay": 0.03}
    return {"normalize_observations": True, "model": model, "learn": learn | {"betas": [0.9, 0.99]}}


def learner_for(log: ControlLog) -> str:
    return CLONING if log.reward is None else IQL


def recipe(log: ControlLog, learner: str) -> Tree:
    """A part of a config. Its steps are logged ones, drawn at random."""
    steps = _BATCH * int(np.clip(_PASSES * len(log.obs) / _BATCH, *_UPDATES))
    policy = {"type": learner} | _network_settings(log.obs.shape[1])
    if values := log.action_values():
        policy |= {"action_values": values, "exploration": plain(gentle_exploration(are_options(values)))}
    if learner == IQL:
        # An expectile above a half also favours the critics' errors, and that adds up over the horizon.
        discount, horizon = _discount_and_horizon(log)
        learn = {"expectile": round(0.5 + min(3 / horizon, 0.2), 3), "target_theta": 0.1}
        policy = merge(policy, {"discount_factor": discount, "learn": learn})
    return {"max_env_step": steps, "eval_every": steps // 8, "policy": policy}


def _discount_and_horizon(log: ControlLog) -> tuple[float, float]:
    """No discount where short episodes really end. Otherwise a step has half an episode ahead of it."""
    if log.is_final[log.is_last].mean() > 0.9 and log.lengths.max() <= _SHORT_EPISODE:
        return 1.0, float(log.lengths.mean()) / 2
    horizon = float(np.clip(log.lengths.max() / 2, 20, 100))
    return round(1 - 1 / horizon, 4), horizon
