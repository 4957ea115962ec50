"""Thin bases for algorithms. They build the usual parts, and pass the Policy interface on to them."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.randomness import spawn
from ding_ext.core.spaces import ListSpace, leaf_spaces
from ding_ext.core.trees import Tree
from ding_ext.exploration import Needs, RunPhase
from ding_ext.policies.base import Extras, Policy, Weights
from ding_ext.policies.curiosity import CATALOG, Curiosity
from ding_ext.policies.losses import td_target
from ding_ext.policies.networks import Network
from ding_ext.policies.parts.demonstrations import Demonstrations
from ding_ext.policies.parts.inputs import Inputs, check_batch, finite
from ding_ext.policies.parts.networks import Batch, Networks
from ding_ext.policies.parts.rewards import RewardTransform
from ding_ext.policies.parts.strategy import for_testing, new_strategy, wrong_actions
from ding_ext.policies.parts.transitions import ReturnSettings, TransitionSource
from ding_ext.policies.settings import LearnerSettings

Rows = Mapping[str, Any]  # an encoded batch, as replay and rollouts hold it


class Learner(Policy):
    """Holds `inputs`, `rewards`, `networks`, `exploration` and `curiosity`."""

    name: ClassVar[str] = ""  # its policy.type, if it is one of ours
    settings_class: ClassVar[type[LearnerSettings]] = LearnerSettings
    offers: ClassVar[Needs] = Needs.VALUES  # what its networks can give a strategy
    acts_on: ClassVar[str] = "Discrete actions"  # the spaces that `accepts` lets in, in words
    can_remember: ClassVar[bool] = False  # whether it obeys policy.model.recurrent
    needs_updates = True
    reads_lists: ClassVar[bool] = False  # whether it takes rows whose length varies
    can_be_curious: ClassVar[bool] = False  # whether it learns from the `bonus` of `encode_step`
    saved: ClassVar[tuple[str, ...]] = ("networks", "rewards", "exploration", "curiosity", "rng", "env_steps")
    settings: LearnerSettings

    def __init__(self, task: Task, settings: LearnerSettings, seed: int) -> None:
        self.task, self.settings, self.rng, self.env_steps = task, settings, spawn(seed, "learning"), 0
        self._check_fit(name := self.name or type(self).__name__)
        self.exploration = new_strategy(name, self.offers, self.strategy_space(), task, settings, seed)
        self.networks = Networks(settings, seed)
        self.inputs = self.new_inputs()
        self.curiosity: Curiosity | None = None
        if (bonus := settings.curiosity) is not None:
            self.curiosity = CATALOG.find(bonus.path)(
                bonus, self.inputs.encoder, task.num_envs, spawn(seed, "curiosity")
            )
        self.rewards = RewardTransform(
            task.num_envs,
            settings.discount_factor,
            shift=getattr(settings, "reward_shift", 0.0),
            scale=getattr(settings, "reward_scale", 1.0),
            divide_by=("returns",) if settings.normalize_rewards else (),
            has_bonus=bonus is not None,
        )
        self.networks.weights |= self.inputs.statistics | self.rewards.statistics
        # The short names of docs/extending.md.
        self.add_network, self.new_optimizer = self.networks.add, self.networks.optimizer
        self.new_target, self.update_targets = self.networks.target, self.networks.update_targets
        self.new_average = self.networks.average

    @classmethod
    def build(cls, task: Task, settings: Any, seed: int) -> Self:
        learner = cls(task, settings, seed)
        learner.networks.check_use(cls.name or cls.__name__, vars(learner))
        return learner

    # What an algorithm gives.

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return bool(cls.offers & Needs.possible_on(space))

    def strategy_space(self) -> spaces.Space:
        """The space in which the strategy chooses."""
        return self.task.action_space

    def new_inputs(self) -> Inputs:
        return Inputs(self.task, self.settings, self.networks.device)

    @abstractmethod
    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        """The rows for `learn_on_batch`, from what the env gives."""

    @abstractmethod
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        """One update, which `self.updates` already counts. Returns the losses."""

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Any:
        """The action of the TEST phase in torch alone, for an export. `obs` is as in a Batch.

        A learner with memory takes that as a third argument, and returns the next one too.
        """
        raise NotImplementedError

    # What it builds with.

    def new_network(self, name: str, outputs: int, **options: Any) -> Network:
        """An MLP that reads the observations, and is a part of the weights."""
        return self.networks.add(name, self.networks.mlp(name, outputs, **self.inputs.architecture() | options))

    @property
    def updates(self) -> int:  # type: ignore[override]
        return self.networks.updates

    @property
    def testing(self) -> bool:
        return self.exploration.phase is RunPhase.TEST

    def predict(self, network: Network, rows: np.ndarray, **options: Any) -> np.ndarray:
        """A network's output for encoded observations."""
        with torch.no_grad():
            return finite(network(self.inputs.read(rows), **options))

    def encode_step(self, step: Transitions, extras: Extras) -> dict[str, np.ndarray]:
        """`obs`, `next_obs` and any `bonus`. `compute_actions` gave the first as `extras["features"]`."""
        rows = {"obs": extras["features"], "next_obs": self.inputs.encode_next(step.next_obs)}
        if self.curiosity is not None:
            rows["bonus"] = self.curiosity.bonus(rows["obs"], rows["next_obs"], step.done)
        return rows

    def calibrate(self, steps: Mapping[str, Any]) -> None:
        """Takes the statistics that steps would bring from a whole log, as `learn_on_batch` takes it."""
        self.inputs.observe(self.inputs.encode(steps["obs"]))
        if "reward" in steps:
            self.rewards.calibrate(steps["reward"], steps["return"])

    def run_updates(self, batches: Iterable[Rows]) -> dict[str, float]:
        """One round of updates. Its mean losses are returned, and become the metrics."""
        return self.networks.train(self.gradient_step, map(self.inputs.batch, batches), self.env_steps)

    # The Policy interface.

    def observe(self, step: Transitions, extras: Extras) -> None:
        self.env_steps += len(step.done)
        self.rewards.observe(step)
        self.observe_inputs(extras.get("features"))
        if step.done.any():
            self.exploration.reset(step.done)

    def pace(self, budget_left: float, overdue: bool, deadline: float = math.inf) -> None:
        self.networks.budget_left, self.networks.deadline = budget_left, deadline
        if source := getattr(self, "source", None):
            source.overdue = overdue

    def observe_inputs(self, rows: Any) -> None:
        self.inputs.observe(rows)

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, float]:
        check_batch(rows := self.encode_batch(batch))
        return self.run_updates([rows])

    def end_episodes(self) -> None:
        self.exploration.reset()
        self.rewards.end_episodes()
        if self.curiosity is not None:
            self.curiosity.end_episodes()

    def metrics(self) -> dict[str, float]:
        metrics = self.networks.losses | {"exploration": float(np.mean(self.exploration.get_control_param()))}
        return metrics if self.curiosity is None else metrics | {"curiosity": self.curiosity.typical}

    def for_evaluation(self, seed: int, noise: bool = True) -> Self:
        """Without `noise` it is greedy, even if the strategy was told to explore in the TEST phase."""
        view, params = copy.copy(self), self.exploration.params
        view.reset()
        params = params if noise else params.without_evaluation_noise()
        view.exploration = for_testing(params, self.exploration.action_space, seed)
        return view

    def get_weights(self) -> Weights:
        return self.networks.get_weights()

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        # These can start afresh: origins of 0, and a scale of returns that only sizes a bonus.
        optional = ("origin.",) if self.settings.normalize_rewards else ("origin.", "returns.")
        present = {name: array for name, array in self.get_weights().items() if name.startswith(optional)}
        weights = {**present, **weights}
        self.networks.set_weights(weights)

    def _check_fit(self, name: str) -> None:
        if not self.accepts(self.task.action_space):
            raise wrong_actions(name, self.acts_on, self.task.action_space)
        if self.settings.model.recurrent and not self.can_remember:
            raise ConfigError(
                f"policy.model.recurrent=True needs policy.type=batched_ppo, not {name}. For a short memory, use frame "
                'stacking: env.wrappers="[{path: gymnasium.wrappers:FrameStackObservation, kwargs: {stack_size: 4}}]"'
            )
        if self.task.choose_from or any(
            isinstance(leaf, ListSpace) for _, leaf in leaf_spaces(self.task.observation_space)
        ):
            model = self.settings.model
            if not self.reads_lists or self.settings.curiosity or model.encoder:
                raise ConfigError(
                    "A Sequence observation needs policy.type=batched_ppo, without curiosity or your own encoder."
                )
        if self.settings.curiosity is not None and not self.can_be_curious:
            raise ConfigError(f"policy.type={name} takes no policy.curiosity. Set it to None.")


