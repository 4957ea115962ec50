"""What every strategy is: a parameter object, a phase and a count of env steps."""

import enum
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_object
from ding_ext.core.settings import Settings
from ding_ext.core.spaces import SlateSpace, to_gym
from ding_ext.core.state import Stateful


class RunPhase(enum.Enum):
    HEATUP = "heatup"  # uniform actions, to fill replay
    TRAIN = "train"
    TEST = "test"


class Needs(enum.Flag):
    """What a strategy takes from the network. With several flags, any one of them will do."""

    VALUES = enum.auto()  # [B, actions]
    NOISY_VALUES = enum.auto()  # the same, from noisy layers
    HEADS = enum.auto()  # [B, heads, actions]
    PROBABILITIES = enum.auto()  # [B, actions]
    MEAN = enum.auto()  # [B, *action shape]
    MEAN_AND_STD = enum.auto()  # a tuple of two such arrays

    @classmethod
    def possible_on(cls, space: spaces.Space) -> "Needs":
        if isinstance(space, spaces.Discrete):
            return cls.VALUES | cls.NOISY_VALUES | cls.HEADS | cls.PROBABILITIES
        if isinstance(space, SlateSpace):
            return cls.VALUES
        if isinstance(space, spaces.Box) and space.dtype.kind == "f":
            return cls.MEAN | cls.MEAN_AND_STD
        return cls(0)


class ExplorationParameters(Settings):
    """A strategy's settings. `path` is "module:Class" of the strategy."""

    path: str

    def strategy_class(self) -> type["ExplorationPolicy"]:
        return import_object(self.path, "policy.exploration")

    def build(self, action_space: spaces.Space, rng: np.random.Generator | int | None = None) -> Any:
        """A new strategy, which shares no state with any other."""
        return self.strategy_class()(action_space, self, rng)

    def without_evaluation_noise(self) -> Self:
        """A copy whose `evaluation_*` settings are 0, as are those of any strategy within it."""
        inner = {name: value for name, value in self if isinstance(value, ExplorationParameters)}
        changes: dict[str, Any] = {name: params.without_evaluation_noise() for name, params in inner.items()}
        return self.model_copy(update=changes | {name: 0.0 for name, _ in self if name.startswith("evaluation_")})


class ExplorationPolicy(Stateful, ABC):
    """Turns a network's output into actions. Built from a parameter object, keywords or neither."""

    parameters_class: ClassVar[type[ExplorationParameters]] = ExplorationParameters
    needs: ClassVar[Needs] = Needs.VALUES
    saved: ClassVar[tuple[str, ...]] = ("rng", "steps")
    params: Any  # of its parameters_class, which a subclass says in an annotation

    def __init__(
        self,
        action_space: spaces.Space,
        params: ExplorationParameters | None = None,
        rng: np.random.Generator | int | None = None,
        **settings: Any,
    ) -> None:
        self.action_space = to_gym(action_space)
        if not self.needs & Needs.possible_on(self.action_space):
            raise ConfigError(f"{type(self).__name__} does not work on the action space {action_space}.")
        self.params = self.parameters_class.parse({**dict(params or ()), **settings, "path": self.path()})
        self.rng = np.random.default_rng(rng)
        self.phase = RunPhase.TRAIN
        self.steps = 0  # rows answered in TRAIN, which is what schedules count

    @classmethod
    def path(cls) -> str:
        module = "ding_ext.exploration" if cls.__module__.startswith("ding_ext.exploration.") else cls.__module__
        return f"{module}:{cls.__qualname__}"

    @property
    def takes_deviation(self) -> bool:
        """Whether a learner that has a standard deviation of its own should pass the tuple (mean, std)."""
        return Needs.MEAN_AND_STD in self.needs

    def change_phase(self, phase: RunPhase) -> None:
        self.phase = RunPhase(phase)

    @abstractmethod
    def get_action(self, action_values: Any, mask: Any = None) -> Any:
        """Takes one row or a batch. Gives (action, probabilities) on a discrete space, the action on a Box."""

    def get_control_param(self) -> Any:
        """The value that steers exploration now, such as epsilon."""
        return 0.0

    def reset(self, done_mask: np.ndarray | None = None) -> None:
        """Starts a new episode for the envs in `done_mask`, or for all."""

    def _as_batch(self, values: Any, row_shape: tuple[int, ...]) -> tuple[np.ndarray, bool]:
        """The network's output as a checked float64 batch, and whether it was a single row."""
        batch = np.asarray(values, np.float64)
        single = batch.shape == row_shape
        if not single and batch.shape[1:] != row_shape:
            raise ValueError(f"{type(self).__name__} takes rows of shape {row_shape}, but got shape {batch.shape}.")
        if not np.isfinite(batch).all():
            if np.isnan(batch).any():
                raise ValueError(f"{type(self).__name__} got NaN from the network, which has probably diverged.")
            batch = np.nan_to_num(batch)
        return (batch[None] if single else batch), single

    def _advance(self, rows: int) -> None:
        if self.phase is RunPhase.TRAIN:
            self.steps += rows
