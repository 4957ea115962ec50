"""What all learners share: their settings, strategy, encoder, networks and optimisers."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from gym import spaces
from pydantic import Field

from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.randomness import derive_seed
from ding_ext.core.settings import Count, NonNegative, Positive, Probability, Settings
from ding_ext.core.spaces import SlateSpace
from ding_ext.exploration import ExplorationPolicy, Needs, RunPhase, Schedule, check_fit
from ding_ext.policies.base import Extras, Policy, PolicySettings, Weights, check_weights
from ding_ext.policies.networks import OPTIMIZERS, Adam, Architecture, Network, select_device
from ding_ext.policies.networks.layers import Activation

Beta = Annotated[float, Field(ge=0, lt=1)]


class ModelSettings(Settings):
    encoder_hidden_size_list: tuple[Count, ...] = (64, 64)
    activation: Activation = "relu"
    init_scale: Positive = 1.0  # weights start uniform within init_scale / sqrt(fan-in)
    rescale_inputs: bool = True  # bounded observations to [-1, 1]; turn it off for sparse ones


class LearnSettings(Settings):
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 128
    optimizer: Literal["adam", "muon"] = "adam"
    learning_rate: Positive = 1e-3
    learning_rate_factor: Schedule | None = None  # multiplies the learning rate, by env steps
    betas: tuple[Beta, Beta] = (0.9, 0.999)  # the decay of the gradient's mean, and of its square
    weight_decay: NonNegative = 0.0
    grad_clip_value: Positive | None = None  # the largest gradient norm


class CollectSettings(Settings):
    n_sample: Count = 256  # env steps between rounds of updates


class LearnerSettings(PolicySettings):
    discount_factor: Probability = 0.99
    model: ModelSettings = ModelSettings()
    learn: LearnSettings = LearnSettings()
    collect: CollectSettings = CollectSettings()


class Learner(Policy):
    name: ClassVar[str]  # its policy.type
    offers: ClassVar[Needs]  # what its networks can give a strategy
    acts_on: ClassVar[tuple[tuple[type, ...], str]]  # the kinds of action space, and how to say so
    saved: ClassVar[tuple[str, ...]] = ("rng", "exploration", "updates", "env_steps", "_losses")

    def __init__(self, task: Task, settings: Any, seed: int) -> None:
        kinds, wording = self.acts_on
        if not isinstance(task.action_space, kinds) or not self.offers & Needs.possible_on(task.action_space):
            convertible = SlateSpace in (*kinds, type(task.action_space)) and spaces.Box not in kinds
            hint = " On RecSim, env.convert_to_discrete_action_space picks one or the other." * convertible
            raise ConfigError(f"policy.type={self.name} needs {wording}, but this env's are {task.action_space}.{hint}")
        self.task, self.settings, self._seed = task, settings, seed
        self.strategy_params = settings.exploration or settings.default_exploration(task)
        check_fit(self.strategy_params, self.offers, task.action_space, self.name)
        self.exploration: ExplorationPolicy = self.strategy_params.build(task.action_space, self.spawn("exploration"))
        self.device = select_device(settings.cuda)
        self.encoder = Encoder(task.observation_space, settings.model.rescale_inputs)
        self.rng = self.spawn("learning")
        self.updates = self.env_steps = 0
        self._losses: dict[str, float] = {}
        self._optimizers: list[Adam] = []

    @property
    @abstractmethod
    def parts(self) -> Mapping[str, Any]:
        """What holds the weights, by name: networks, and anything else whose state is a flat dict of arrays."""

    @abstractmethod
    def learn_on_rows(self, batch: Mapping[str, np.ndarray]) -> dict[str, float]:
        """One gradient step on a batch that is already encoded, as replay and rollouts hold it."""

    def spawn(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self._seed, purpose))

    def new_network(self, purpose: str, outputs: int, **options: Any) -> Network:
        model = self.settings.model
        shared = dict(
            inputs=self.encoder.size,
            images=self.encoder.images,
            hidden=model.encoder_hidden_size_list,
            activation=model.activation,
            gain=model.init_scale,
        )
        return Network(Architecture(outputs=outputs, **shared | options), self.spawn(purpose), self.device)

    def new_optimizer(self, network: Network) -> Adam:
        learn = self.settings.learn
        options = learn.learning_rate, learn.betas, learn.weight_decay, learn.grad_clip_value
        self._optimizers.append(OPTIMIZERS[learn.optimizer](network, *options))
        return self._optimizers[-1]

    def checked(self, output: np.ndarray) -> np.ndarray:
        if not np.isfinite(output).all():
            raise RunError(
                "The network's output is NaN or infinite. Check the observations, or lower the learning rate."
            )
        return output

    def observe(self, step: Transitions, extras: Extras) -> None:
        self.env_steps += len(step.done)
        if step.done.any():
            self.exploration.reset(step.done)

    def end_episodes(self) -> None:
        self.exploration.reset()

    def learn_on(self, batches: Iterable[Mapping[str, Any]]) -> None:
        """One round of updates, whose mean losses become the metrics."""
        learn = self.settings.learn
        for optimizer in self._optimizers if learn.learning_rate_factor else ():
            optimizer.learning_rate = learn.learning_rate * learn.learning_rate_factor.value(self.env_steps)
        history: dict[str, list[float]] = {}
        with np.errstate(over="ignore", invalid="ignore"):  # reported below, by name
            for batch in batches:
                for name, value in self.learn_on_rows(batch).items():
                    if not math.isfinite(value):
                        raise RunError(
                            f"The {name} is {'NaN' if math.isnan(value) else 'infinite'} at update {self.updates}. "
                            "Lower policy.learn.learning_rate, or scale the rewards down."
                        )
                    history.setdefault(name, []).append(value)
        self._losses |= {name: sum(values) / len(values) for name, values in history.items()}

    def metrics(self) -> dict[str, float]:
        return {**self._losses, "exploration": float(np.mean(self.exploration.get_control_param()))}

    def for_evaluation(self, seed: int) -> Self:
        view = copy.copy(self)
        view.exploration = self.strategy_params.build(self.task.action_space, np.random.default_rng(seed))
        view.exploration.change_phase(RunPhase.TEST)
        return view

    def get_weights(self) -> Weights:
        parts = self.parts.items()
        return {f"{name}.{key}": np.array(array) for name, part in parts for key, array in part.state_dict().items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        check_weights(weights, self.get_weights())
        for name, part in self.parts.items():
            part.load_state_dict({key: np.array(weights[f"{name}.{key}"]) for key in part.state_dict()})
