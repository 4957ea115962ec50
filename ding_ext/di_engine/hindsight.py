"""DI-engine's DQN with `other.her`, which only a script of dizoo's runs, as the same settings for batched_dqn."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from ding_ext.core.settings import Count, NonNegative, Settings
from ding_ext.envs.bitflip import BitFlipSettings
from ding_ext.settings.loading import merge
from ding_ext.settings.overrides import assign, flatten, keep_only

_DQN_DEFAULTS = {
    "discount_factor": 0.97,
    "model": {"encoder_hidden_size_list": [128, 128, 64], "rescale_inputs": False},
    "learn": {"update_per_collect": 3, "batch_size": 64, "target_update_freq": 100},
}


class _Hindsight(Settings):
    her_strategy: str
    her_replay_k: Count = 1
    episode_size: Count | None = None
    sample_per_episode: Count | None = None


class _Epsilon(Settings):
    type: str = "exp"
    start: NonNegative = 0.95
    end: NonNegative = 0.1
    decay: Count = 10_000


class _Counts(Settings):
    n_episode: Count = 8
    replay_buffer_size: Count = 10_000  # episodes
    update_per_collect: Count
    eval_freq: Count | None = None


def as_batched_dqn(tree: Mapping[str, Any], overridden: Collection[str]) -> dict[str, Any]:
    """A key that is not translated here is passed on, so batched_dqn obeys or refuses it."""
    flat = flatten(merge(_DQN_DEFAULTS, tree["policy"]), is_leaf=lambda key: key in ("other.her", "other.eps"))
    her = _Hindsight.parse(flat.pop("other.her"), "policy.other.her")
    epsilon = _Epsilon.parse(flat.pop("other.eps", None) or {}, "policy.other.eps")
    moved = "collect.n_episode", "other.replay_buffer.replay_buffer_size", "eval.evaluator.eval_freq"
    given = {key.rpartition(".")[2]: flat.pop(key) for key in moved if key in flat}
    counts = _Counts.parse(given | {"update_per_collect": flat["learn.update_per_collect"]})
    for implied in "model.obs_shape", "model.action_shape", "collect.unroll_len":
        if f"policy.{implied}" not in overridden:
            flat.pop(implied, None)

    episode_steps = BitFlipSettings.parse(keep_only(tree["env"], ["n_bits"]), "env").n_bits
    steps_per_round = counts.n_episode * episode_steps
    policy: dict[str, Any] = {
        "her": {"strategy": her.her_strategy, "probability": 1.0},  # DI-engine trains on relabelled goals alone
        "exploration": {"path": "e_greedy", "epsilon_schedule": _schedule(epsilon)},
        "collect": {"n_sample": steps_per_round},
        "other": {"replay_buffer": {"replay_buffer_size": counts.replay_buffer_size * episode_steps}},
    }
    if her.episode_size and her.sample_per_episode and "policy.learn.batch_size" not in overridden:
        flat["learn.batch_size"] = her.episode_size * her.sample_per_episode * her.her_replay_k
    for key, value in (flat | {"type": "batched_dqn"}).items():
        assign(policy, key, value)

    translated = {key: value for key, value in tree.items() if key not in ("collector", "replay_buffer")}
    if counts.eval_freq:
        translated.setdefault("eval_every", math.ceil(counts.eval_freq / counts.update_per_collect) * steps_per_round)
    return translated | {"policy": policy}


def _schedule(epsilon: _Epsilon) -> Any:
    if epsilon.start == epsilon.end:
        return epsilon.start
    ends = {"initial_value": epsilon.start, "final_value": epsilon.end}
    if epsilon.type == "exp":
        return {"type": "exponential", **ends, "decay_coefficient": math.exp(-1 / epsilon.decay)}
    return {"type": epsilon.type, **ends, "decay_steps": epsilon.decay}
