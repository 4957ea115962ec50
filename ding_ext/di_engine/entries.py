"""Telling which of DI-engine's configs need another entry than its two serial pipelines.

Those pipelines accept nearly any config, and skip in silence whatever they do not know.
"""

from collections.abc import Mapping
from typing import Any

from ding.utils import POLICY_REGISTRY

from ding_ext.core.errors import ConfigError
from ding_ext.settings.overrides import get

# What the config is for, the entry of DI-engine that does that, and the settings and policies that give it away.
_OTHER_ENTRIES = (
    ("learns a reward model", "an entry such as serial_pipeline_reward_model_offpolicy", "reward_model", ""),
    ("adds intrinsic rewards", "serial_pipeline_ngu", "rnd_reward_model episodic_reward_model", "ngu"),
    ("learns a world model", "an entry such as serial_pipeline_dyna", "world_model", "mbsac stevesac dreamer"),
    ("imitates an expert", "an entry such as serial_pipeline_bc", "bco", "bc ibc pc_bfs"),
    (
        "learns from a data set",
        "an entry such as serial_pipeline_offline",
        "dataset policy.collect.data_path policy.learn.dataset_path",
        "cql discrete_cql td3_bc bcq edac dt pd qgpo",
    ),
    (
        "collects a data set with a trained policy",
        "collect_demo_data",
        "policy.collect.save_path policy.collect.expert_data_path policy.collect.state_dict_path",
        "r2d2_collect_traj offppo_collect_traj",
    ),
    (
        "learns from an expert's demonstrations",
        "an entry such as serial_pipeline_sqil",
        "policy.collect.model_path policy.expert_random_collect_size",
        "sqil_sac dqfd r2d3",
    ),
    ("trains in phases", "serial_pipeline_onpolicy_ppg", "level_replay", "ppg"),
    ("learns an action embedding", "serial_pipeline_td3_vae", "", "td3_vae"),
    ("keeps several replay buffers", "a main script of its own", "policy.other.replay_buffer.multi_buffer", ""),
    ("trains on several GPUs", "DDPContext", "policy.multi_gpu policy.learn.multi_gpu", ""),
    ("trains on several machines", "parallel_pipeline", "comm_learner comm_collector", ""),
)


def refuse_other_entries(config: Mapping[str, Any]) -> None:
    name = config["policy"]["type"]
    lineage = POLICY_REGISTRY[name].__mro__ if name in POLICY_REGISTRY else ()  # a user's subclass needs the same
    for purpose, entry, keys, policies in _OTHER_ENTRIES:
        signs = [key for key in keys.split() if get(config, key)]
        if any(policy == name or dict.get(POLICY_REGISTRY, policy) in lineage for policy in policies.split()):
            signs.insert(0, f"policy.type={name}")
        if signs:
            raise ConfigError(
                f"{signs[0]}: this config {purpose}, which needs {entry} in DI-engine. "
                "ding_ext runs serial_pipeline and serial_pipeline_onpolicy, which would leave that out."
            )
