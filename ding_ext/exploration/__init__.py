"""Exploration strategies, their parameter objects and schedules."""

from ding_ext.exploration.base import ExplorationParameters, ExplorationPolicy, Needs, RunPhase
from ding_ext.exploration.catalog import STRATEGIES, ExplorationSetting, check_fit, resolve_exploration
from ding_ext.exploration.continuous import (
    AdditiveNoise,
    AdditiveNoiseParameters,
    ContinuousEntropy,
    ContinuousEntropyParameters,
    OUProcess,
    OUProcessParameters,
    TruncatedNormal,
    TruncatedNormalParameters,
)
from ding_ext.exploration.discrete import (
    Boltzmann,
    BoltzmannParameters,
    Categorical,
    CategoricalParameters,
    DiscreteExploration,
    ParameterNoise,
    ParameterNoiseParameters,
)
from ding_ext.exploration.ensemble import UCB, Bootstrapped, BootstrappedParameters, UCBParameters
from ding_ext.exploration.greedy import EGreedy, EGreedyParameters, Greedy, GreedyParameters
from ding_ext.exploration.schedules import (
    ConstantSchedule,
    ExponentialSchedule,
    LinearSchedule,
    PieceWiseSchedule,
    Schedule,
)

__all__ = [
    "STRATEGIES", "UCB", "AdditiveNoise", "AdditiveNoiseParameters", "Boltzmann", "BoltzmannParameters",
    "Bootstrapped", "BootstrappedParameters", "Categorical", "CategoricalParameters", "ConstantSchedule",
    "ContinuousEntropy", "ContinuousEntropyParameters", "DiscreteExploration", "EGreedy", "EGreedyParameters",
    "ExplorationParameters", "ExplorationPolicy", "ExplorationSetting", "ExponentialSchedule", "Greedy",
    "GreedyParameters", "LinearSchedule", "Needs", "OUProcess", "OUProcessParameters", "ParameterNoise",
    "ParameterNoiseParameters", "PieceWiseSchedule", "RunPhase", "Schedule", "TruncatedNormal",
    "TruncatedNormalParameters", "UCBParameters", "check_fit", "resolve_exploration",
]  # fmt: skip
