"""From what a config says under `policy.exploration` to a parameter object that fits the learner."""

from typing import Annotated, Any

from gym import spaces
from pydantic import BeforeValidator, SerializeAsAny

from ding_ext.core.components import Catalog
from ding_ext.core.errors import ConfigError
from ding_ext.exploration.base import ExplorationParameters, ExplorationPolicy, Needs

STRATEGIES = {
    "greedy": "ding_ext.exploration:Greedy",
    "e_greedy": "ding_ext.exploration:EGreedy",
    "categorical": "ding_ext.exploration:Categorical",
    "boltzmann": "ding_ext.exploration:Boltzmann",
    "bootstrapped": "ding_ext.exploration:Bootstrapped",
    "ucb": "ding_ext.exploration:UCB",
    "additive_noise": "ding_ext.exploration:AdditiveNoise",
    "continuous_entropy": "ding_ext.exploration:ContinuousEntropy",
    "truncated_normal": "ding_ext.exploration:TruncatedNormal",
    "ou_process": "ding_ext.exploration:OUProcess",
    "parameter_noise": "ding_ext.exploration:ParameterNoise",
}


CATALOG = Catalog("policy.exploration", "strategy", ExplorationPolicy, STRATEGIES)
short_name = CATALOG.short_name


def resolve_exploration(value: Any, prefix: str = "") -> ExplorationParameters:
    """Reads a parameter object, a dict with `path`, a short name or "module:Class"."""
    return CATALOG.resolve(value, prefix)


def _resolve_field(value: Any) -> ExplorationParameters:
    return resolve_exploration(value)


ExplorationSetting = Annotated[SerializeAsAny[ExplorationParameters], BeforeValidator(_resolve_field)]


def check_fit(params: ExplorationParameters, offered: Needs, action_space: spaces.Space, learner: str) -> None:
    """Refuses a strategy that needs what `learner` cannot give on this action space."""
    offered &= Needs.possible_on(action_space)
    if not params.strategy_class().needs & offered:
        fitting = [name for name, path in STRATEGIES.items() if CATALOG.find(path).needs & offered]
        raise ConfigError(
            f"policy.exploration={short_name(params.path)} does not fit {learner} on {action_space}. "
            f"These do: {', '.join(fitting)}."
        )
