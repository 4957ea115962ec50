"""An env as a source."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ding_ext.auto import candidates as auto
from ding_ext.auto.evidence import Evidence
from ding_ext.auto.probe import Probe, check_tracked_keys, goal_problem, probe
from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.record import Record, read_log
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.protocols import VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.spaces import SlateSpace, has_action_mask
from ding_ext.envs.factory import EnvFactory
from ding_ext.envs.sequences import follows_a_sequence
from ding_ext.evaluation.episodes import Stage
from ding_ext.evaluation.evaluator import EpisodeEvaluator
from ding_ext.plan.overriding import AUTO
from ding_ext.plan.request import Request
from ding_ext.plan.source import Candidate, Plan, Source
from ding_ext.policies import Policy, RandomPolicy, TransitionLearner
from ding_ext.policies.base import Weights
from ding_ext.policies.cloning import CloningPolicy
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.policies.rule import is_rule, load_rule
from ding_ext.policies.search import SearchPolicy
from ding_ext.runs.folder import RunFolder
from ding_ext.settings.overrides import merge
from ding_ext.sources.factories import check_foreign_keys, env_factory, same_spaces, task_of
from ding_ext.training.demonstrating import LONGEST_EPISODE, demonstrate
from ding_ext.training.discounting import Discounting
from ding_ext.training.loop import Loop, Trainer

_MANAGERS = "base", "subprocess"
_STEPS_TO_CLONE, _NUMBERS_TO_CLONE = (2_000, 20_000), 500_000  # of a rule; of all their observations together
_LOOKING_SHARE = 0.06  # of max_seconds, for each look at the env before the run


class EnvSource(Source):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.envs = self.open_envs()
        self.task, self.sections = task_of(self.envs, request.settings.env), {"env": dict(self.envs.cfg)}
        self._seconds_to_look = _LOOKING_SHARE * (request.settings.max_seconds or math.inf)
        self._shown_by, self._clones = functools.cache(self._demonstrate), dict[str, Weights]()

    def open_envs(self) -> EnvFactory:
        settings, section = self.request.settings, self.request.tree["env"]
        if (manager := settings.env_manager.type) not in _MANAGERS:
            raise ConfigError(f"env_manager.type={manager} is not available here. {suggest(manager, _MANAGERS)}")
        masks = {"info_mask": not section.get("flatten_obs")} if settings.env.type == "gymnasium" else {}
        envs = env_factory(masks | section, settings)
        check_foreign_keys(envs, self.request.overridden)
        if envs.cfg.get("flatten_obs"):
            unflattened = {**envs.cfg, **{key: False for key in ("flatten_obs", "info_mask") if key in envs.cfg}}
            if has_action_mask(dataclasses.replace(envs, cfg=unflattened).task(1).observation_space):
                raise ConfigError(
                    "env.flatten_obs=True would drop this env's action mask. Our learners do not need it."
                )
        return envs

    def candidates(self) -> list[Candidate]:
        request = self.request
        if not self._is_derived:
            return auto.as_configured(request)
        steps = request.settings.max_env_step if "max_env_step" in request.tree else None
        seen = Evidence(self.task, self._probed, self.envs.is_vectorised, steps, request.settings.max_seconds)
        return auto.candidates(seen, request, self.envs.survey.reward_threshold)

    def headline(self, plans: Sequence[Plan]) -> str:
        return auto.headline(plans, picked=self.request.learner == AUTO) if self._is_derived else ""

    def trainer(self, plan: Plan, policy: Policy, fresh: bool) -> Trainer:
        if isinstance(policy, CloningPolicy):
            raise ConfigError("policy.type=cloning learns from a log. Name one with --data.")
        if (fresh or isinstance(policy, TransitionLearner)) and (log := self._demonstrations):
            policy.take_demonstrations(log.steps(plan.task))
        goal, relabels = plan.task.goal, plan.config["policy"].get("her") is not None
        if goal and relabels and not self.envs.is_vectorised and (problem := goal_problem(goal, self._probed)):
            raise ConfigError(problem)
        envs = dataclasses.replace(self.envs, staggered=True) if self._follows_a_sequence else self.envs
        discounting = Discounting(plan.config["policy"].get("discount_factor", 1.0), plan.settings.env.cuts_end)
        return Loop(envs.batch(plan.task), policy, plan.settings.seed, self.envs.overlap, discounting)

    def first_policy(self, plan: Plan) -> Policy:
        if not is_rule(plan.settings.init_from):
            return super().first_policy(plan)
        if not isinstance(policy := plan.make_policy(), PPOPolicy | SearchPolicy):
            raise ConfigError("init_from names a rule, which only batched_ppo, policy_search and auto can start from.")
        if (key := repr(plan.config["policy"])) in self._clones:  # as the untouched clone's is
            policy.set_weights(self._clones[key])
        else:
            policy.take_demonstrations(self._shown_by(str(plan.settings.init_from)))
            self._clones[key] = policy.get_weights()
        return policy

    def judge(self, plan: Plan, baseline: Policy | None = None, episodes: int | None = None) -> EpisodeEvaluator:
        env = plan.settings.env
        env = env.model_copy(update={"n_evaluator_episode": episodes or env.n_evaluator_episode})
        if self.task.track:
            check_tracked_keys(self.envs, self.task)
        goal, in_order = self.task.goal if env.judged_by == "success" else None, self._follows_a_sequence
        make_envs = functools.partial(self.evaluation_envs, plan, 1 if in_order else env.n_evaluator_episode)
        return EpisodeEvaluator(make_envs, env, goal, baseline, in_order, lambda: self._evaluation_envs(1))

    def test_judge(
        self, plan: Plan, baseline: Policy | None = None, episodes: int | None = None
    ) -> EpisodeEvaluator | None:
        if not (kwargs := plan.settings.env.test_kwargs):
            return None
        if "kwargs" not in self.envs.cfg:
            raise ConfigError(
                f"env.test_kwargs is laid over env.kwargs, which env.type={plan.settings.env.type} lacks."
            )
        tree = merge(self.request.tree, {"env": {"kwargs": kwargs}})
        test = type(self)(dataclasses.replace(self.request, tree=tree))
        if not same_spaces(test.task, self.task):
            spaces = f"{test.task.observation_space} and {test.task.action_space}"
            raise ConfigError(f"env.test_kwargs={kwargs} gives other spaces than training has: {spaces}.")
        return test.judge(plan, baseline, episodes)

    def evaluation_envs(self, plan: Plan, episodes: int) -> VectorEnv:
        cheap = 1024 if self.envs.is_vectorised else plan.task.num_envs if self.envs.subprocess else 32
        return self._evaluation_envs(min(episodes, plan.settings.env.evaluator_env_num or cheap))

    def save(self, folder: RunFolder, fresh: bool) -> None:
        if fresh:
            start, shown = self.request.settings.init_from, self._demonstrations
            earlier = Record.of(None if is_rule(start) else start)
            if len((record := earlier.with_learned(shown) if shown else earlier).learned):
                record.save(folder)

    def _demonstrate(self, name: str) -> dict[str, Any]:
        settings, rule = self.request.settings, load_rule(name, "init_from")
        numbers = Encoder(self.task.observation_space).size
        steps = int(min(np.clip(_NUMBERS_TO_CLONE / max(numbers, 1), *_STEPS_TO_CLONE), settings.max_env_step / 4))
        length = min(self._probed.episode_length if self._probed else math.inf, LONGEST_EPISODE)
        count = int(np.clip(steps / length, 1, 256 if self.envs.is_vectorised else 8))
        stage = Stage(self._evaluation_envs(count), make_one=lambda: self._evaluation_envs(1))
        with contextlib.closing(stage):
            return demonstrate(rule, name, stage, steps, self._seconds_to_look, derive_seed(settings.seed, "cloning"))

    def _evaluation_envs(self, count: int) -> VectorEnv:
        return self.envs.batch(self.task._replace(num_envs=count), evaluation=True)

    @property
    def _is_derived(self) -> bool:
        return self.request.policy_changes is not None and self.request.learner in auto.LEARNERS

    @functools.cached_property
    def _probed(self) -> Probe | None:
        needs_none = isinstance(self.task.action_space, SlateSpace)
        return None if needs_none else probe(self.envs, self.task, self._seconds_to_look)

    @functools.cached_property
    def _follows_a_sequence(self) -> bool:
        """Then copies that start together would all play the same first episodes."""
        if self.envs.is_vectorised:
            return False
        player = self.envs.players(1, evaluation=True)[0]()

        def new_actor() -> Callable[[Any], Any]:
            policy = RandomPolicy.of(self.task, 0)
            return lambda obs: policy.compute_actions(obs)[0]

        try:
            return follows_a_sequence(player, new_actor, self._seconds_to_look)
        finally:
            with contextlib.suppress(Exception):  # an env that has failed may mind
                player.env.close()

    @functools.cached_property
    def _demonstrations(self) -> ControlLog | None:
        path = self.request.settings.demonstrations
        return None if path is None else read_log(ControlDataSettings(path=path))
