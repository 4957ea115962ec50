"""What a run learns from, and the plans that it offers."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.plan.policy import resolve_policy
from ding_ext.plan.request import Request, Tree
from ding_ext.policies import Policy, policy_class
from ding_ext.policies.base import Weights
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import StoredWeights, read_weights
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import merge
from ding_ext.settings.run import RunSettings
from ding_ext.training.loop import Trainer
from ding_ext.training.run import Run


class Candidate(NamedTuple):
    """A way to learn from a source."""

    name: str
    recipe: Tree  # a part of a config, which the user's own goes on top of
    reason: str = ""  # sentences


@dataclasses.dataclass(frozen=True)
class Plan:
    """A candidate under the user's settings, checked, with nothing left open."""

    source: "Source"
    name: str
    reason: str
    config: Tree  # as config.yaml holds it
    settings: RunSettings
    task: Task
    make_policy: Callable[[], Policy]

    @property
    def policy_class(self) -> type[Policy] | None:
        """None for a policy of DI-engine's."""
        return policy_class(self.config["policy"]["type"])

    def named(self, name: str) -> "Plan":
        return dataclasses.replace(self, name=name)

    def load(self, weights: StoredWeights, remedy: str = "") -> Policy:
        policy = self.make_policy()
        weights.give_to(policy, self.config, remedy)
        self.source.equip(policy)
        return policy

    def make_trainer(self, fresh: bool = True) -> Trainer:
        """`fresh` is False for a resume, which has no more need of `init_from`."""
        starts_elsewhere = fresh and self.settings.init_from is not None
        policy = self.source.first_policy(self) if starts_elsewhere else self.make_policy()
        return self.source.trainer(self, policy, fresh)

    def make_run(self, fresh: bool = True) -> Run:
        def with_weights(weights: Weights) -> Policy:
            return self.load(StoredWeights(weights, self.config, None))

        return Run(self.name, self.config, self.settings, self.make_trainer(fresh), with_weights)


class Source(ABC):
    """An env, a control log or a click log. It describes itself, gives batches, and judges a policy."""

    task: Task  # its spaces
    sections: Tree  # its own settings, as config.yaml is to hold them

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def candidates(self) -> list[Candidate]:
        """For a new run, the likeliest first. None, if it derives nothing for the learner that the user has named."""

    @abstractmethod
    def trainer(self, plan: Plan, policy: Policy, fresh: bool) -> Trainer:
        """What gives the policy its batches."""

    @abstractmethod
    def judge(self, plan: Plan, baseline: Policy | None = None, episodes: int | None = None) -> Evaluator: ...

    def test_judge(self, plan: Plan, baseline: Policy | None = None, episodes: int | None = None) -> Evaluator | None:
        """For the verdict alone, if the user has held something out for that."""
        return None

    def headline(self, plans: Sequence[Plan]) -> str:
        """What was read and picked for the user, if anything."""
        return ""

    def first_policy(self, plan: Plan) -> Policy:
        """The one that `init_from` names."""
        start = str(plan.settings.init_from)
        return plan.load(self.adapt(read_weights(start), plan), f"init_from={start} needs the same spaces and network.")

    def adapt(self, weights: StoredWeights, plan: Plan) -> StoredWeights:
        """An earlier run's weights, for what this source has added."""
        return weights

    def equip(self, policy: Policy) -> None:
        """Gives a loaded policy what it needs of the source in order to serve."""

    def save(self, folder: RunFolder, fresh: bool) -> None:
        """Keeps a record of what shaped the weights, so that no estimate is made on the same data."""

    @functools.cached_property
    def plans(self) -> list[Plan]:
        """Of the candidates that take the user's settings."""
        candidates = [] if self.request.folder and self.request.policy_changes is None else self.candidates()
        if len(candidates) < 2:
            return [self.plan(candidates[0] if candidates else Candidate(self.request.learner, {}))]
        plans, refusals = [], []
        for candidate in candidates:
            try:
                (plan := self.plan(candidate)).make_policy()  # the last of the checks
                plans.append(plan)
            except ConfigError as error:
                refusals.append(error)
        if not plans:  # a candidate that has the setting knows best what is wrong with it
            raise min(refusals, key=lambda error: "is not a setting" in str(error))
        return plans

    def plan(self, candidate: Candidate) -> Plan:
        tree = self.request.merged(candidate.recipe)
        settings = self.request.checked(tree)
        task = self.task._replace(num_envs=settings.env.collector_env_num)
        policy, make_policy = resolve_policy(tree["policy"], task, settings.seed)
        config = merge(plain(settings), self.sections) | {"policy": policy}
        return Plan(self, candidate.name, candidate.reason, config, settings, task, make_policy)
