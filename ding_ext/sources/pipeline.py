"""An env as a source for DI-engine's own pipelines."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

from ding_ext.core.errors import ConfigError, Notice
from ding_ext.envs.factory import EnvFactory, declared_keys
from ding_ext.plan.request import Request
from ding_ext.plan.source import Candidate, Plan
from ding_ext.policies import POLICIES
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import get, keep_only
from ding_ext.settings.run import PipelineSection, RunSettings
from ding_ext.sources.env import EnvSource
from ding_ext.sources.factories import env_factory
from ding_ext.training.loop import Trainer

_HINDSIGHT_NOTE = "DI-engine's pipelines ignore other.her, so this config runs as batched_dqn with policy.her."
_OURS = [key for key in RunSettings.dotted_keys() if key != "policy"]
_NOT_IN_PIPELINES = (
    "init_from",
    "demonstrations",
    "env_manager.overlap",
    "env.limits",
    "env.choose_from",
    "env.act_on",
    "env.cuts_end",
)


def with_our_hindsight(request: Request) -> Request:
    from ding_ext.di_engine.entries import refuse_other_entries
    from ding_ext.di_engine.hindsight import as_batched_dqn

    refuse_other_entries(request.tree)
    tree = as_batched_dqn(request.tree, dict(request.overridden))
    warnings.warn(_HINDSIGHT_NOTE, Notice, stacklevel=1)
    return dataclasses.replace(request, tree=tree)


class PipelineSource(EnvSource):
    """DI-engine's config keeps DI-engine's keys, so only ours and the overridden ones are checked."""

    def __init__(self, request: Request) -> None:
        from ding_ext.di_engine.entries import refuse_other_entries

        for key in _NOT_IN_PIPELINES:
            if request.given(key):
                raise ConfigError(f"{key} works with our learners and your own, not in DI-engine's pipelines.")
        refuse_other_entries(request.tree)
        self._given = request
        ours = keep_only(request.tree, _OURS) | {"env": request.tree["env"], "policy": {"type": request.learner}}
        super().__init__(dataclasses.replace(request, tree=ours))

    def open_envs(self) -> EnvFactory:
        settings, section = self.request.settings, self.request.tree["env"]
        if settings.env.ignore_obs not in ((), ("*",)):
            raise ConfigError(
                "Names in env.ignore_obs need one of our learners. For DI-engine's, env.ignore_obs='[\"*\"]' leaves "
                "out all but arrays."
            )
        envs = env_factory(keep_only(section, section.keys() - PipelineSection.model_fields.keys()), settings)
        # DI-engine's continuous policies act in [-1, 1], and leave the rest to the env.
        rescaled = {"rescale_actions": True} if "rescale_actions" in envs.cfg else {}
        return dataclasses.replace(envs, cfg={**envs.cfg, **rescaled})

    def plan(self, candidate: Candidate) -> Plan:
        from ding_ext.di_engine.config import complete_config
        from ding_ext.di_engine.policy import DIEnginePolicy

        tree, overridden, settings = plain(self._given.tree), dict(self._given.overridden), self.request.settings
        if "eval_every" in overridden:
            get(tree, "policy.eval.evaluator", {}).pop("eval_freq", None)
        config = tree | plain(settings) | {"policy": tree["policy"]}
        config["env_manager"] |= tree.get("env_manager", {})
        config["env"] |= {**self.envs.cfg, **keep_only(tree["env"], PipelineSection.model_fields)}
        known = _OURS + [f"env.{key}" for key in declared_keys(self.envs.cls)]
        config = complete_config(config, self.task, overridden, known=known)
        return Plan(self, candidate.name, "", config, settings, self.task, lambda: DIEnginePolicy(config, self.task))

    def headline(self, plans: Sequence[Plan]) -> str:
        name = plans[0].config["policy"]["type"]
        ours = f" Ours is policy.type=batched_{name}." if f"batched_{name}" in POLICIES else ""
        return f"policy.type={name} is DI-engine's own, and runs in its pipeline.{ours}"

    def trainer(self, plan: Plan, policy: Any, fresh: bool) -> Trainer:
        from ding_ext.di_engine.pipeline import PipelineTrainer

        return PipelineTrainer(plan.config, policy, self.envs)
