"""The batch Policy interface, the learners that the array loop runs, and the bases for one of your own."""

from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_object
from ding_ext.policies.base import Policy, PolicySettings
from ding_ext.policies.dqn import DQNPolicy
from ding_ext.policies.learner import Learner
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.policies.random import RandomPolicy
from ding_ext.policies.sac import SACPolicy
from ding_ext.policies.settings import LearnerSettings
from ding_ext.policies.slateq import SlateQPolicy
from ding_ext.policies.td3 import TD3Policy
from ding_ext.policies.transition_learner import ReturnSettings, TransitionLearner

POLICIES: dict[str, type[Policy]] = {
    "random": RandomPolicy,
    "batched_dqn": DQNPolicy,
    "batched_ppo": PPOPolicy,
    "batched_sac": SACPolicy,
    "batched_td3": TD3Policy,
    "slateq": SlateQPolicy,
}

__all__ = [
    "POLICIES", "Learner", "LearnerSettings", "Policy", "PolicySettings", "RandomPolicy", "ReturnSettings",
    "TransitionLearner", "policy_class",
]  # fmt: skip


def policy_class(name: str) -> type[Policy] | None:
    """One of ours, or the user's module:Class. None for any other name, such as those of DI-engine's policies."""
    if ":" not in name:
        return POLICIES.get(name)
    cls = import_object(name, "policy.type")
    if not (isinstance(cls, type) and issubclass(cls, Policy)):
        raise ConfigError(f"policy.type={name} must name a subclass of ding_ext.policies.Policy.")
    if missing := sorted(cls.__abstractmethods__):
        raise ConfigError(f"policy.type={name} must define {' and '.join(missing)}.")
    return cls
