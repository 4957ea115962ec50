"""The batch Policy interface, the learners that the array loop runs, and the bases for one of your own."""

from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_object
from ding_ext.policies.base import Policy, PolicySettings
from ding_ext.policies.learner import Learner, TransitionLearner
from ding_ext.policies.parts.transitions import ReturnSettings
from ding_ext.policies.random import RandomPolicy
from ding_ext.policies.settings import LearnerSettings

POLICIES = {
    "random": "ding_ext.policies.random:RandomPolicy",
    "batched_dqn": "ding_ext.policies.dqn:DQNPolicy",
    "batched_ppo": "ding_ext.policies.ppo:PPOPolicy",
    "batched_sac": "ding_ext.policies.sac:SACPolicy",
    "batched_td3": "ding_ext.policies.td3:TD3Policy",
    "policy_search": "ding_ext.policies.search:SearchPolicy",
    "item_ppo": "ding_ext.policies.item_ppo:ItemPPOPolicy",
    "cloning": "ding_ext.policies.cloning:CloningPolicy",
    "iql": "ding_ext.policies.iql:IQLPolicy",
    "slateq": "ding_ext.recommenders.slateq:SlateQPolicy",
    "two_tower": "ding_ext.recommenders.two_tower:TwoTowerPolicy",
}

__all__ = [
    "POLICIES", "Learner", "LearnerSettings", "Policy", "PolicySettings", "RandomPolicy", "ReturnSettings",
    "TransitionLearner", "policy_class",
]  # fmt: skip


def policy_class(name: str) -> type[Policy] | None:
    """One of ours, or the user's module:Class. None for any other name, such as those of DI-engine's policies."""
    if ":" not in (path := POLICIES.get(name, name)):
        return None
    cls = import_object(path, "policy.type")
    if not (isinstance(cls, type) and issubclass(cls, Policy)):
        raise ConfigError(f"policy.type={name} must name a subclass of ding_ext.policies.Policy.")
    if missing := sorted(cls.__abstractmethods__):
        raise ConfigError(f"policy.type={name} must define {' and '.join(missing)}.")
    return cls
