"""What all learners share: their strategy, inputs, networks and optimisers, and a round of updates."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.randomness import derive_seed
from ding_ext.core.spaces import SlateSpace, describe_kind
from ding_ext.exploration import ExplorationPolicy, Needs, RunPhase, check_fit, resolve_exploration
from ding_ext.policies.base import Extras
from ding_ext.policies.curiosity import CATALOG, Curiosity
from ding_ext.policies.inputs import Inputs, to_tensor
from ding_ext.policies.network_policy import NetworkPolicy
from ding_ext.policies.networks import MLP, OPTIMIZERS, Adam, Architecture, Network, select_device
from ding_ext.policies.normalization import ReturnNormalizer
from ding_ext.policies.settings import LearnerSettings

Rows = Mapping[str, Any]  # an encoded batch, as replay and rollouts hold it
Batch = Mapping[str, Tensor]  # the same on the device, with observations and rewards normalised


class Learner(NetworkPolicy):
    name: ClassVar[str] = ""  # its policy.type, if it is one of ours
    settings_class: ClassVar[type[LearnerSettings]] = LearnerSettings
    offers: ClassVar[Needs] = Needs.VALUES  # what its networks can give a strategy
    acts_on: ClassVar[str] = "Discrete actions"  # the spaces that `accepts` lets in, in words
    can_remember: ClassVar[bool] = False  # whether it obeys policy.model.recurrent
    can_be_curious: ClassVar[bool] = False  # whether it learns from `bonus_columns`
    saved: ClassVar[tuple[str, ...]] = (
        "curiosity",
        "rng",
        "exploration",
        "updates",
        "env_steps",
        "_losses",
        "_open_returns",
    )
    added_later: ClassVar[tuple[str, ...]] = ("curiosity", "_open_returns")
    settings: LearnerSettings

    def __init__(self, task: Task, settings: LearnerSettings, seed: int) -> None:
        self.task, self.settings, self._seed = task, settings, seed
        self._check_actions(task.action_space)
        self._check_abilities()
        self.strategy_params = resolve_exploration(settings.exploration or settings.default_exploration(task))
        check_fit(self.strategy_params, self.offers, self.strategy_space(), self.name or type(self).__name__)
        self.exploration = self._new_strategy(self.spawn("exploration"))
        super().__init__(select_device(settings.cuda))
        self.inputs = Inputs(task, settings, self.device)
        self.rng = self.spawn("learning")
        self.updates = self.env_steps = 0
        self._losses: dict[str, float] = {}
        self._averages: list[tuple[Network, Network]] = []
        self._observation_scale = self.inputs.normalizer
        self.curiosity: Curiosity | None = None
        if (params := settings.curiosity) is not None:
            kind = CATALOG.find(params.path)
            self.curiosity = kind(params, self.inputs.encoder, task.num_envs, self.spawn("curiosity"))
        self._return_scale = ReturnNormalizer() if settings.normalize_rewards or params is not None else None
        self._open_returns = np.zeros(task.num_envs)  # discounted, of the episodes in progress
        for name, scale in ("observations", self._observation_scale), ("returns", self._return_scale):
            if scale is not None:
                self.weight_holders[name] = scale

    @classmethod
    def build(cls, task: Task, settings: Any, seed: int) -> Self:
        learner = cls(task, settings, seed)
        learner._check_modules_are_saved()
        if settings.learn.weight_averaging is not None and not learner._averages:
            name = cls.name or cls.__name__
            raise ConfigError(
                f"policy.type={name} keeps no average of its weights. Set policy.learn.weight_averaging=None."
            )
        return learner

    # What a subclass gives.

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return bool(cls.offers & Needs.possible_on(space))

    def strategy_space(self) -> spaces.Space:
        """The space in which the strategy chooses."""
        return self.task.action_space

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

    # What a subclass builds with.

    def spawn(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self._seed, purpose))

    def new_network(self, name: str, outputs: int, **options: Any) -> Network:
        """An MLP that is a part of the weights."""
        return self.add_network(name, self.new_mlp(self.spawn(name), outputs, **options))

    def new_mlp(self, rng: np.random.Generator, outputs: int, **options: Any) -> MLP:
        """As `policy.model` describes it. `options` are fields of Architecture."""
        model = self.settings.model
        shared: dict[str, Any] = dict(
            inputs=self.inputs.encoder.size,
            encoder=self.inputs.first_layer(),
            hidden=model.encoder_hidden_size_list,
            activation=model.activation,
            layer_norm=model.layer_norm,
            gain=model.init_scale,
        )
        return MLP(Architecture(outputs=outputs, **shared | options), rng)

    def new_optimizer(self, network: Network) -> Adam:
        learn = self.settings.learn
        options = learn.learning_rate, learn.betas, learn.weight_decay, learn.grad_clip_value
        self._optimizers.append(OPTIMIZERS[learn.optimizer](network, *options))
        return self._optimizers[-1]

    def new_average(self, network: Network) -> Network:
        """What acts in the TEST phase in the place of `network`: its running average, if the settings ask."""
        if self.settings.learn.weight_averaging is None:
            return network
        name = f"average_{len(self._averages)}" if self._averages else "average"
        self._averages.append((self.add_network(name, copy.deepcopy(network.module)), network))
        return self._averages[-1][0]

    @property
    def testing(self) -> bool:
        return self.exploration.phase is RunPhase.TEST

    def predict(self, network: Network, rows: np.ndarray, **options: Any) -> np.ndarray:
        """A network's output for encoded observations."""
        with torch.no_grad():
            return finite(network(self.inputs.read(rows), **options))

    @property
    def reward_factor(self) -> float:
        return self._return_scale.factor if self._return_scale and self.settings.normalize_rewards else 1.0

    def bonus_columns(self, step: Transitions, rows: np.ndarray, next_rows: np.ndarray) -> dict[str, np.ndarray]:
        """With curiosity, the step's `bonus`, to be stored beside its reward."""
        return {} if self.curiosity is None else {"bonus": self.curiosity.bonus(rows, next_rows, step.done)}

    def scaled_reward(self, columns: Mapping[str, Any]) -> Any:
        """The reward as the learner sees it. A bonus of 1 at every step is worth one spread of the real return."""
        if self._return_scale is None:
            return columns["reward"]
        reward = columns["reward"] * self.reward_factor
        per_step = max(1 - self.settings.discount_factor, 1e-3) * self.reward_factor / self._return_scale.factor
        return reward + per_step * columns["bonus"] if "bonus" in columns else reward

    def run_updates(self, batches: Iterable[Rows]) -> dict[str, float]:
        """One round of updates. Its mean losses are returned, and become the metrics."""
        learn, history = self.settings.learn, dict[str, list[float]]()
        for optimizer in self._optimizers:
            optimizer.network.set_training(True)
            if learn.learning_rate_factor is not None:
                optimizer.learning_rate = learn.learning_rate * learn.learning_rate_factor.value(self.env_steps)
        try:
            for rows in batches:
                self.updates += 1
                for name, value in self.gradient_step(self._on_device(rows)).items():
                    history.setdefault(name, []).append(value)
                for average, network in self._averages:  # it spans at most the latest tenth of the updates
                    average.move_towards(network, max(learn.weight_averaging or 0, min(10 / self.updates, 1)))
        except FloatingPointError as error:
            raise RunError(
                f"{error} at update {self.updates}. Lower policy.learn.learning_rate, or scale the rewards down."
            ) from None
        finally:
            for optimizer in self._optimizers:
                optimizer.network.set_training(False)
        losses = {name: sum(values) / len(values) for name, values in history.items()}
        self._losses |= losses
        return losses

    # The Policy interface.

    def observe(self, step: Transitions, extras: Extras) -> None:
        self.env_steps += len(step.done)
        if self._observation_scale is not None:
            self._observation_scale.add(extras["features"])
        if self._return_scale is not None:
            returns = self.settings.discount_factor * self._open_returns + step.reward
            self._return_scale.add(returns)
            self._open_returns = returns * ~step.done
        if step.done.any():
            self.exploration.reset(step.done)

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, float]:
        rows = self.encode_batch(batch)
        for name, array in rows.items():
            if not np.isfinite(array).all():
                raise ValueError(f"The batch's {name} holds NaN or infinity. Nothing was learned from it.")
            if len(array) != len(rows["reward" if "reward" in rows else "obs"]) or not len(array):
                raise ValueError(f"The batch's {name} has {len(array)} rows, and all need the same number, above 0.")
        return self.run_updates([rows])

    def end_episodes(self) -> None:
        self.exploration.reset()
        self._open_returns = np.zeros(self.task.num_envs)
        if self.curiosity is not None:
            self.curiosity.end_episodes()

    def metrics(self) -> dict[str, float]:
        metrics = {**self._losses, "exploration": float(np.mean(self.exploration.get_control_param()))}
        return metrics if self.curiosity is None else metrics | {"curiosity": self.curiosity.typical}

    def for_evaluation(self, seed: int) -> Self:
        view = copy.copy(self)
        view.exploration = self._new_strategy(np.random.default_rng(seed))
        view.exploration.change_phase(RunPhase.TEST)
        return view

    def without_evaluation_noise(self) -> Self:
        """A view for evaluation that is greedy, even if the strategy was told to explore in the TEST phase."""
        view = copy.copy(self)
        view.strategy_params = self.strategy_params.without_evaluation_noise()
        return view.for_evaluation(0)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        if not self.settings.normalize_rewards:  # the scale of returns then only sizes a bonus, and can start afresh
            returns = {name: array for name, array in self.get_weights().items() if name.startswith("returns.")}
            weights = {**returns, **weights}
        super().set_weights(weights)

    def _on_device(self, rows: Rows) -> Batch:
        batch = {name: to_tensor(array, self.device) for name, array in rows.items()}
        for name in batch.keys() & {"obs", "next_obs"}:
            batch[name] = self.inputs.read(batch[name])
        if "reward" in batch:
            batch["reward"] = self.scaled_reward(batch)
        return batch

    def _new_strategy(self, rng: np.random.Generator) -> ExplorationPolicy:
        return self.strategy_params.build(self.strategy_space(), rng)

    def _check_abilities(self) -> None:
        name = self.name or type(self).__name__
        if self.settings.model.recurrent and not self.can_remember:
            raise ConfigError(
                f"policy.model.recurrent=True needs policy.type=batched_ppo, not {name}. For a short memory, use frame "
                'stacking: env.wrappers="[{path: gymnasium.wrappers:FrameStackObservation, kwargs: {stack_size: 4}}]"'
            )
        if self.settings.curiosity is not None and not self.can_be_curious:
            raise ConfigError(f"policy.type={name} takes no policy.curiosity. Set it to None.")

    def _check_actions(self, space: spaces.Space) -> None:
        if self.accepts(space):
            return
        hint = "policy.type=auto picks a learner that fits."
        if isinstance(space, SlateSpace) or self.accepts(SlateSpace(1, 1)):
            hint += " On RecSim, env.convert_to_discrete_action_space picks slates or Discrete actions."
        name = self.name or type(self).__name__
        raise ConfigError(
            f"policy.type={name} needs {self.acts_on}, but this env's are {describe_kind(space)}: {space}. {hint}"
        )


def finite(output: Tensor) -> np.ndarray:
    """A network's output as an array, unless it has diverged."""
    array = output.cpu().numpy()
    if not np.isfinite(array).all():
        raise RunError("The network's output is NaN or infinite. Check the observations, or lower the learning rate.")
    return array