class TransitionLearner(Learner):
    """A Learner whose `source` of batches is replay. TransitionSource says what a batch holds."""

    settings_class: ClassVar[type[LearnerSettings]] = ReturnSettings
    can_be_curious = True
    saved: ClassVar[tuple[str, ...]] = ("source",)
    settings: ReturnSettings

    def __init__(self, task: Task, settings: ReturnSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        options = dict(rng=spawn(seed, "replay"), rewards=self.rewards)
        self.source = TransitionSource(task, settings, self.exploration, self.inputs, self.own_layout(), **options)
        self._demonstrations: Demonstrations | None = None

    def own_layout(self) -> dict[str, Any]:
        """The shape and the dtype of each of `own_columns`."""
        return {}

    def own_columns(self, obs: Tree) -> dict[str, np.ndarray]:
        """What else an update needs of each step."""
        return {}

    def target(self, batch: Batch, value_after: Tensor) -> Tensor:
        """The batch's returns, bootstrapped from the values of `next_obs` and kept within `target_clip`."""
        target = td_target(batch["reward"], batch["discount"], value_after)
        if self.settings.target_clip is None:
            return target
        return target.clamp(*(bound * self.rewards.factor for bound in self.settings.target_clip))

    def observe(self, step: Transitions, extras: Extras) -> None:
        self.source.add(step, self.encode_step(step, extras) | self.own_columns(step.obs))
        super().observe(step, extras)

    def update(self) -> None:
        if batches := self.source.batches(self.env_steps):
            self.run_updates(map(self._demonstrations.mix_into, batches) if self._demonstrations else batches)

    def take_demonstrations(self, steps: Mapping[str, Any]) -> None:
        if "reward" not in steps or self.settings.max_nonzeros:
            raise ConfigError("With replay, demonstrations need a reward column, and policy.max_nonzeros=None.")
        self._demonstrations = Demonstrations(steps, self.encode_batch, lambda: self.env_steps, self.rng)

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        rows = {name: self.inputs.encoder(batch[name]) for name in ("obs", "next_obs")}
        rows["reward"] = self.rewards(np.ravel(batch["reward"]))
        rows["discount"] = np.ravel(batch["discount"]) * self.settings.discount_factor
        rows |= self.source.action_columns(np.asarray(batch["action"]), batch["next_obs"])
        return rows | self.own_columns(batch["obs"])

    def end_episodes(self) -> None:
        super().end_episodes()
        self.source.end_episodes()

    def metrics(self) -> dict[str, float]:
        return super().metrics() | (self.source.hindsight.metrics() if self.source.hindsight else {})
