"""The batch Policy interface, and the learners that the array loop runs."""

from ding_ext.policies.base import Policy
from ding_ext.policies.dqn import DQNPolicy
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.policies.random import RandomPolicy
from ding_ext.policies.slateq import SlateQPolicy
from ding_ext.policies.td3 import TD3Policy

POLICIES: dict[str, type[Policy]] = {
    "random": RandomPolicy,
    "batched_dqn": DQNPolicy,
    "batched_ppo": PPOPolicy,
    "batched_td3": TD3Policy,
    "slateq": SlateQPolicy,
}

__all__ = ["POLICIES", "Policy", "RandomPolicy"]
